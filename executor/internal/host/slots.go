package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
)

const maxSeats = 1024

// A Pool is one run's part in the machine's job slots. It is safe for concurrent use.
//
// Each run locks a seat, a file in which it writes how many slots it wants and
// holds. A seat that nobody has locked counts for nothing.
type Pool struct {
	getenv func(string) string
	size   int

	mu    sync.Mutex
	alone bool // sharing is off, impossible or over
	dir   string
	seats []*os.File // in order, this run's too
	own   int
	held  int
}

// A demand is what a seat says.
type demand struct{ seat, want, held int }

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
	if !p.alone && p.seats == nil && want > 0 {
		p.alone = p.join() != nil
	}
	if p.alone || p.seats == nil {
		return want
	}
	grant := p.grant(want)
	p.publish(want, grant)
	// Two runs may reach for the same slots at once. Each looks again after it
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
	for _, f := range p.seats {
		unclaim(f)
	}
	p.seats, p.alone = nil, true
}

func (p *Pool) seatPath(i int) string { return filepath.Join(p.dir, "seat."+strconv.Itoa(i)) }

// join takes the first free seat.
func (p *Pool) join() (err error) {
	if p.dir, err = prepareDir(p.getenv); err != nil {
		return err
	}
	for p.own = 0; p.own < maxSeats; p.own++ {
		f, err := claim(p.seatPath(p.own))
		if err == nil {
			p.seats = append(p.seats, f)
			p.publish(0, 0)
			return nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			f, err = os.Open(p.seatPath(p.own))
		}
		if err != nil {
			return err
		}
		p.seats = append(p.seats, f)
	}
	return errors.New("every seat is taken")
}

func (p *Pool) publish(want, held int) {
	var record [8]byte
	binary.LittleEndian.PutUint32(record[:], uint32(want))
	binary.LittleEndian.PutUint32(record[4:], uint32(held))
	_, _ = p.seats[p.own].WriteAt(record[:], 0) // on a full disk others do not see this run
}

// others returns the demands of the other live runs that want slots.
func (p *Pool) others() []demand {
	for len(p.seats) < maxSeats {
		f, err := os.Open(p.seatPath(len(p.seats)))
		if err != nil {
			break
		}
		p.seats = append(p.seats, f)
	}
	var demands []demand
	for i, f := range p.seats {
		if i == p.own {
			continue
		}
		if syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil {
			_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN)
			continue
		}
		var record [8]byte
		if _, err := f.ReadAt(record[:], 0); err != nil {
			continue
		}
		if want := int(binary.LittleEndian.Uint32(record[:])); want > 0 {
			demands = append(demands, demand{seat: i, want: want, held: int(binary.LittleEndian.Uint32(record[4:]))})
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
	return max(1, min(free, fairShare(p.size, demand{seat: p.own, want: want}, others)))
}

// fairShare splits size evenly, and passes on what the modest runs leave. Every
// run works out the same split.
func fairShare(size int, own demand, others []demand) int {
	all := append(others, own)
	slices.SortFunc(all, func(a, b demand) int {
		if a.want != b.want {
			return a.want - b.want
		}
		return b.seat - a.seat
	})
	for i := 0; ; i++ {
		share := max(1, min(all[i].want, size/(len(all)-i)))
		if all[i].seat == own.seat {
			return share
		}
		size -= share
	}
}
