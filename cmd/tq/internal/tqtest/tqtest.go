// Package tqtest lets tests use the real tq binary as a person would, in an
// environment that owes nothing to the one that the tests run in.
package tqtest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"
)

// Binary is the tq under test. Main sets it.
var Binary string

// Main builds tq, with the race detector if the tests have it, and runs the tests.
// TQ_TEST_BINARY names one that is built already.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "tq-test-")
	if err == nil {
		err = os.Chmod(dir, 0o755) // some tests run it as another user
	}
	if Binary = os.Getenv("TQ_TEST_BINARY"); err == nil && Binary == "" {
		Binary = filepath.Join(dir, "tq")
		info, _ := debug.ReadBuildInfo()
		race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
		build := exec.Command("go", "build", fmt.Sprint("-race=", race), "-o", Binary, "github.com/tq/tq/cmd/tq")
		build.Stderr = os.Stderr
		err = build.Run()
	}
	code := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, "building tq:", err)
	} else {
		code = m.Run()
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// Env returns the variables of a person's machine whose own folders lie in dir.
// PATH holds the system's programs only.
func Env(dir string) map[string]string {
	return map[string]string{
		"PATH":          "/usr/bin:/bin",
		"HOME":          filepath.Join(dir, "home"),
		"TQ_CACHE_DIR":  filepath.Join(dir, "store"),
		"TQ_HOST_DIR":   filepath.Join(filepath.Dir(Binary), fmt.Sprint("host-", os.Getuid())),
		"TQ_HOST_SLOTS": "off",
		"GORACE":        "atexit_sleep_ms=0 halt_on_error=1",

		"GIT_AUTHOR_NAME": "test", "GIT_AUTHOR_EMAIL": "test@example.com",
		"GIT_COMMITTER_NAME": "test", "GIT_COMMITTER_EMAIL": "test@example.com",
	}
}

// A Project is a checkout. Tests may change Env between commands.
type Project struct {
	T   testing.TB
	Dir string
	Env map[string]string
}

// New makes a checkout that holds files, with a store of its own.
func New(t testing.TB, files map[string]string) *Project {
	t.Helper()
	base, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	p := &Project{T: t, Dir: filepath.Join(base, "project"), Env: Env(base)}
	p.must(errors.Join(os.Mkdir(p.Dir, 0o777), os.Mkdir(p.Env["HOME"], 0o777)))
	for path, content := range files {
		p.Write(path, content)
	}
	return p
}

// Clone commits everything, and makes a git clone at another path, with another HOME and the same store.
func (p *Project) Clone() *Project {
	p.T.Helper()
	p.Commit()
	clone := New(p.T, nil)
	home := clone.Env["HOME"]
	clone.Dir, clone.Env = filepath.Join(clone.Dir, "deeper", "clone"), maps.Clone(p.Env)
	clone.Env["HOME"] = home
	p.Must("git", "clone", "-q", ".", clone.Dir)
	return clone
}

// Commit commits everything on master, in a new repository if need be.
func (p *Project) Commit() {
	p.T.Helper()
	p.Must("sh", "-ec", "test -e .git || git init -q -b master; git add -A; git commit -q --allow-empty -m change")
}

func (p *Project) must(err error) {
	p.T.Helper()
	if err != nil {
		p.T.Fatal(err)
	}
}

// Path returns the absolute form of a path in the checkout.
func (p *Project) Path(path string) string { return filepath.Join(p.Dir, path) }

// Write writes a file, which is executable if it starts with #!.
func (p *Project) Write(path, content string) {
	p.T.Helper()
	p.must(os.MkdirAll(filepath.Dir(p.Path(path)), 0o777))
	p.must(os.WriteFile(p.Path(path), []byte(content), 0o666))
	if strings.HasPrefix(content, "#!") {
		p.must(os.Chmod(p.Path(path), 0o755))
	}
}

// Read returns a file.
func (p *Project) Read(path string) string {
	p.T.Helper()
	data, err := os.ReadFile(p.Path(path))
	p.must(err)
	return string(data)
}

// Command returns a program, not yet started, in the checkout and with Env alone.
func (p *Project) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = p.Dir
	for name, value := range p.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// Must runs a program that has to succeed, and returns what it printed.
func (p *Project) Must(program string, args ...string) string {
	p.T.Helper()
	out, err := p.Command(program, args...).CombinedOutput()
	if err != nil {
		p.T.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return string(out)
}

// An Output is what a tq command did.
type Output struct {
	Code           int
	Stdout, Stderr string
}

func (o Output) String() string { return fmt.Sprintf("exit %d\n%s%s", o.Code, o.Stdout, o.Stderr) }

// TQ runs tq, and fails the test unless it exits with code.
func (p *Project) TQ(code int, args ...string) Output {
	p.T.Helper()
	out := p.Try(args...)
	if out.Code != code {
		p.T.Fatalf("tq %q: want exit %d, got %s", args, code, out)
	}
	return out
}

// Try runs tq.
func (p *Project) Try(args ...string) Output {
	p.T.Helper()
	var stdout, stderr bytes.Buffer
	cmd := p.Command(Binary, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		p.T.Fatal(err)
	}
	return Output{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// Statuses returns each step's status in the last run.
func (p *Project) Statuses() map[string]string {
	p.T.Helper()
	statuses := map[string]string{}
	for _, row := range strings.Split(strings.TrimSpace(p.Read(".tq/last/steps.tsv")), "\n")[1:] {
		columns := strings.Split(row, "\t")
		statuses[columns[0]] = columns[1]
	}
	return statuses
}

// Run does tq run with args, and fails the test unless the steps end exactly as in
// want, such as "a=PASS b=CACHED c=NOT_RUN", with the exit status that goes with it.
func (p *Project) Run(want string, args ...string) Output {
	p.T.Helper()
	wanted, code := map[string]string{}, 0
	for pair := range strings.FieldsSeq(want) {
		step, status, _ := strings.Cut(pair, "=")
		if wanted[step] = strings.ReplaceAll(status, "_", " "); status == "FAIL" || status == "STUCK" {
			code = 1
		}
	}
	out := p.TQ(code, append([]string{"run"}, args...)...)
	if got := p.Statuses(); !maps.Equal(got, wanted) {
		p.T.Fatalf("tq run %q: want %v, got %v\n%s", args, wanted, got, out)
	}
	return out
}

// Eventually waits for a condition.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
