package deliver

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/cas"
)

// A file's text says whose it is: "own" and "guessed" are tq's, and "saved" was edited during the delivery.
type texts map[string]string

func treeOf(files texts) (tree *cas.Folder) {
	for path, text := range files {
		names := strings.Split(path, "/")
		entry := cas.Entry{Name: names[len(names)-1], Mode: cas.PlainMode, Digest: cas.Sum([]byte(text))}
		for i := len(names) - 2; i >= 0; i-- {
			entry = cas.NewFolder([]cas.Entry{entry}, cas.FolderMode).AsEntry(names[i])
		}
		tree = tree.Merge(cas.NewFolder([]cas.Entry{entry}, cas.FolderMode))
	}
	return tree
}

func write(t *testing.T, root string, files texts) {
	for path, text := range files {
		path = filepath.Join(root, path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
}

func wantFiles(t *testing.T, what, root string, want texts) {
	t.Helper()
	got := texts{}
	_ = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			data, _ := os.ReadFile(filepath.Join(root, path))
			got[path] = string(data)
		}
		return nil
	})
	if !maps.Equal(got, want) {
		t.Errorf("%s has %v, want %v", what, got, want)
	}
}

func standingOf(text string) actions.Standing {
	return map[string]actions.Standing{"own": actions.MadeByTq, "guessed": actions.Guessed}[text]
}

func newDelivery(t *testing.T, have, want texts) *Delivery {
	root, staging := t.TempDir(), t.TempDir()
	write(t, root, have)
	return &Delivery{
		Root: root, Displacer: &Displacer{Folder: t.TempDir()},
		Owns:     func(string) bool { return true },
		Standing: func(path string, _ cas.Entry) actions.Standing { return standingOf(have[path]) },
		Edited:   func(path string) bool { return have[path] == "saved" },
		Staging:  func() (string, error) { return staging + "/", nil },
		Fetch: func(path string, _ cas.Entry, dst string) error {
			if want[path] == "lost" {
				return fs.ErrNotExist
			}
			return os.WriteFile(dst, []byte(want[path]), 0o600)
		},
	}
}

func TestApplyDestroysOnlyWhatTqMade(t *testing.T) {
	for name, c := range map[string]struct{ have, want, after, displaced texts }{
		"its own are replaced and removed": {have: texts{"d/a": "own", "d/b": "own"}, want: texts{"d/a": "new"}, after: texts{"d/a": "new"}},
		"another's is displaced":           {texts{"a": "mine"}, texts{"a": "new"}, texts{"a": "new"}, texts{"a": "mine"}},
		"a guess is replaced, not removed": {texts{"a": "guessed", "b": "guessed"}, texts{"a": "new"}, texts{"a": "new"}, texts{"b": "guessed"}},
		"a file where a folder goes":       {texts{"a": "mine"}, texts{"a/b": "new"}, texts{"a/b": "new"}, texts{"a": "mine"}},
		"a folder where a file goes":       {texts{"a/b": "mine", "a/c": "own"}, texts{"a": "new"}, texts{"a": "new"}, texts{"a/b": "mine"}},
		"an edit meanwhile stays":          {have: texts{"a": "saved", "b": "saved"}, want: texts{"a": "new"}, after: texts{"a": "saved", "b": "saved"}},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDelivery(t, c.have, c.want)
			if err := d.Apply(treeOf(c.have), treeOf(c.want)); err != nil {
				t.Fatal(err)
			}
			wantFiles(t, "the checkout", d.Root, c.after)
			wantFiles(t, "the folder of displaced files", d.Displacer.Folder, c.displaced)
		})
	}
}

func TestApplyChangesNothingIfAFileCannotBeFetched(t *testing.T) {
	have, want := texts{"a": "own", "old": "own"}, texts{"a": "new", "z": "lost"}
	d := newDelivery(t, have, want)
	if err := d.Apply(treeOf(have), treeOf(want)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the error is %v", err)
	}
	wantFiles(t, "the checkout", d.Root, have)
}

func TestDiscardBringsBackWhatIsNotTqs(t *testing.T) {
	old := texts{"d/own": "own", "d/guessed": "guessed", "d/mine": "mine", "d/taken": "mine too"}
	made := texts{"d/taken": "new"}
	aside, displacer := Aside{Root: t.TempDir(), Folder: filepath.Join(t.TempDir(), "aside")}, &Displacer{Folder: t.TempDir()}
	write(t, aside.Root, old)
	if err := aside.Take(treeOf(old), func(string) bool { return true }); err != nil {
		t.Fatal(err)
	}
	wantFiles(t, "the checkout that the step finds", aside.Root, nil)
	write(t, aside.Root, made)
	standings := map[string]actions.Standing{}
	for path, text := range old {
		standings[path] = standingOf(text)
	}
	if err := aside.Discard(treeOf(old), treeOf(made), standings, displacer); err != nil {
		t.Fatal(err)
	}
	wantFiles(t, "the checkout", aside.Root, texts{"d/mine": "mine", "d/taken": "new"})
	wantFiles(t, "the folder of displaced files", displacer.Folder, texts{"d/guessed": "guessed", "d/taken": "mine too"})
}
