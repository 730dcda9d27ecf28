package disk

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/tq/tq/internal/fsutil"
)

const (
	blockSize = 4096
	// recountAfter bounds how long the bytes of killed writers go uncounted.
	recountAfter = int64(24 * time.Hour)
)

// diskSize rounds a file's size up to whole blocks.
func diskSize(size int64) int64 { return (max(size, 1) + blockSize - 1) / blockSize * blockSize }

// usage is a running estimate of the store's size, which lets Trim skip the walk. A damaged usage file
// reads as the zero value, which forces a recount.
type usage struct {
	bytes    int64
	counted  int64  // when bytes was last exact
	lastUses uint64 // usesChecksum of the last uses saved, or 0 if anything was written since
}

func readUsage(file *os.File) usage {
	var u usage
	data, _ := io.ReadAll(io.LimitReader(file, 128))
	text, _ := parseChecksumLine(data)
	if _, err := fmt.Sscanf(text, "%d %d %d", &u.bytes, &u.counted, &u.lastUses); err != nil {
		return usage{}
	}
	return u
}

func (s *Store) loadUsage() usage {
	file, err := fsutil.Open(s.path(usageFile), os.O_RDONLY)
	if err != nil {
		return usage{}
	}
	defer file.Close()
	return readUsage(file)
}

// updateUsage changes the usage file under its lock. It writes in place, which works on a full disk.
func (s *Store) updateUsage(change func(*usage)) (usage, error) {
	file, err := fsutil.Open(s.path(usageFile), os.O_RDWR|os.O_CREATE)
	if err != nil {
		return usage{}, err
	}
	defer fsutil.Unlock(file)
	if err := fsutil.Lock(file, fsutil.Exclusive); err != nil {
		return usage{}, err
	}
	u := readUsage(file)
	change(&u)
	_, err = file.WriteAt(checksumLine(fmt.Sprintf("%020d %020d %020d", u.bytes, u.counted, u.lastUses)), 0)
	return u, err
}

func (s *Store) recordWrite(size int64) {
	s.wrote.Store(true)
	// Flushing now and then bounds the bytes that a killed process leaves uncounted.
	if s.added.Add(diskSize(size)) > max(s.limit/256, 1<<20) {
		s.tryFlushUsage()
	}
}

func (s *Store) tryFlushUsage() {
	if s.trimming.TryLock() {
		defer s.trimming.Unlock()
		_, _ = s.flushUsage() // Trim will get the same error, and report it
	}
}

// flushUsage saves this process's writes and reads for other processes to see. If a run read exactly
// what the last one did, the eviction order is unchanged, so nothing is written.
func (s *Store) flushUsage() (usage, error) {
	added, uses := s.added.Swap(0), s.takeUses()
	sum := usesChecksum(uses)
	if added == 0 {
		if u := s.loadUsage(); len(uses) == 0 || u.lastUses == sum {
			return u, nil
		}
	}
	u, err := s.updateUsage(func(u *usage) {
		u.bytes += added
		u.lastUses = 0
		if len(uses) > 0 && s.saveUses(uses) == nil && added == 0 {
			u.lastUses = sum
		}
	})
	if err != nil {
		s.added.Add(added)
	}
	return u, err
}

// Trim evicts what was used least recently, if the store is past its limit. Call
// it after each run: it walks the store only when it may have to evict, and
// about daily. It never evicts from a folder that holds things not the store's.
func (s *Store) Trim(ctx context.Context) error {
	s.trimming.Lock()
	defer s.trimming.Unlock()
	s.measureCaches(ctx)
	wrote := s.wrote.Swap(false)
	u, err := s.flushUsage()
	if isAbsent(err) || isReadOnly(err) {
		return nil
	}
	due := func(u usage) bool {
		age := now() - u.counted
		return s.limit > 0 && (u.bytes > s.limit || wrote && (age > recountAfter || age < -maxClockSkew))
	}
	// A writer that died, or a usage file that cannot be written, leaves the estimate short.
	inexact := (s.removeStaleTemps() || wrote && err != nil) && s.limit > 0
	if !inexact && !due(u) {
		return nil
	}
	if u.bytes > s.limit {
		if err := s.CheckOwnership(); err != nil {
			return err
		}
	}
	// Going a tenth below the limit keeps the next runs from walking again.
	_, err = s.collect(ctx, s.limit, s.limit-s.limit/10, func(u usage) bool { return inexact || due(u) })
	if isReadOnly(err) && !wrote {
		return nil
	}
	return err
}
