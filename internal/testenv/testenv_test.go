package testenv

import (
	"fmt"
	"testing"
)

// ending records how a test was ended.
type ending struct {
	testing.TB
	name, how string
}

func (e *ending) Name() string { return e.name }

func (e *ending) Skip(args ...any) { e.how = "skip: " + fmt.Sprint(args...) }

func (e *ending) Fatalf(format string, args ...any) { e.how = "fail: " + fmt.Sprintf(format, args...) }

func TestSkipFailsWhereSkipsAreForbidden(t *testing.T) {
	for value, want := range map[string]string{
		"":  "skip: no strace",
		"1": "fail: TQ_TEST_NO_SKIP=1, so this test may not skip: no strace",
	} {
		t.Setenv("TQ_TEST_NO_SKIP", value)
		got := &ending{TB: t}
		Skip(got, "no %s", "strace")
		if got.how != want {
			t.Errorf("TQ_TEST_NO_SKIP=%s: got %q, want %q", value, got.how, want)
		}
	}
}

func TestOnlyToolchainTestsMayLackAProgramInCI(t *testing.T) {
	t.Setenv("TQ_TEST_NO_SKIP", "1")
	for name, want := range map[string]string{
		"TestToolchainScripts/c": "skip: no cc",
		"TestScripts/sandbox":    "fail: TQ_TEST_NO_SKIP=1, so this test may not skip: no cc",
	} {
		got := &ending{TB: t, name: name}
		Missing(got, "no %s", "cc")
		if got.how != want {
			t.Errorf("%s: got %q, want %q", name, got.how, want)
		}
	}
}
