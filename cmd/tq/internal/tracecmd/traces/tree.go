package traces

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cmd/tq/internal/tracecmd/gosource"
	"github.com/tq/tq/internal/access"
)

// A tree is the checkout as one step sees it. It reads each file once, and is safe for concurrent use.
type tree struct {
	root    string
	visible *actions.Visibility
	memos   sync.Map
}

const (
	absent = "absent"
	folder = "folder"
)

// A state is what stands at a path.
type state struct {
	value   string
	changed int64 // ctime, taken after the value
}

func memo[T any](t *tree, kind, name string, find func() (T, error)) (T, error) {
	once, _ := t.memos.LoadOrStore([2]string{kind, name}, sync.OnceValues(find))
	return once.(func() (T, error))()
}

func (t *tree) abs(name string) string { return filepath.Join(t.root, name) }

func (t *tree) relative(abs string) (string, bool) {
	name, err := filepath.Rel(t.root, abs)
	return name, err == nil && filepath.IsLocal(name)
}

func changeTime(abs string) int64 {
	var st unix.Stat_t
	_ = unix.Lstat(abs, &st) // what has gone has no time that anything could match
	return st.Ctim.Nano()
}

func (t *tree) state(name string) (state, error) {
	return memo(t, content, name, func() (state, error) {
		if !t.visible.Shows(name) {
			return state{value: absent}, nil
		}
		value, err := describe(t.abs(name))
		return state{value, changeTime(t.abs(name))}, err
	})
}

func describe(abs string) (string, error) {
	info, err := os.Lstat(abs)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return absent, nil
	case err != nil:
		return "", err
	case info.IsDir():
		return folder, nil
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(abs)
		return fmt.Sprintf("link %q", target), err
	case !info.Mode().IsRegular():
		return info.Mode().Type().String(), nil
	}
	file, err := os.Open(abs)
	if err != nil {
		return "", err
	}
	defer file.Close()
	digest, err := cas.SumReader(file)
	if info.Mode()&0o100 != 0 {
		return digest.Hex() + " executable", err
	}
	return digest.Hex(), err
}

// entries returns the sorted names in a folder, those of folders with a final slash.
func (t *tree) entries(dir string) ([]string, error) {
	return memo(t, listing, dir, func() (names []string, err error) {
		if s, err := t.state(dir); s.value != folder {
			return nil, err
		}
		entries, err := os.ReadDir(t.abs(dir))
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			if foreign, _ := t.visible.Foreign(name); !foreign && t.visible.Shows(name) {
				names = append(names, entry.Name()+map[bool]string{true: "/"}[entry.IsDir()])
			}
		}
		return names, err
	})
}

// source returns a file's bytes, if they are still the ones of its state.
func (t *tree) source(name string) ([]byte, error) {
	s, err := t.state(name)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(t.abs(name))
	if err == nil && changeTime(t.abs(name)) != s.changed {
		err = fmt.Errorf("%s changed", name)
	}
	return data, err
}

func (t *tree) outline(name string) (*gosource.Outline, error) {
	return memo(t, declarations, name, func() (*gosource.Outline, error) {
		data, err := t.source(name)
		if err != nil {
			return nil, err
		}
		return gosource.Parse(name, data)
	})
}

// file returns an aspect of a path as it is now.
func (t *tree) file(name, aspect string) (File, error) {
	f := File{Path: name, Aspect: aspect}
	s, err := t.state(name)
	if f.Value = s.value; err != nil {
		return f, err
	}
	switch aspect {
	case listing:
		names, err := t.entries(name)
		data, _ := json.Marshal(names)
		f.Value = hash(data)
		return f, err
	case declarations:
		outline, err := t.outline(name)
		if err == nil && !outline.Indivisible {
			f.Value, f.Content = outline.Declarations, s.value
		}
		return f, err
	case header:
		f.Value, err = memo(t, header, name, func() (string, error) {
			data, err := t.source(name)
			return gosource.Header(data), err
		})
	}
	return f, err
}

// note adds to an observation the workspace paths that a command touched.
func (t *tree) note(o *observation, accesses []access.Access, aspectOf func(name string) string) {
	add := func(name, aspect string) {
		if f, err := t.file(name, aspect); err != nil {
			o.doubt(unrecorded, "%v", err)
		} else {
			o.files = append(o.files, f)
		}
	}
	for _, a := range accesses {
		name, inside := t.relative(a.Path)
		if !inside || !a.Did(access.Depends) {
			continue
		}
		if foreign, _ := t.visible.Foreign(name); foreign {
			continue
		}
		if !utf8.ValidString(name) {
			o.doubt(unrecorded, "the name %q is not UTF-8", name)
			continue
		}
		switch {
		case a.Did(access.Write) && !a.Exists:
			add(name, created)
		case aspectOf != nil && a.Exists && a.Mode.IsRegular():
			add(name, aspectOf(name))
		default:
			add(name, content)
		}
		if a.Did(access.List) {
			add(name, listing)
		}
		if !t.agrees(name, a) {
			o.doubt(moved, "%s", name)
		}
	}
}

// agrees reports whether the tree holds what the command found, and has held it since.
func (t *tree) agrees(name string, a access.Access) bool {
	s, _ := t.state(name)
	switch {
	case a.Unstable:
		return false
	case !a.Exists:
		return s.value == absent || a.Did(access.Write)
	case !a.Mode.IsDir():
		return s.changed == a.ChangeTime && changeTime(a.Path) == s.changed
	case !a.Did(access.List):
		return true
	}
	names, _ := t.entries(name)
	held := map[string]bool{}
	for _, entry := range names {
		held[strings.TrimSuffix(entry, "/")] = true
	}
	for _, listed := range a.Entries {
		entry := listed.Name
		if foreign, leads := t.visible.Foreign(path.Join(name, entry)); !held[entry] && !foreign && !leads {
			return false
		}
		delete(held, entry)
	}
	return len(held) == 0
}

// allBut returns the topmost paths that must be hidden to leave only files, the
// names in the folders that they list, and dir.
func (t *tree) allBut(dir string, files []File) ([]string, error) {
	kept := map[string]bool{".": true}
	keep := func(name string) {
		for ; !kept[name]; name = path.Dir(name) {
			kept[name] = true
		}
	}
	keep(dir)
	for _, f := range files {
		if f.Value != absent && filepath.IsLocal(f.Path) {
			keep(f.Path)
		}
		if f.Aspect == listing {
			names, _ := t.entries(f.Path)
			for _, name := range names {
				keep(path.Join(f.Path, name))
			}
		}
	}
	hide := []string{}
	err := fs.WalkDir(os.DirFS(t.root), ".", func(name string, entry fs.DirEntry, err error) error {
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
