package paths

import (
	"slices"
	"testing"
)

func TestADriveIsATop(t *testing.T) {
	if got := slices.Collect(Upwards("C:/a/b")); !slices.Equal(got, []string{"C:/a/b", "C:/a", "C:/"}) {
		t.Errorf("upwards: %q", got)
	}
	if rel, _ := Rel("C:/", "C:/a"); rel != "a" || Join("C:/", "a") != "C:/a" || Within("D:/a", "C:/") {
		t.Errorf("rel %q, join %q", rel, Join("C:/", "a"))
	}
}
