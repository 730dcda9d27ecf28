// Package script runs text scripts that use the real tq binary.
// cmd/tq/testdata/script/README.md describes their form and their commands.
package script

import (
	"bytes"
	_ "embed"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

// RunAll runs each script below dir as a subtest that is named by its path, once in each of its ways.
func RunAll(t *testing.T, dir string) {
	tqtest.Check(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
		if name, ok := strings.CutSuffix(path, ".txtar"); ok {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				runFile(t, filepath.Join(dir, path))
			})
		}
		return err
	}))
}

var waysLine = regexp.MustCompile(`(?m)^ways (.*)$`)

func runFile(t *testing.T, file string) {
	archive, err := txtar.ParseFile(file)
	tqtest.Check(t, err)
	line := waysLine.FindSubmatch(archive.Comment)
	if line == nil {
		run(t, file, archive, tqtest.BestWay(t))
		return
	}
	var ways []tqtest.Way
	for name := range strings.FieldsSeq(string(line[1])) {
		if name == "all" {
			ways = append(ways, tqtest.Ways...)
		} else if i := slices.IndexFunc(tqtest.Ways, func(w tqtest.Way) bool { return w.Name == name }); i >= 0 {
			ways = append(ways, tqtest.Ways[i])
		} else {
			t.Fatalf("%s: there is no way %q", file, name)
		}
	}
	tqtest.EachWay(t, ways, func(t *testing.T, way tqtest.Way) { run(t, file, archive, way) })
}

// A session is one run of one script.
type session struct {
	t    *testing.T
	ts   *testscript.TestScript // set before each command
	way  tqtest.Way
	gate *tqtest.Gate
	top  string

	checkouts map[string]checkout
	started   []*tqtest.Background
	unset     map[string]int // for a variable, how many of the script's assignments came before its last unset
}

type checkout struct{ dir, home string }

func run(t *testing.T, file string, archive *txtar.Archive, way tqtest.Way) {
	s := &session{t: t, way: way, checkouts: map[string]checkout{}, unset: map[string]int{}}
	s.top = topDir(t)
	base := s.newDir()
	params := testscript.Params{
		Files:       []string{file},
		WorkdirRoot: base,
		Setup:       func(env *testscript.Env) error { return s.setup(env, base, archive) },
		Condition:   s.condition,
		Cmds:        map[string]func(*testscript.TestScript, bool, []string){},
	}
	params.Deadline, _ = t.Deadline()
	for name, c := range commands {
		params.Cmds[name] = func(ts *testscript.TestScript, not bool, args []string) {
			s.ts = ts
			if not && !c.negatable || len(args) < c.least {
				ts.Fatalf("usage: %s %s", name, c.usage)
			}
			c.run(s, not, args)
		}
	}
	testscript.RunT(inline{t}, params)
}

// topDir returns a new folder that goes with the test, even if a step leaves read-only folders in it.
// With go test -testwork it stays.
func topDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "tq-script-")
	tqtest.Check(t, err)
	t.Cleanup(func() {
		if flag.Lookup("testwork").Value.String() == "true" {
			return
		}
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = os.Chmod(path, 0o700) // a failure shows in RemoveAll
			}
			return nil
		})
		tqtest.Check(t, os.RemoveAll(dir))
	})
	dir, err = filepath.EvalSymlinks(dir)
	tqtest.Check(t, err)
	return dir
}

// newDir returns an empty folder. All of a script's folders share one top folder,
// because that is the only part of /tmp that an isolated step sees.
func (s *session) newDir() string {
	dir, err := os.MkdirTemp(s.top, "")
	tqtest.Check(s.t, err)
	return dir
}

//go:embed tap.sh
var tapRunner string

var placeholder = regexp.MustCompile(`\{\{[A-Z_]+\}\}`)

// setup turns the folder that holds the archive's files into a checkout on a person's machine.
func (s *session) setup(env *testscript.Env, base string, archive *txtar.Archive) error {
	p := &tqtest.Project{T: s.t, Dir: env.WorkDir, Env: tqtest.Env(base)}
	p.Use(s.way)
	p.OwnHost(s.newDir())
	bin := s.newDir()
	p.Env["PATH"] += ":" + bin + ":" + filepath.Dir(tqtest.Binary(s.t))
	p.Env["ROOT"], p.Env["HOST"], p.Env["SHARED"] = p.Dir, s.newDir(), s.newDir()
	p.Env["TMPDIR"] = filepath.Join(base, "tmp")
	p.Env["SOURCE"], _ = filepath.Abs("../..")
	s.gate = tqtest.NewGate(s.t, p.Env["SHARED"])
	p.Env["PAUSE"] = s.gate.Pause()
	s.checkouts["origin"] = checkout{p.Dir, p.Env["HOME"]}
	for _, dir := range []string{p.Env["HOME"], p.Env["TMPDIR"]} {
		tqtest.Check(s.t, os.MkdirAll(dir, 0o777))
	}
	for name, value := range p.Env {
		env.Setenv(name, value)
	}
	tap := txtar.File{Name: filepath.Join(bin, "tap"), Data: []byte(tapRunner)}
	for _, file := range append([]txtar.File{tap}, archive.Files...) {
		data := placeholder.ReplaceAllFunc(file.Data, func(name []byte) []byte {
			value := env.Getenv(string(bytes.Trim(name, "{}")))
			if value == "" {
				s.t.Fatalf("%s: %s is not set when the script starts", file.Name, name)
			}
			return []byte(value)
		})
		p.Write(file.Name, string(data))
	}
	return os.Remove(p.Path(".tmp")) // testscript's own TMPDIR would be a part of the checkout
}

func (s *session) condition(name string) (bool, error) {
	switch name {
	case "isolated":
		return s.way.Isolated, nil
	case "observed":
		return s.way.Observed, nil
	case "full":
		return tqtest.Full(), nil
	}
	return false, fmt.Errorf("unknown condition %q", name)
}

// assignments returns each NAME=value that the script has made, in order. testscript has no call
// for that, and tq has to be started without it, to have exit statuses and output while it runs.
func (s *session) assignments() (all []string) {
	for _, assignment := range reflect.ValueOf(s.ts).Elem().FieldByName("env").Seq2() {
		all = append(all, assignment.String())
	}
	return all
}

// project returns the script's present folder and variables. Its failures name the script's line.
func (s *session) project() *tqtest.Project {
	p := &tqtest.Project{T: scriptT{s.t, s.ts}, Dir: s.ts.MkAbs("."), Env: map[string]string{}}
	for i, assignment := range s.assignments() {
		if name, value, _ := strings.Cut(assignment, "="); i >= s.unset[name] {
			p.Env[name] = value
		}
	}
	return p
}

// root is project at the top of the present checkout.
func (s *session) root() *tqtest.Project {
	p := s.project()
	for dir := p.Dir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".tq")); err == nil {
			p.Dir = dir
			break
		}
	}
	return p
}

// export gives the script the variables that were changed in p.
func (s *session) export(p *tqtest.Project) {
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		if p.Env[name] != s.ts.Getenv(name) {
			s.ts.Setenv(name, p.Env[name])
		}
	}
}

// scriptT reports a failure at the script's present line.
type scriptT struct {
	testing.TB
	ts *testscript.TestScript
}

func (t scriptT) Fatal(args ...any)                 { t.ts.Fatalf("%s", fmt.Sprint(args...)) }
func (t scriptT) Fatalf(format string, args ...any) { t.ts.Fatalf(format, args...) }

// inline lets testscript run a script in the test that it is given, and not in a subtest of that.
type inline struct{ *testing.T }

func (t inline) Run(_ string, script func(testscript.T)) { script(t) }
func (inline) Parallel()                                 {}
func (inline) Verbose() bool                             { return testing.Verbose() }
