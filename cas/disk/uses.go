package disk

import (
	"cmp"
	"encoding/binary"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/cas"
)

// An entry's last use is its file's modification time, which a read refreshes
// hourly at most. The exact times of recent reads go, a run at a time, to the
// uses file. That is only a hint: without it, eviction is right to the hour.
const (
	refreshAfter = int64(time.Hour)
	// clockSlack is how far ahead a time may be and still be believed.
	clockSlack = int64(time.Minute)

	useSize       = 16 // an entryID and a time
	maxUsesInFile = 1 << 18
	maxUsesHeld   = 1 << 16
)

type entryID uint64

func idOf(name cas.Digest) entryID { return entryID(binary.LittleEndian.Uint64(name.Hash[:])) }

// noteUse records a read, and reports whether it changed the file's time.
func (s *Store) noteUse(id entryID, path string, stat *unix.Stat_t) bool {
	at := now()
	s.mu.Lock()
	s.uses[id] = at
	full := len(s.uses) >= maxUsesHeld
	s.mu.Unlock()
	if full {
		s.settleEarly()
	}
	age := at - stat.Mtim.Nano()
	return (age > refreshAfter || age < -clockSlack) && touch(path) == nil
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

func (s *Store) usedLately(id entryID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, used := s.uses[id]
	return used
}

// fingerprint tells sets of entries apart.
func fingerprint(uses map[entryID]int64) (sum uint64) {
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
	file, err := open(s.path(usesFile), unix.O_WRONLY|unix.O_CREAT)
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

// lastUse picks between a file's time and the uses file's. A time in the future
// was written before the clock went back, so it must not outrank today's.
func lastUse(modified, noted, now int64) int64 {
	switch {
	case modified > now+clockSlack:
		return now - refreshAfter
	case noted > modified && noted <= min(now, modified+refreshAfter)+clockSlack:
		return noted
	}
	return modified
}
