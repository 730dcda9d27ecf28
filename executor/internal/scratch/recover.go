package scratch

import (
	"errors"
	"os"
	"strings"
	"time"

	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// Recover clears up after runs that were killed. alone says that the caller holds the checkout's lock.
// It returns when the first of those began to change the checkout, or zero.
func Recover(root string, alone bool, emit func(journal.Event)) (killed time.Time, _ error) {
	if !alone {
		if err := journal.Prepare(root); err != nil {
			return killed, err
		}
	}
	entries, _ := os.ReadDir(InTq(root))
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".tmp") {
			continue
		}
		// Half of a state file, unless another process is writing it.
		if info, err := entry.Info(); alone || err == nil && time.Since(info.ModTime()) > time.Minute {
			_ = os.Remove(InTq(root, entry.Name()))
		}
	}
	entries, _ = os.ReadDir(InTq(root, "tmp"))
	for _, entry := range entries {
		path := InTq(root, "tmp", entry.Name())
		info, unknown := os.Lstat(hostpath.Join(path, beganFile))
		if err := recoverFolder(root, path, emit); err != nil {
			return killed, err
		}
		if _, gone := os.Lstat(path); gone != nil && unknown == nil && (killed.IsZero() || info.ModTime().Before(killed)) {
			killed = info.ModTime()
		}
	}
	return killed, nil
}

func recoverFolder(root, path string, emit func(journal.Event)) error {
	folder, err := lockFile(path, os.O_RDONLY)
	if err != nil {
		return nil // its owner lives
	}
	defer fsutil.Unlock(folder)
	awaitHelpers(path, emit)
	displaced, err := restore(root, path)
	if len(displaced) > 0 {
		emit(journal.Warning{Text: "an earlier run was killed; what it had moved away is back, and where two files had one path, one is in " + hostpath.Dir(displaced[0])})
	}
	if err != nil {
		return err
	}
	if err := fsutil.RemoveAll(path); err != nil {
		emit(journal.Warning{Text: "what an earlier run left cannot be removed: " + err.Error()})
	}
	return nil
}

// maxHelperWait bounds the wait for a step that SIGKILL does not end.
const maxHelperWait = 10 * time.Second

// awaitHelpers waits for the steps of a killed run, which outlive it by a moment
// and may write all the while. Their helpers lock the sandbox's folder.
func awaitHelpers(scratch string, emit func(journal.Event)) {
	entries, _ := os.ReadDir(scratch)
	deadline := time.Now().Add(maxHelperWait)
	for _, entry := range entries {
		for said := false; entry.IsDir() && time.Now().Before(deadline); said = true {
			folder, err := lockFile(hostpath.Join(scratch, entry.Name()), os.O_RDONLY)
			if err == nil {
				fsutil.Unlock(folder)
			}
			if !errors.Is(err, fsutil.ErrLocked) {
				break
			}
			if !said {
				emit(journal.Waiting{Reason: "the steps of a killed run are ending"})
			}
			time.Sleep(5 * time.Millisecond)
		}
	}
}
