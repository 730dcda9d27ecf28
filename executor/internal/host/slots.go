package host

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"

	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

const maxRuns = 1024

// A Pool is one run's share of the machine's job slots. It is safe for concurrent use.
//
// Each run locks one of a series of numbered files, and writes in it how many slots it
// wants and holds. A file that nobody has locked is left from an old run, and is ignored.
type Pool struct {
	getenv func(string) string
	size   int

	mu    sync.Mutex
	alone bool // sharing is off or impossible, or the pool is closed
	dir   string
	files []*os.File // by number, including this run's
	own   int        // the number of this run's file
	held  int
}

// A demand is the content of a run's file.
type demand struct{ number, want, held int }

// Slots returns the pool that TQ_HOST_SLOTS sets: a number, or off. By default
// it has a slot for each processor. No file is touched before Resize asks for a slot.
func Slots(getenv func(string) string) (*Pool, error) {
	p := &Pool{getenv: getenv, size: max(2, runtime.NumCPU())}
	switch value := getenv("TQ_HOST_SLOTS"); value {
	case "":
	case "off":
		p.alone = true
	default:
		n, err := strconv.Atoi(value)
		if err != nil || n < 1 {
			return nil, fmt.Errorf("TQ_HOST_SLOTS is %q; set it to a number of slots from 1 up, or to off", value)
		}
		p.size = n
	}
	return p, nil
}

// Resize holds up to want slots, releases the rest, and returns how many it
// holds. It never waits. A run alone gets all it asks for, and a run that asks
// gets at least one. Slots move between runs only as they call Resize, so a run
// that got fewer than it wants should ask again now and then.
func (p *Pool) Resize(want int) int {
	want = min(max(want, 0), math.MaxInt32)
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.alone && p.files == nil && want > 0 {
		p.alone = p.join() != nil
	}
	if p.alone || p.files == nil {
		return want
	}
	grant := p.grant(want)
	p.publish(want, grant)
	// Two runs may take the same slots at once. Each reads again after it
	// has written, so at least one sees the other.
	if grant > max(p.held, 1) {
		if again := p.grant(want); again < grant {
			grant = again
			p.publish(want, grant)
		}
	}
	p.held = grant
	return grant
}

// Close frees the run's slots.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range p.files {
		fsutil.Unlock(f)
	}
	p.files, p.alone = nil, true
}

func (p *Pool) path(i int) string { return hostpath.Join(p.dir, "seat."+strconv.Itoa(i)) }

// join locks the first file that is free.
func (p *Pool) join() (err error) {
	if p.dir, err = prepareDir(p.getenv); err != nil {
		return err
	}
	for p.own = 0; p.own < maxRuns; p.own++ {
		f, err := tryLock(p.path(p.own))
		if err == nil {
			p.files = append(p.files, f)
			p.publish(0, 0)
			return nil
		}
		if errors.Is(err, fsutil.ErrLocked) {
			f, err = os.Open(p.path(p.own))
		}
		if err != nil {
			return err
		}
		p.files = append(p.files, f)
	}
	return errors.New("too many runs")
}

func (p *Pool) publish(want, held int) {
	var record [8]byte
	binary.LittleEndian.PutUint32(record[:], uint32(want))
	binary.LittleEndian.PutUint32(record[4:], uint32(held))
	_, _ = p.files[p.own].WriteAt(record[:], 0) // on a full disk others do not see this run
}

// others returns the demands of the other live runs that want slots.
func (p *Pool) others() []demand {
	for len(p.files) < maxRuns {
		f, err := os.Open(p.path(len(p.files)))
		if err != nil {
			break
		}
		p.files = append(p.files, f)
	}
	var demands []demand
	for i, f := range p.files {
		if i == p.own || !isLocked(f) {
			continue
		}
		var record [8]byte
		if _, err := f.ReadAt(record[:], 0); err != nil {
			continue
		}
		if want := int(binary.LittleEndian.Uint32(record[:])); want > 0 {
			demands = append(demands, demand{number: i, want: want, held: int(binary.LittleEndian.Uint32(record[4:]))})
		}
	}
	return demands
}

func (p *Pool) grant(want int) int {
	if want <= 1 {
		return want
	}
	others := p.others()
	if len(others) == 0 {
		return want
	}
	free := p.size
	for _, d := range others {
		free -= d.held
	}
	return max(1, min(free, fairShare(p.size, demand{number: p.own, want: want}, others)))
}

// fairShare splits size evenly. What a run does not want of its share goes to the
// others. Every run works out the same split.
func fairShare(size int, own demand, others []demand) int {
	all := append(others, own)
	slices.SortFunc(all, func(a, b demand) int { return cmp.Or(a.want-b.want, b.number-a.number) })
	for i := 0; ; i++ {
		share := max(1, min(all[i].want, size/(len(all)-i)))
		if all[i].number == own.number {
			return share
		}
		size -= share
	}
}
