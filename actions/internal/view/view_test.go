package view

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tq/tq/actions/internal/files"

	"github.com/tq/tq/actions/internal/checkout"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/fsutil"
)

// project lays out a checkout in which "app" needs "lib", and "docs" stands apart.
func project(t *testing.T, change func(app *spec.Step)) *Grants {
	root := fsutil.RealPath(t.TempDir())
	for _, path := range []string{
		".gitignore", "src/main.c", "src/main.o", "only/ignored.o", "local/notes", ".tq/state",
		"out/lib.a", "out/app", "site/index.html",
	} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(filepath.Join(root, path)), 0o777), os.WriteFile(filepath.Join(root, path), []byte("*.o\nlocal\n"), 0o666)); err != nil {
			t.Fatal(err)
		}
	}
	lib, app, docs := spec.NewStep("lib", nil), spec.NewStep("app", nil), spec.NewStep("docs", nil)
	lib.Outputs, app.Outputs, docs.Outputs, app.Needs = []string{"out/lib.a"}, []string{"out/app"}, []string{"site"}, []*spec.Step{lib}
	change(app)
	layout := NewLayout(checkout.Open(root, []string{"HOME=" + root + "/none"}), &spec.Project{Root: root, Steps: []*spec.Step{lib, app, docs}}, "/elsewhere")
	for _, path := range []string{"out", "out/lib.a"} {
		node, _ := layout.Checkout.Tree.Reader().Find(layout.Checkout.Top, path)
		layout.Checkout.Tree.SetMark(node, files.Mark{By: files.MakerOf("lib")})
	}
	grants, err := NewGrants(layout, app)
	if err != nil {
		t.Fatal(err)
	}
	return grants
}

func TestWhatAStepSees(t *testing.T) {
	const clone = ".gitignore src src/main.c "
	for name, c := range map[string]struct {
		change func(*spec.Step)
		sees   string
	}{
		"a fresh clone and its needs' outputs":     {func(*spec.Step) {}, clone + "out out/lib.a"},
		"with no need":                             {func(s *spec.Step) { s.Needs = nil }, clone},
		"a visible folder":                         {func(s *spec.Step) { s.Needs, s.Visible = nil, []string{"local"} }, clone + "local local/notes"},
		"a named input":                            {func(s *spec.Step) { s.Needs, s.Inputs = nil, []string{"only/*.o"} }, clone + "only only/ignored.o"},
		"a folder of inputs skips what is ignored": {func(s *spec.Step) { s.Needs, s.Inputs = nil, []string{"src"} }, clone},
	} {
		t.Run(name, func(t *testing.T) {
			g := project(t, c.change)
			root := g.Layout.Checkout.Root
			v := New(g, g.Layout.Checkout.Tree.Reader())
			if _, err := Declare(v); err != nil {
				t.Fatal(err)
			}
			hiding := new(Masker).Hiding(v)
			err := fs.WalkDir(os.DirFS(root), ".", func(path string, _ fs.DirEntry, err error) error {
				want := path == "." || slices.Contains(strings.Fields(c.sees), path)
				if v.Shows(path) != want || hiding.Hides(path) == want {
					t.Errorf("%s: want seen = %v, but it is shown = %v and hidden = %v", path, want, v.Shows(path), hiding.Hides(path))
				}
				return err
			})
			if err != nil {
				t.Fatal(err)
			}
		})
	}
}

func TestInPlaceOtherOutputsCanBeFoundButAreNotListed(t *testing.T) {
	g := project(t, func(*spec.Step) {})
	v := New(g, g.Layout.Checkout.Tree.Reader()).InPlace()
	if node, _ := v.Find("site/index.html"); node == nil {
		t.Error("another step's output cannot be found")
	}
	if entries, err := v.List("out"); err != nil || len(entries) != 1 || entries[0].Node.Name() != "lib.a" {
		t.Errorf("out lists as %v, %v", entries, err)
	}
}

func TestCheckInputs(t *testing.T) {
	for input, want := range map[string]string{"src/main.c": "", "none/*.c": "", "out/lib.a": "", "none.c": "does not exist", "site/index.html": "add that to needs"} {
		err := CheckInputs(project(t, func(s *spec.Step) { s.Inputs = []string{input} }))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", input, err, want)
		}
	}
}
