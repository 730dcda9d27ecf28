package subject

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/executor/traces/internal/outline"
	"github.com/tq/tq/executor/traces/recording"
	"github.com/tq/tq/internal/hostpath"
)

// Files is the checkout as one step sees it today. It reads each file once, and is safe for concurrent use.
type Files struct {
	*actions.Today
	Root string

	memos sync.Map
}

func memo[T any](t *Files, aspect, name string, find func() (T, error)) (T, error) {
	once, _ := t.memos.LoadOrStore([2]string{aspect, name}, sync.OnceValues(find))
	return once.(func() (T, error))()
}

// Abs returns the host path of a workspace path.
func (t *Files) Abs(name string) string { return hostpath.Join(t.Root, name) }

// Names returns the sorted names in a folder, those of folders with a final slash.
func (t *Files) Names(dir string) []string {
	value, _ := t.Value(readset.File.ListingOf(dir)) // a step finds nothing there either
	return readset.Names(value)
}

// source returns a file's bytes, if they are still the ones of its value.
func (t *Files) source(name string) ([]byte, error) {
	value, err := t.Value(readset.File.Of(name))
	if err != nil || !readset.IsFile(value) {
		return nil, cmp.Or(err, fmt.Errorf("%s is not a file", name))
	}
	data, err := os.ReadFile(t.Abs(name))
	if err == nil && !strings.HasSuffix(value, cas.Sum(data).String()) {
		err = fmt.Errorf("%s changed", name)
	}
	return data, err
}

// Outline splits a source.
func (t *Files) Outline(name string) (*outline.Outline, error) {
	return memo(t, recording.Declarations, name, func() (*outline.Outline, error) {
		data, err := t.source(name)
		if err != nil {
			return nil, err
		}
		return outline.Parse(name, data)
	})
}

// Part returns the hash of a source's Declarations or Header. It fails for a file that has none.
func (t *Files) Part(name, aspect string) (string, error) {
	if aspect == recording.Header {
		return memo(t, aspect, name, func() (string, error) {
			data, err := t.source(name)
			return outline.Header(data), err
		})
	}
	o, err := t.Outline(name)
	if err != nil || o.Indivisible {
		return "", cmp.Or(err, fmt.Errorf("%s cannot be split", name))
	}
	return o.Declarations, nil
}

// Narrow returns a part of a source that a run read. It returns the whole if that has changed since, or cannot be split.
func (t *Files) Narrow(whole recording.File, aspect string) recording.File {
	if whole.Aspect != recording.Content || aspect == recording.Content || !readset.IsFile(whole.Value) {
		return whole
	}
	today, _ := t.Value(whole.Read())
	part, err := t.Part(whole.Path, aspect)
	if err != nil || today != whole.Value {
		return whole
	}
	return recording.File{Path: whole.Path, Aspect: aspect, Value: part, Content: whole.Value}
}

// AllBut returns the topmost paths that must be hidden to leave only files, the
// names in the folders that they list, and dir.
func (t *Files) AllBut(dir string, files []recording.File) ([]string, error) {
	kept := map[string]bool{".": true}
	keep := func(name string) {
		for ; !kept[name]; name = path.Dir(name) {
			kept[name] = true
		}
	}
	keep(dir)
	for _, f := range files {
		if f.Value != readset.Absent {
			keep(f.Path)
		}
		if f.Read().Listing {
			for _, name := range t.Names(f.Path) {
				keep(path.Join(f.Path, name))
			}
		}
	}
	hide := []string{}
	err := fs.WalkDir(os.DirFS(t.Root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || kept[name] {
			return err
		}
		if hide = append(hide, name); entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	slices.Sort(hide)
	return hide, err
}
