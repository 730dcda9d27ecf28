package timingscmd

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/tq/tq/cmd/tq/internal/timingscmd/timing"
	"github.com/tq/tq/internal/hostpath"
)

// recordFiles is the files PREFIX.PID.jsonl, which the wrapper and the processes under it append to.
type recordFiles struct {
	prefix string
	own    *os.File
	before map[string]int64 // their sizes at the start
}

func openRecordFiles(prefix string) (f *recordFiles, err error) {
	f = &recordFiles{prefix: prefix}
	path := fmt.Sprintf("%s.%d.jsonl", prefix, os.Getpid())
	if err := os.MkdirAll(hostpath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	if f.before, err = f.sizes(); err != nil {
		return nil, err
	}
	if f.own, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *recordFiles) close() { f.own.Close() }

func (f *recordFiles) append(r *timing.Record) error { return json.NewEncoder(f.own).Encode(r) }

func (f *recordFiles) sizes() (map[string]int64, error) {
	dir, base := hostpath.Split(f.prefix)
	entries, err := os.ReadDir(hostpath.Clean(dir))
	sizes := map[string]int64{}
	for _, entry := range entries {
		pid := strings.TrimSuffix(strings.TrimPrefix(entry.Name(), base+"."), ".jsonl")
		if _, err := strconv.Atoi(pid); err != nil || entry.Name() != base+"."+pid+".jsonl" {
			continue
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			sizes[dir+entry.Name()] = info.Size()
		}
	}
	return sizes, err
}

// replay prints each line written since the start, valid or not, so that summarizing the log gives the
// same result as summarizing the files.
func (f *recordFiles) replay(w io.Writer) error {
	sizes, err := f.sizes()
	out := bufio.NewWriter(w)
	fmt.Fprintln(out) // the command's last line may lack a newline
	for _, path := range slices.Sorted(maps.Keys(sizes)) {
		if from, to := f.before[path], sizes[path]; from < to {
			err = errors.Join(err, replayFile(out, path, from, to))
		}
	}
	return errors.Join(err, out.Flush())
}

func replayFile(out io.Writer, path string, from, to int64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	in := bufio.NewReaderSize(io.NewSectionReader(file, from, to-from), 64<<10)
	for {
		line, more, err := in.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if text := strings.TrimLeft(string(line), "\ufeff \t"); text != "" {
			fmt.Fprintln(out, timing.Marker+text)
		}
		for more { // its start is enough to show that it is too long
			_, more, _ = in.ReadLine()
		}
		if err != nil {
			return err
		}
	}
}
