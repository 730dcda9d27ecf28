package hostpath

import (
	"slices"
	"testing"
)

func TestLists(t *testing.T) {
	lists := map[string][]string{"/a:b": {"/a", "b"}, "/a::/b": {"/a", "", "/b"}, "/a:/b": {"/a", "/b"}}
	if HasVolumes {
		lists = map[string][]string{
			`c:\a;"D:\b;c"`:      {"C:/a", "D:/b;c"},
			`C:\x/bin:C:\a;D:\b`: {"C:/x/bin", "C:/a", "D:/b"},
			`bin:C:\a;;`:         {"bin", "C:/a"},
		}
	}
	for list, want := range lists {
		relative := slices.ContainsFunc(want, func(folder string) bool { return !IsAbs(folder) })
		if got := SplitList(list); !slices.Equal(got, want) || ListsRelative(list) != relative {
			t.Errorf("%q: got %q, relative %v", list, got, ListsRelative(list))
		}
	}
}

func TestABackslashSeparatesOnlyOnWindows(t *testing.T) {
	want := map[bool]string{true: "C:/a/b", false: `c:\a/b`}[HasVolumes]
	if got := Join(`c:\a`, "b"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
