// Package tqtest lets tests use the real tq binary as a person would, in an
// environment that owes nothing to the one that the tests run in.
package tqtest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/testenv"
)

const systemPath = "/usr/bin:/bin"

// Env returns the variables of a person's machine whose own folders lie in dir.
// PATH holds the system's programs only.
func Env(dir string) map[string]string {
	return map[string]string{
		"PATH":          systemPath,
		"HOME":          filepath.Join(dir, "home"),
		"TQ_CACHE_DIR":  filepath.Join(dir, "store"),
		"TQ_HOST_DIR":   filepath.Join(scratch, "host"),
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
	base := TempDir(t)
	p := &Project{T: t, Dir: filepath.Join(base, "project"), Env: Env(base)}
	Check(p.T, errors.Join(os.Mkdir(p.Dir, 0o777), os.Mkdir(p.Env["HOME"], 0o777)))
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
	p.Shell("test -e .git || git init -q -b master; git add -A; git commit -q --allow-empty -m change")
}

// OwnHost gives the project a machine of its own, whose job slots and ports are kept in dir.
// That machine never seems contended, however busy the real one is.
func (p *Project) OwnHost(dir string) {
	p.T.Helper()
	p.Env["TQ_HOST_DIR"] = dir
	p.Write(filepath.Join(dir, "speed.1"), "1000000000000") // the nanoseconds that a fixed piece of work usually takes
}

// Path returns the absolute form of a path in the checkout.
func (p *Project) Path(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(p.Dir, path)
}

// Write writes a file, which is executable if it starts with #!.
func (p *Project) Write(path, content string) {
	p.T.Helper()
	Check(p.T, os.MkdirAll(filepath.Dir(p.Path(path)), 0o777))
	Check(p.T, os.WriteFile(p.Path(path), []byte(content), 0o666))
	if strings.HasPrefix(content, "#!") {
		Check(p.T, os.Chmod(p.Path(path), 0o755))
	}
}

// Read returns a file.
func (p *Project) Read(path string) string {
	p.T.Helper()
	data, err := os.ReadFile(p.Path(path))
	Check(p.T, err)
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

// Says fails the test unless each text is in what was printed, on either stream.
func (o Output) Says(t testing.TB, texts ...string) {
	t.Helper()
	Contains(t, o.Stdout+o.Stderr, texts...)
}

// Record returns the run that tq run --json printed.
func (o Output) Record(t testing.TB) *journal.Run {
	t.Helper()
	var run journal.Run
	if err := json.Unmarshal([]byte(o.Stdout), &run); err != nil {
		t.Fatalf("%v in %s", err, o)
	}
	return &run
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
	return p.Exec(Binary(p.T), args...)
}

// Exec runs any program.
func (p *Project) Exec(program string, args ...string) Output {
	p.T.Helper()
	var stdout, stderr bytes.Buffer
	cmd := p.Command(program, args...)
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
	out := p.Try(append([]string{"run"}, args...)...)
	p.Ended(out, want)
	return out
}

// Ended fails the test unless the run that printed out ended as in want: see Run.
func (p *Project) Ended(out Output, want string) {
	p.T.Helper()
	code := 0
	if strings.Contains(want, "=FAIL") || strings.Contains(want, "=STUCK") {
		code = 1
	}
	if out.Code != code {
		p.T.Fatalf("want exit %d and %q, got %s", code, want, out)
	}
	if got := p.Statuses(); !maps.Equal(got, ParseStatuses(want)) {
		p.T.Fatalf("want %q, got %v\n%s", want, got, out)
	}
}

// ParseStatuses turns "a=PASS b=NOT_RUN" into the form that Statuses returns.
func ParseStatuses(text string) map[string]string {
	statuses := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		step, status, _ := strings.Cut(pair, "=")
		statuses[step] = strings.ReplaceAll(status, "_", " ")
	}
	return statuses
}

// Shell runs a shell script that has to succeed. It returns what that printed.
func (p *Project) Shell(script string) string {
	p.T.Helper()
	return p.Must("/bin/sh", "-ec", script)
}

// Needs puts an installed program in PATH, or skips the test. With args it also has to run with success.
func (p *Project) Needs(program string, args ...string) {
	p.T.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		testenv.Missing(p.T, "%s is not installed", program)
	}
	dirs := filepath.SplitList(p.Env["PATH"])
	if dir := filepath.Dir(path); !slices.Contains(dirs, dir) {
		dirs = slices.Insert(dirs, 0, dir)
	}
	// A toolchain starts more programs than the few that a Way offers.
	for _, dir := range filepath.SplitList(systemPath) {
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	p.Env["PATH"] = strings.Join(dirs, ":")
	if program == "go" { // for a step that need not build the standard library from nothing
		cache, err := exec.Command(path, "env", "GOCACHE").Output()
		Check(p.T, err)
		p.Env["WARM_GOCACHE"] = strings.TrimSpace(string(cache))
	}
	if program == "cargo" { // rustup finds its toolchains through the real HOME
		p.Env["RUSTUP_HOME"] = cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(os.Getenv("HOME"), ".rustup"))
		p.Env["RUSTUP_AUTO_INSTALL"] = "0"
	}
	if len(args) == 0 {
		return
	}
	if out := p.Exec(path, args...); out.Code != 0 {
		testenv.Missing(p.T, "%s %s does not work here: %s", program, strings.Join(args, " "), out)
	}
}
