package executor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/outputs"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/fsutil"
)

// The folders in a scratch folder that hold the user's files, and go back after a crash.
const (
	asideOutputs = ".aside"
	asideCache   = ".cache-aside"
)

// scratch is this process's folder in .tq/tmp, made when first needed. Its lock
// tells a later run whether the owner is alive.
type scratch struct {
	root  string
	count atomic.Int64
	// holdsCaches is set once the store's caches have failed a step.
	holdsCaches atomic.Bool

	mu      sync.Mutex
	folder  *os.File
	cleanUp []func()
}

func ownFolder(root string, names ...string) string {
	return filepath.Join(append([]string{root, ".tq"}, names...)...)
}

// name returns a path in the scratch folder that nothing else uses.
func (s *scratch) name(suffix string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.folder == nil {
		if err := s.create(); err != nil {
			return "", fmt.Errorf("tq needs to write in %s: %w", ownFolder(s.root), err)
		}
	}
	return filepath.Join(s.folder.Name(), strconv.FormatInt(s.count.Add(1), 36)+suffix), nil
}

func (s *scratch) create() error {
	if err := journal.Prepare(s.root); err != nil {
		return err
	}
	if err := os.MkdirAll(ownFolder(s.root, "tmp"), 0o777); err != nil {
		return err
	}
	path, err := os.MkdirTemp(ownFolder(s.root, "tmp"), "")
	if err != nil {
		return err
	}
	// Another process may take it for a leftover before it is locked: then try again.
	folder, err := lockFile(path, os.O_RDONLY)
	if _, statErr := os.Stat(path); err == nil && statErr == nil {
		s.folder = folder
	} else if err == nil {
		folder.Close()
	} else if !errors.Is(err, unix.EWOULDBLOCK) && !os.IsNotExist(err) {
		return err
	}
	return nil
}

func (s *scratch) newFolder() (string, error) {
	path, err := s.name("")
	if err != nil {
		return "", err
	}
	return path, os.Mkdir(path, 0o777)
}

func (s *scratch) atClose(cleanUp func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanUp = append(s.cleanUp, cleanUp)
}

func (s *scratch) close() error {
	for _, cleanUp := range s.cleanUp {
		cleanUp()
	}
	if s.folder == nil {
		return nil
	}
	defer s.folder.Close()
	if _, err := restoreScratch(s.root, s.folder.Name()); err != nil {
		return err
	}
	return fsutil.RemoveAll(s.folder.Name())
}

func lockFile(path string, flag int) (*os.File, error) {
	file, err := os.OpenFile(path, flag, 0o666)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// restoreScratch puts the user's files in a scratch folder back.
func restoreScratch(root, folder string) (displaced []string, err error) {
	entries, err := os.ReadDir(folder)
	if err != nil && !os.IsNotExist(err) && !errors.Is(err, unix.ENOTDIR) {
		return nil, fmt.Errorf("files that were moved aside cannot be put back: %w", err)
	}
	rescue := &outputs.Rescue{Folder: displacedFolder(root)}
	for _, entry := range entries {
		aside := outputs.Aside{Root: root, Folder: filepath.Join(folder, entry.Name())}
		if strings.HasSuffix(entry.Name(), asideOutputs) {
			err = aside.Restore(rescue)
		} else if strings.HasSuffix(entry.Name(), asideCache) {
			err = aside.Restore(nil)
		}
		if err != nil {
			return nil, fmt.Errorf("files that were moved aside to %s cannot be put back: %w", aside.Folder, err)
		}
	}
	return rescue.Displaced, nil
}

func displacedFolder(root string) string {
	return ownFolder(root, "displaced", time.Now().UTC().Format("20060102-150405")+"-"+strconv.Itoa(os.Getpid()))
}

// recoverScratch clears up after runs that were killed.
func (w *Workspace) recoverScratch() error {
	root, alone := w.scratch.root, w.unlock != nil
	if !alone {
		if err := journal.Prepare(root); err != nil {
			return err
		}
	}
	entries, _ := os.ReadDir(ownFolder(root))
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".tmp") {
			continue
		}
		// Half of a state file, unless another process is writing it.
		if info, err := entry.Info(); alone || err == nil && time.Since(info.ModTime()) > time.Minute {
			_ = os.Remove(ownFolder(root, entry.Name()))
		}
	}
	entries, _ = os.ReadDir(ownFolder(root, "tmp"))
	for _, entry := range entries {
		if err := w.recoverFolder(ownFolder(root, "tmp", entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (w *Workspace) recoverFolder(path string) error {
	folder, err := lockFile(path, os.O_RDONLY)
	if err != nil {
		return nil // its owner lives
	}
	defer folder.Close()
	w.awaitHelpers(path)
	displaced, err := restoreScratch(w.scratch.root, path)
	if len(displaced) > 0 {
		w.warn("an earlier run was killed; its old outputs are back, and what stood in their place is in " + filepath.Dir(displaced[0]))
	}
	if err != nil {
		return err
	}
	if err := fsutil.RemoveAll(path); err != nil {
		w.warn("what an earlier run left cannot be removed: " + err.Error())
	}
	return nil
}

// helpersPatience bounds the wait for a step that SIGKILL does not end.
const helpersPatience = 10 * time.Second

// awaitHelpers waits for the steps of a killed run, which outlive it by a moment
// and may write all the while. Their helpers lock the sandbox's folder.
func (w *Workspace) awaitHelpers(scratch string) {
	entries, _ := os.ReadDir(scratch)
	deadline := time.Now().Add(helpersPatience)
	for _, entry := range entries {
		for said := false; entry.IsDir() && time.Now().Before(deadline); said = true {
			folder, err := lockFile(filepath.Join(scratch, entry.Name()), os.O_RDONLY)
			if !errors.Is(err, unix.EWOULDBLOCK) {
				folder.Close()
				break
			}
			if !said {
				w.emit(journal.Waiting{Reason: "the steps of a killed run are ending"})
			}
			time.Sleep(5 * time.Millisecond)
		}
	}
}

// lock waits until no other run works in the checkout.
func (w *Workspace) lock(ctx context.Context) error {
	root := w.scratch.root
	if err := journal.Prepare(root); err != nil {
		return err
	}
	for said := false; ; said = true {
		file, err := lockFile(ownFolder(root, "lock"), os.O_RDWR|os.O_CREATE)
		if err == nil {
			w.unlock = func() { file.Close() }
			return nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return fmt.Errorf("cannot lock the checkout: %w", err)
		}
		if !said {
			w.emit(journal.Waiting{Reason: "another tq run is working in this checkout"})
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// emptyCache returns an empty folder for a run that starts cold. It lies in the
// store where it can, so that the step finds nothing new in the workspace.
func (w *Workspace) emptyCache(name string) (string, error) {
	// Without the lock, nothing keeps another process from using the same name.
	if w.unlock == nil || w.scratch.holdsCaches.Load() {
		return w.scratch.newFolder()
	}
	dir, release, err := w.Store.Cache("cold " + w.scratch.root + " " + name)
	if err != nil {
		return w.scratch.newFolder()
	}
	w.scratch.atClose(func() {
		_ = emptyFolder(dir)
		release()
	})
	return dir, emptyFolder(dir)
}

func emptyFolder(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, fsutil.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return err
}
