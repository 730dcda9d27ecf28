package host

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"

	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

const (
	portsPerBlock = 16 // the ports that one lock file reserves
	maxPorts      = 1000
)

// A portRange runs from first to last, inclusive.
type portRange struct{ first, last int }

func (r portRange) size() int { return r.last - r.first + 1 }

// Ports reserves n consecutive ports that are free now, and that no other run
// gets until release is called. They lie outside the range from which the
// system hands out ports, unless that range leaves no room.
func Ports(getenv func(string) string, n int) (base int, release func(), err error) {
	if n < 1 || n > maxPorts {
		return 0, nil, fmt.Errorf("cannot reserve %d ports; ask for 1 to %d", n, maxPorts)
	}
	dir, _ := prepareDir(getenv) // without the folder, only the random start keeps runs apart
	return reservePorts(dir, usablePorts(ephemeralPorts()), n)
}

func reservePorts(dir string, usable portRange, n int) (base int, release func(), err error) {
	first := (usable.first + portsPerBlock - 1) / portsPerBlock
	blocks := (n + portsPerBlock - 1) / portsPerBlock
	choices := (usable.last+1)/portsPerBlock - blocks - first + 1
	// A random start also keeps a step off the ports that the last one just closed.
	start := rand.IntN(max(choices, 1))
	for i := range choices {
		block := first + (start+i)%choices
		release, ok := lockBlocks(dir, block, blocks)
		if ok && portsFree(block*portsPerBlock, n) {
			return block * portsPerBlock, release, nil
		}
		release()
	}
	return 0, nil, fmt.Errorf("no %d consecutive ports are free from %d to %d; ask for fewer, or run fewer steps at once", n, usable.first, usable.last)
}

func lockBlocks(dir string, first, count int) (release func(), ok bool) {
	var locks []*os.File
	release = sync.OnceFunc(func() {
		for _, f := range locks {
			fsutil.Unlock(f)
		}
	})
	for block := first; block < first+count && dir != ""; block++ {
		f, err := tryLock(hostpath.Join(dir, "ports."+strconv.Itoa(block*portsPerBlock)))
		if errors.Is(err, fsutil.ErrLocked) {
			return release, false
		}
		if err == nil {
			locks = append(locks, f)
		}
	}
	return release, true
}

func ephemeralPorts() portRange {
	var r portRange
	text, _ := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range")
	if _, err := fmt.Sscan(string(text), &r.first, &r.last); err != nil {
		return portRange{32768, 65535} // covers the defaults of Linux and macOS
	}
	return r
}

// usablePorts prefers a range that few servers use, below Kubernetes' node ports.
func usablePorts(ephemeral portRange) portRange {
	preferred := portRange{20000, 29999}
	for _, r := range []portRange{
		{preferred.first, min(preferred.last, ephemeral.first-1)},
		{max(preferred.first, ephemeral.last+1), 65535},
		{1024, ephemeral.first - 1},
	} {
		if r.size() >= 2*maxPorts {
			return r
		}
	}
	return preferred
}
