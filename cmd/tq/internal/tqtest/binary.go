package tqtest

import (
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

// scratch holds what all tests share. Main makes and removes it.
var scratch string

// Main runs the tests of a package that uses this one.
func Main(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "tq-test-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	_ = os.RemoveAll(scratch)
	os.Exit(code)
}

var (
	plainBinary = sync.OnceValues(func() (string, error) { return build(false) })
	raceBinary  = sync.OnceValues(func() (string, error) { return build(true) })
)

func build(race bool) (string, error) {
	path := filepath.Join(scratch, fmt.Sprint("race-", race), "tq")
	cmd := exec.Command("go", "build", fmt.Sprint("-race=", race), "-ldflags=-w", "-o", path, "github.com/tq/tq/cmd/tq")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building tq: %w\n%s", err, out)
	}
	return path, nil
}

// Binary returns the tq for a test, and builds it on first use. TQ_TEST_BINARY names one that is built already.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("TQ_TEST_BINARY"); path != "" {
		return path
	}
	binary := plainBinary
	if DetectsRaces(t) {
		binary = raceBinary
	}
	path, err := binary()
	Check(t, err)
	return path
}

// DetectsRaces reports whether a test gets a tq with the race detector, which costs several times
// as much to start. Under go test -race a third of the tests do, chosen by their names.
// With TQ_TEST_RACE=all, as in make test-long, all of them do.
func DetectsRaces(t testing.TB) bool {
	info, _ := debug.ReadBuildInfo()
	if !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return false
	}
	return os.Getenv("TQ_TEST_RACE") == "all" || crc32.ChecksumIEEE([]byte(t.Name()))%3 == 0
}

// fewPrograms are all that a step finds under a Way. Since no toolchain is among them, tq asks none for its version.
const fewPrograms = `sh cat chmod cksum cmp cp cut diff dirname echo env false find git grep head ln ls mkdir mkfifo mv
	printf readlink rm rmdir sed seq sleep sort tail tee test touch tr true truncate wc xargs yes`

// fewProgramsDir returns a folder of links to them.
var fewProgramsDir = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(scratch, "bin")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	for name := range strings.FieldsSeq(fewPrograms) {
		for _, from := range filepath.SplitList(systemPath) {
			if _, err := os.Stat(filepath.Join(from, name)); err == nil {
				_ = os.Symlink(filepath.Join(from, name), filepath.Join(dir, name)) // the first one stands
			}
		}
	}
	return dir, nil
})
