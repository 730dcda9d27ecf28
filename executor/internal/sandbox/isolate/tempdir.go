package isolate

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// An entry is something that a temporary folder holds from the start, such as a mount point.
type entry struct {
	path   string      // relative
	kind   fs.FileMode // a folder, a link or an empty file
	target string
}

// A tempDir is a folder that every command finds as new. Most commands never use
// it, so it is made again only after one has.
type tempDir struct {
	path     string
	at       string // the host's folder that it is mounted over, if any
	entries  []entry
	made     map[string]fs.FileInfo // how it and its content looked when new
	serial   int
	removals sync.WaitGroup
}

// fill makes the folder hold the entries and nothing else.
func (t *tempDir) fill(entries []entry) error {
	if t.made != nil && slices.Equal(entries, t.entries) {
		return nil
	}
	if err := t.discard(); err != nil {
		return err
	}
	if err := os.Mkdir(t.path, 0o700); err != nil {
		return err
	}
	made := map[string]fs.FileInfo{t.path: nil}
	for _, e := range entries {
		path := hostpath.Join(t.path, e.path)
		if err := e.create(path); err != nil {
			return err
		}
		for ; path != t.path; path = hostpath.Dir(path) {
			made[path] = nil
		}
	}
	err := os.Chmod(t.path, fs.ModeSticky|0o777)
	// Backdate each folder, so that a change moves its time even within one clock tick.
	past := time.Now().Add(-time.Minute)
	for path := range made {
		if info, _ := os.Lstat(path); info != nil && info.IsDir() {
			err = errors.Join(err, os.Chtimes(path, past, past))
		}
		info, statErr := os.Lstat(path)
		made[path], err = info, errors.Join(err, statErr)
	}
	if err == nil {
		t.entries, t.made = entries, made
	}
	return err
}

func (e entry) create(path string) error {
	if err := os.MkdirAll(hostpath.Dir(path), 0o755); err != nil {
		return err
	}
	var err error
	switch e.kind {
	case fs.ModeDir:
		err = os.Mkdir(path, 0o755)
	case fs.ModeSymlink:
		err = os.Symlink(e.target, path)
	default:
		err = os.WriteFile(path, nil, 0o644)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// reset makes the folder again if the last command used it.
func (t *tempDir) reset() error {
	for path, was := range t.made {
		now, err := os.Lstat(path)
		if err != nil || now.Mode() != was.Mode() || !now.ModTime().Equal(was.ModTime()) {
			return errors.Join(t.discard(), t.fill(t.entries))
		}
	}
	return nil
}

// discard moves the folder aside, and removes it in the background.
func (t *tempDir) discard() error {
	t.made = nil
	t.serial++
	aside := t.path + "." + strconv.Itoa(t.serial)
	err := fsutil.Rename(t.path, aside)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	t.removals.Go(func() { _ = fsutil.RemoveAll(aside) })
	return err
}

// InPlace serves commands that run directly in the workspace, one after another.
// Their HOME and TMPDIR lie outside it, because tools search upwards from there for
// a project, and because the path of a socket must be short.
type InPlace struct {
	root, dir string
	temp      tempDir
}

// Open makes the temporary folders for commands in the workspace root.
func (p *InPlace) Open(root string) (err error) {
	p.root = root
	if p.dir, err = os.MkdirTemp("", "tq"); err != nil {
		return err
	}
	p.temp.path = hostpath.Join(fsutil.RealPath(p.dir), "t")
	return p.temp.fill([]entry{{path: "home", kind: fs.ModeDir}, {path: "tmp", kind: fs.ModeDir}})
}

// Prepare empties the temporary folders for the next command.
func (p *InPlace) Prepare() error { return p.temp.reset() }

// View returns the next command's view, with no limit on writes.
func (p *InPlace) View() *View {
	home, temp := hostpath.Join(p.temp.path, "home"), hostpath.Join(p.temp.path, "tmp")
	return &View{Enter: func() error { return nil }, Root: p.root, Writes: p.root, Home: home, Temp: temp, Private: []string{home, temp}}
}

// Close removes the temporary folders, if Open made any.
func (p *InPlace) Close() {
	p.temp.removals.Wait()
	_ = fsutil.RemoveAll(p.dir)
}
