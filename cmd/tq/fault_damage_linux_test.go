package main

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

func (f *faultProject) damage(path, how string) {
	data, err := os.ReadFile(path)
	f.must(err)
	switch {
	case len(data) == 0:
		data = []byte("litter")
	case how == "emptied":
		data = nil
	case how == "cut short":
		data = data[:f.IntN(len(data))]
	default:
		data[f.IntN(len(data))] ^= 1 << f.IntN(8)
	}
	f.must(os.WriteFile(path, data, 0o666))
}

// kinds sorts the files of the store and of .tq.
func (f *faultProject) kinds() map[string][]string {
	kinds := map[string][]string{}
	for _, path := range f.files(f.store()) {
		kind, _, _ := strings.Cut(strings.TrimPrefix(path, f.store()+"/"), "/")
		kinds["the store's "+kind] = append(kinds["the store's "+kind], path)
	}
	for _, path := range f.files(f.Path(".tq")) {
		kind := ".tq's " + filepath.Base(path)
		if ext := filepath.Ext(path); ext == ".log" {
			kind = ".tq's logs"
		}
		kinds[kind] = append(kinds[kind], path)
	}
	return kinds
}

func TestFaultDamagedFiles(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"cut short", "emptied", "bit flipped"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			f := newFaultProject(t, t.TempDir())
			f.next()
			try := func(fault string, paths []string) {
				f.fault = fault + " " + how
				for _, path := range paths {
					f.damage(path, how)
				}
				if tqtest.Full() {
					f.wantClear(f.Try([][]string{{"report"}, {"why", "pack"}, {"run", "--dry-run", "--failed"}}[f.IntN(3)]...))
				}
				f.remove(f.Path("out/gen/sub")) // so that the store is read
				f.remove(f.Path("out/pack"))
				f.next()
			}
			var some []string
			for _, kind := range slices.Sorted(maps.Keys(f.kinds())) {
				paths := f.kinds()[kind]
				some = append(some, paths[f.IntN(len(paths))])
			}
			try("a file of each kind", some)
			if !tqtest.Full() {
				return
			}
			for _, kind := range slices.Sorted(maps.Keys(f.kinds())) {
				try(kind, f.kinds()[kind])
				f.wantCached()
			}
			// One entry at a time reaches what a damaged neighbour would hide.
			for _, path := range slices.Concat(f.files(f.store("blobs")), f.files(f.store("results"))) {
				f.remove(f.Path(".tq/state"))
				if _, err := os.Stat(path); err == nil {
					try(strings.TrimPrefix(path, f.base), []string{path})
				}
			}
			f.wantCached()
		})
	}
}

// The machine's clock stays as it is: all that tq can have dated moves the other way.
func TestFaultClockMoves(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	f := newFaultProject(t, t.TempDir())
	f.next()
	for _, shift := range tqtest.Size([]time.Duration{day}, []time.Duration{time.Hour, -2 * time.Hour, 400 * day, -8 * day, 20 * 365 * day, -20 * 365 * day}) {
		f.fault = fmt.Sprint("the clock moved by ", -shift)
		store, err := disk.Open(f.store(), 0)
		f.must(err)
		for entry, err := range store.Results(t.Context()) {
			f.must(err)
			made := entry.Result.GetExecutionMetadata()
			for _, at := range []*timestamppb.Timestamp{made.GetWorkerStartTimestamp(), made.GetWorkerCompletedTimestamp(), made.GetExecutionStartTimestamp(), made.GetExecutionCompletedTimestamp()} {
				if at != nil {
					at.Seconds = time.Now().Add(shift).Unix()
				}
			}
			f.must(store.PutResult(t.Context(), entry.Instance, entry.Key, entry.Result))
		}
		then := time.Now().Add(shift)
		f.walk(f.base, func(path string, entry fs.DirEntry) {
			if entry.Type() != fs.ModeSymlink {
				f.must(os.Chtimes(path, then, then))
			}
		})
		want := "PASS" // a result from the future or past its time is a miss
		if shift < 0 && shift > -7*day {
			want = "CACHED"
		}
		if out := f.next(); f.Statuses()["gen"] != want {
			t.Fatalf("after %s, gen is not %s: %s", f.fault, want, out)
		}
		if tqtest.Full() {
			f.wantCached()
			f.change() // the same size and, below, the same time
			f.must(os.Chtimes(f.Path("src/version"), then, then))
			f.next()
		}
	}
}
