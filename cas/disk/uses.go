package disk

import (
	"cmp"
	"encoding/binary"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/fsutil"
)

// An entry's last use is its file's modification time, which a read refreshes at most once an hour.
// The exact times of recent reads are appended to the uses file after each run. That file is only a
// hint: without it, the eviction order is still right to within an hour.
const (
	refreshAfter = int64(time.Hour)
	// maxClockSkew is how far in the future a time may be and still be trusted.
	maxClockSkew = int64(time.Minute)

	useSize       = 16 // an entryID and a time
	maxUsesInFile = 1 << 18
	maxUsesHeld   = 1 << 16
)

type entryID uint64

func idOf(name cas.Digest) entryID { return entryID(binary.LittleEndian.Uint64(name.Hash[:])) }

// recordUse records a read, and reports whether it changed the file's time.
func (s *Store) recordUse(id entryID, path string, stat *fsutil.Status) bool {
	at := now()
	s.mu.Lock()
	s.uses[id] = at
	full := len(s.uses) >= maxUsesHeld
	s.mu.Unlock()
	if full {
		s.tryFlushUsage()
	}
	age := at - stat.Mtime
	return (age > refreshAfter || age < -maxClockSkew) && touch(path) == nil
}

func (s *Store) takeUses() map[entryID]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.uses) == 0 {
		return nil
	}
	uses := s.uses
	s.uses = map[entryID]int64{}
	return uses
}

func (s *Store) hasUnsavedUse(id entryID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, used := s.uses[id]
	return used
}

// usesChecksum is the same for the same set of entries, whatever their times.
func usesChecksum(uses map[entryID]int64) (sum uint64) {
	for id := range uses {
		sum += uint64(id)
	}
	return sum
}

func (s *Store) loadUses() map[entryID]int64 {
	data, _ := os.ReadFile(s.path(usesFile))
	uses := map[entryID]int64{}
	for ; len(data) >= useSize; data = data[useSize:] {
		id := entryID(binary.LittleEndian.Uint64(data))
		uses[id] = max(uses[id], int64(binary.LittleEndian.Uint64(data[8:])))
	}
	return uses
}

// saveUses appends to the uses file, and halves it when full. The caller holds the usage lock.
func (s *Store) saveUses(uses map[entryID]int64) error {
	file, err := fsutil.Open(s.path(usesFile), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	count := info.Size() / useSize // a torn tail gets overwritten
	ids := slices.Collect(maps.Keys(uses))
	if count+int64(len(uses)) > maxUsesInFile {
		all := s.loadUses()
		maps.Copy(all, uses)
		ids = slices.SortedFunc(maps.Keys(all), func(a, b entryID) int { return cmp.Compare(all[b], all[a]) })
		uses, ids, count = all, ids[:min(len(ids), maxUsesInFile/2)], 0
		if err := file.Truncate(0); err != nil {
			return err
		}
	}
	data := make([]byte, 0, len(ids)*useSize)
	for _, id := range ids {
		data = binary.LittleEndian.AppendUint64(data, uint64(id))
		data = binary.LittleEndian.AppendUint64(data, uint64(uses[id]))
	}
	_, err = file.WriteAt(data, count*useSize)
	return err
}

// lastUse chooses between a file's time and the one in the uses file. A time in the future was written
// before the clock was set back, so it is treated as an hour old.
func lastUse(modified, recorded, now int64) int64 {
	switch {
	case modified > now+maxClockSkew:
		return now - refreshAfter
	case recorded > modified && recorded <= min(now, modified+refreshAfter)+maxClockSkew:
		return recorded
	}
	return modified
}
