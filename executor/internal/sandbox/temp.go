package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tq/tq/internal/fsutil"
)

// within reports whether path is dir or lies below it.
func within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// A fixture is something that a temporary folder holds from the start.
type fixture struct {
	path   string      // relative
	kind   fs.FileMode // a folder, a link or an empty file
	target string
}

// A tempDir is a folder that every command finds as new. Most commands never use
// it, so it is only made again after one has.
type tempDir struct {
	path     string
	fixtures []fixture
	made     map[string]fs.FileInfo
	serial   int
	chores   sync.WaitGroup
}

// furnish makes the folder hold the fixtures and nothing else.
func (t *tempDir) furnish(fixtures []fixture) error {
	if t.made != nil && slices.Equal(fixtures, t.fixtures) {
		return nil
	}
	if err := t.discard(); err != nil {
		return err
	}
	if err := os.Mkdir(t.path, 0o700); err != nil {
		return err
	}
	made := map[string]fs.FileInfo{t.path: nil}
	for _, f := range fixtures {
		path := filepath.Join(t.path, f.path)
		if err := f.create(path); err != nil {
			return err
		}
		for ; path != t.path; path = filepath.Dir(path) {
			made[path] = nil
		}
	}
	err := os.Chmod(t.path, fs.ModeSticky|0o777)
	// With an old time on each folder, a change shows however coarse the clock is.
	past := time.Now().Add(-time.Minute)
	for path := range made {
		if info, _ := os.Lstat(path); info != nil && info.IsDir() {
			err = errors.Join(err, os.Chtimes(path, past, past))
		}
		info, statErr := os.Lstat(path)
		made[path], err = info, errors.Join(err, statErr)
	}
	if err == nil {
		t.fixtures, t.made = fixtures, made
	}
	return err
}

func (f fixture) create(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	var err error
	switch f.kind {
	case fs.ModeDir:
		err = os.Mkdir(path, 0o755)
	case fs.ModeSymlink:
		err = os.Symlink(f.target, path)
	default:
		err = os.WriteFile(path, nil, 0o644)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// renew makes the folder again if the last command used it.
func (t *tempDir) renew() error {
	for path, was := range t.made {
		now, err := os.Lstat(path)
		if err != nil || now.Mode() != was.Mode() || !now.ModTime().Equal(was.ModTime()) {
			return errors.Join(t.discard(), t.furnish(t.fixtures))
		}
	}
	return nil
}

// discard moves the folder aside, and removes it in the background.
func (t *tempDir) discard() error {
	t.made = nil
	t.serial++
	aside := t.path + "." + strconv.Itoa(t.serial)
	err := os.Rename(t.path, aside)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	t.chores.Go(func() { _ = fsutil.RemoveAll(aside) })
	return err
}

// An inPlace holds the HOME and TMPDIR of commands that have no /tmp of their own.
// They lie outside the workspace, for tools look upwards from them for a project,
// and the path of a socket must be short.
type inPlace struct {
	dir  string
	temp tempDir
}

func (p *inPlace) open() error {
	dir, err := os.MkdirTemp("", "tq")
	if err != nil {
		return err
	}
	p.dir = dir
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return err
	}
	p.temp.path = filepath.Join(dir, "t")
	return p.temp.furnish([]fixture{{path: "home", kind: fs.ModeDir}, {path: "tmp", kind: fs.ModeDir}})
}

func (p *inPlace) lend(j *job, root string) {
	home, tmp := filepath.Join(p.temp.path, "home"), filepath.Join(p.temp.path, "tmp")
	j.setDefault("HOME", home)
	j.setDefault("TMPDIR", tmp)
	j.result.Private, j.result.Writes = []string{home, tmp}, root
}

func (p *inPlace) close() {
	p.temp.chores.Wait()
	_ = fsutil.RemoveAll(p.dir)
}
