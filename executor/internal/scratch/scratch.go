// Package scratch keeps a process's temporary files in a checkout's .tq, and clears up after processes that were killed.
package scratch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tq/tq/executor/internal/deliver"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// Paths with these endings hold files that were moved out of the checkout. They go back when the folder is removed.
const (
	OldOutputs = ".aside"       // what has taken a file's place is displaced
	OldCache   = ".cache-aside" // it stays, and the old file is dropped
	OldBuild   = ".build-aside" // it stays, and the old file is displaced
)

// beganFile is an empty file whose time says when its folder was made.
const beganFile = "began"

// A Dir is this process's folder in .tq/tmp, made when first needed. Its lock tells a
// later run whether the owner is alive. It is safe for concurrent use.
type Dir struct {
	Root string // of the checkout

	count   atomic.Int64
	mu      sync.Mutex
	folder  *os.File
	cleanUp []func()
}

// InTq returns a path in the .tq of the checkout at root.
func InTq(root string, names ...string) string {
	return hostpath.Join(append([]string{root, ".tq"}, names...)...)
}

// Name returns a path in the scratch folder that nothing else uses.
func (s *Dir) Name(suffix string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.folder == nil {
		if err := s.create(); err != nil {
			return "", fmt.Errorf("tq needs to write in %s: %w", InTq(s.Root), err)
		}
	}
	return hostpath.Join(s.folder.Name(), strconv.FormatInt(s.count.Add(1), 36)+suffix), nil
}

func (s *Dir) create() error {
	if err := journal.Prepare(s.Root); err != nil {
		return err
	}
	if err := os.MkdirAll(InTq(s.Root, "tmp"), 0o777); err != nil {
		return err
	}
	path, err := os.MkdirTemp(InTq(s.Root, "tmp"), "")
	if err != nil {
		return err
	}
	// Another process may take it for a leftover before it is locked: then try again.
	folder, err := lockFile(path, os.O_RDONLY)
	if _, statErr := os.Stat(path); err == nil && statErr == nil {
		s.folder = folder
		return os.WriteFile(hostpath.Join(path, beganFile), nil, 0o600)
	} else if err == nil {
		fsutil.Unlock(folder)
	} else if !errors.Is(err, fsutil.ErrLocked) && !os.IsNotExist(err) {
		return err
	}
	return nil
}

// NewFolder makes an empty folder in the scratch folder.
func (s *Dir) NewFolder() (string, error) {
	path, err := s.Name("")
	if err != nil {
		return "", err
	}
	return path, os.Mkdir(path, 0o777)
}

// AtClose adds to what Close does.
func (s *Dir) AtClose(cleanUp func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanUp = append(s.cleanUp, cleanUp)
}

// Close puts back what was moved aside, and removes the folder. warn hears of files whose place was taken.
func (s *Dir) Close(warn func(string)) error {
	for _, cleanUp := range s.cleanUp {
		cleanUp()
	}
	if s.folder == nil {
		return nil
	}
	defer fsutil.Unlock(s.folder)
	displaced, err := restore(s.Root, s.folder.Name())
	if err != nil {
		return err
	}
	if n := len(displaced); n > 0 {
		first, _ := hostpath.Rel(s.Root, displaced[0])
		warn(fmt.Sprintf("steps wrote in place of %s of yours, now kept as %s", english.Plural(n, "file", ""), first+map[bool]string{true: " and beside it"}[n > 1]))
	}
	return fsutil.RemoveAll(s.folder.Name())
}

// restore puts the user's files in a scratch folder back.
func restore(root, folder string) (displaced []string, err error) {
	entries, err := os.ReadDir(folder)
	if err != nil && !os.IsNotExist(err) && !errors.Is(err, syscall.ENOTDIR) {
		return nil, fmt.Errorf("files that were moved aside cannot be put back: %w", err)
	}
	// The last to be moved goes back first. Names are numbers.
	number := func(entry os.DirEntry) int64 {
		digits, _, _ := strings.Cut(entry.Name(), ".")
		n, _ := strconv.ParseInt(digits, 36, 64)
		return n
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return cmp.Compare(number(b), number(a)) })
	displacer := &deliver.Displacer{Folder: DisplacedFolder(root)}
	for _, entry := range entries {
		aside := deliver.Aside{Root: root, Folder: hostpath.Join(folder, entry.Name())}
		switch {
		case strings.HasSuffix(entry.Name(), OldOutputs):
			err = aside.Restore(displacer)
		case strings.HasSuffix(entry.Name(), OldCache):
			err = aside.Fill(nil)
		case strings.HasSuffix(entry.Name(), OldBuild):
			err = aside.Fill(displacer)
		}
		if err != nil {
			return nil, fmt.Errorf("files that were moved aside to %s cannot be put back: %w", aside.Folder, err)
		}
	}
	return displacer.Displaced, nil
}

// DisplacedFolder returns a new name for a folder of files that were in the way of outputs.
func DisplacedFolder(root string) string {
	return InTq(root, "displaced", time.Now().UTC().Format("20060102-150405")+"-"+strconv.Itoa(os.Getpid()))
}
