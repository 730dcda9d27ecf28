package host

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

const (
	speedFile     = "speed.1" // change the number whenever timeWork changes
	speedLifetime = 24 * time.Hour
	workPieces    = 20
	pieceRounds   = 500_000 // about a millisecond
)

// Slowdown times a fixed piece of work, about 20 ms, and returns how many times
// longer than usual it took. It is not ok until Calibrate has recorded a figure.
func Slowdown(getenv func(string) string) (ratio float64, ok bool) {
	text, _ := os.ReadFile(hostpath.Join(sharedDir(getenv), speedFile))
	usual, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if err != nil || usual <= 0 {
		return 0, false
	}
	total, _ := timeWork()
	return float64(total) / float64(usual), true
}

// Calibrate records how long the work usually takes, unless that was done in
// the last day. The figure comes from the quickest of many short pieces, so it
// holds even if the machine is busy now.
func Calibrate(getenv func(string) string) {
	if info, err := os.Stat(hostpath.Join(sharedDir(getenv), speedFile)); err == nil && info.Size() > 0 && time.Since(info.ModTime()).Abs() < speedLifetime {
		return
	}
	dir, err := prepareDir(getenv)
	if err != nil {
		return
	}
	// The lock keeps other runs from writing the same file, and from measuring too.
	temp, err := tryLock(hostpath.Join(dir, speedFile+".new"))
	if err != nil {
		return
	}
	defer fsutil.Unlock(temp)
	_, quickest := timeWork()
	if os.WriteFile(temp.Name(), []byte(strconv.FormatInt(int64(quickest*workPieces), 10)+"\n"), 0o666) == nil {
		_ = fsutil.Rename(temp.Name(), hostpath.Join(dir, speedFile))
	}
}

// timeWork uses no memory, so that it takes as long in every build of tq, even with the race detector.
func timeWork() (total, quickest time.Duration) {
	x := uint64(1)
	start := time.Now()
	for piece := range workPieces {
		for range pieceRounds {
			x ^= x << 13
			x ^= x >> 7
			x ^= x << 17
		}
		now := time.Since(start)
		if piece == 0 || now-total < quickest {
			quickest = now - total
		}
		total = now
	}
	runtime.KeepAlive(x)
	return total, quickest
}
