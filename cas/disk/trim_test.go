package disk

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/proto"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/fsutil"
)

const unit = 100 * blockSize

// run is one process's life: it opens the store, works, and trims.
func run(t *testing.T, dir string, limit int64, work func(s *Store)) *Store {
	t.Helper()
	s := openStore(t, dir, limit)
	work(s)
	must(t, s.Trim(t.Context()))
	return s
}

func sizeOf(t testing.TB, s *Store) int64 {
	t.Helper()
	stats, err := s.Stats(t.Context())
	must(t, err)
	return stats.Bytes
}

// wantSteps checks which steps, each with one output seeded by its letter, are whole.
func wantSteps(t *testing.T, s *Store, want string) {
	t.Helper()
	got := ""
	for _, name := range "abcdefgh" {
		result, blob := exists(s.resultPath(resultName(instance, keyOf(string(name))))), exists(s.blobPath(cas.Sum(content(int(name), unit))))
		if result != blob {
			t.Errorf("of %c, the result is there: %v; its output: %v", name, result, blob)
		}
		if result {
			got += string(name)
		}
	}
	if got != want {
		t.Errorf("the store has %q, want %q", got, want)
	}
}

func steps(t *testing.T, names string) func(*Store) {
	return func(s *Store) {
		for _, name := range names {
			putResult(t, s, string(name), put(t, s, content(int(name), unit)))
		}
	}
}

func TestEveryRunEndsUnderTheLimit(t *testing.T) {
	dir := t.TempDir()
	for _, name := range "abcdefgh" {
		s := run(t, dir, 3.5*unit, steps(t, string(name)))
		if size := sizeOf(t, s); size > s.limit {
			t.Fatalf("%d bytes after %c", size, name)
		}
	}
	wantSteps(t, openStore(t, dir, 0), "fgh")
	wantSteps(t, run(t, dir, 1.05*unit, func(*Store) {}), "h") // a lower limit, with less than a tenth to spare
	wantSteps(t, run(t, dir, 0.5*unit, func(*Store) {}), "")
}

func TestAHitWithinTheHourCounts(t *testing.T) {
	for name, hit := range map[string]func(*Store){
		"stamp": func(s *Store) { s.ResultStamp(instance, keyOf("a")) },
		"get":   func(s *Store) { _, _ = s.GetResult(t.Context(), instance, keyOf("a")) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			run(t, dir, 3.5*unit, steps(t, "abc"))
			run(t, dir, 3.5*unit, hit)
			wantSteps(t, run(t, dir, 3.5*unit, steps(t, "d")), "acd")
			run(t, dir, 3.5*unit, hit)
			wantSteps(t, run(t, dir, 3.5*unit, steps(t, "ef")), "aef")
		})
	}
}

func TestTimesFromTheFutureDoNotWin(t *testing.T) {
	s := run(t, t.TempDir(), 3.5*unit, steps(t, "abc"))
	for _, path := range files(t, s.dir) {
		setAge(t, path, -1000*time.Hour)
	}
	s = run(t, s.dir, 3.5*unit, steps(t, "def"))
	wantSteps(t, s, "def")
}

func TestWhatCannotFitEvictsNothingElse(t *testing.T) {
	wantSteps(t, run(t, t.TempDir(), 3.5*unit, func(s *Store) {
		steps(t, "ab")(s)
		putResult(t, s, "giant", put(t, s, content(1, 2*unit)), put(t, s, content(2, 2*unit)))
	}), "ab")
}

func TestAResultKeepsItsOldBlobs(t *testing.T) {
	s := openStore(t, t.TempDir(), 3.5*unit)
	var needed []cas.Digest
	keep := func(data []byte) *repb.Digest {
		needed = append(needed, put(t, s, data))
		setAge(t, s.blobPath(cas.Sum(data)), 100*time.Hour)
		return cas.Sum(data).Proto()
	}
	message := func(m proto.Message) *repb.Digest {
		data, err := proto.Marshal(m)
		must(t, err)
		return keep(data)
	}
	tree := message(&repb.Tree{Root: &repb.Directory{Files: []*repb.FileNode{{Name: "f", Digest: keep(content(1, unit))}}}})
	result := &repb.ActionResult{StdoutDigest: keep(content(2, unit/2)), OutputDirectories: []*repb.OutputDirectory{{Path: "d", TreeDigest: tree}}}
	inputs := message(&repb.Directory{Directories: []*repb.DirectoryNode{{Name: "src", Digest: message(&repb.Directory{Symlinks: []*repb.SymlinkNode{{Name: "l"}}})}}})
	message(&repb.Action{CommandDigest: message(&repb.Command{Arguments: []string{"make"}}), InputRootDigest: inputs})
	for seed := range 100 {
		put(t, s, content(100+seed, blockSize))
	}
	steps(t, "abc")(s)
	must(t, s.PutResult(t.Context(), instance, cas.Key(needed[len(needed)-1]), result))
	must(t, s.Trim(t.Context()))
	if missing, err := s.Missing(t.Context(), needed); len(missing) > 0 || err != nil {
		t.Errorf("lost %v, %v", missing, err)
	}
	wantSteps(t, s, "c")
}

func TestQuietRunsNeitherWalkNorWrite(t *testing.T) {
	hit := func(s *Store) { s.ResultStamp(instance, keyOf("a")) }
	s := run(t, t.TempDir(), 100*unit, steps(t, "a"))
	counted := s.loadUsage().counted
	run(t, s.dir, s.limit, steps(t, "b"))
	run(t, s.dir, s.limit, hit)
	times := func() map[string]int64 {
		all := map[string]int64{}
		for _, path := range files(t, s.dir) {
			info, err := os.Stat(path)
			must(t, err)
			all[path] = info.ModTime().UnixNano()
		}
		return all
	}
	setAge(t, s.path(usageFile), time.Minute)
	before := times()
	run(t, s.dir, s.limit, hit)
	if !maps.Equal(before, times()) {
		t.Error("a repeated run wrote to the store")
	}
	if u := s.loadUsage(); counted == 0 || u.counted != counted || u.bytes != sizeOf(t, s) {
		t.Errorf("counted at %d; now %+v with %d bytes", counted, u, sizeOf(t, s))
	}
}

func TestTheUsesFileIsBounded(t *testing.T) {
	s := run(t, t.TempDir(), 0, steps(t, "a"))
	uses := map[entryID]int64{}
	for i := range int64(maxUsesInFile) {
		uses[entryID(i)] = i
	}
	must(t, s.saveUses(uses))
	must(t, s.saveUses(map[entryID]int64{0: maxUsesInFile}))
	if got := s.loadUses(); len(got) != maxUsesInFile/2 || got[0] == 0 || got[1] != 0 || got[maxUsesInFile-1] == 0 {
		t.Errorf("%d uses are left, and not the newest", len(got))
	}
}

func fillCache(t *testing.T, s *Store, name string, count, size int) (dir string, release func()) {
	t.Helper()
	dir, release, err := s.Cache(name)
	must(t, err)
	must(t, os.MkdirAll(dir+"/mod", 0o777))
	for i := range count {
		must(t, os.WriteFile(fmt.Sprint(dir, "/mod/", i), make([]byte, size), 0o444))
	}
	must(t, os.Chmod(dir+"/mod", 0o555))
	t.Cleanup(func() { _ = os.Chmod(dir+"/mod", 0o777) })
	return dir, release
}

func TestCachesAreEvictedWholeButNotWhileHeld(t *testing.T) {
	dir := t.TempDir()
	var held string
	var release func()
	run(t, dir, 0, func(s *Store) { held, release = fillCache(t, s, "held", 1, unit) })
	var paths []string
	for _, name := range []string{"old", "middle", "new"} {
		run(t, dir, 3.6*unit, func(s *Store) {
			path, release := fillCache(t, s, name, 2, unit/2)
			release()
			paths = append(paths, path)
		})
	}
	s := openStore(t, dir, 0)
	if !exists(held) || exists(paths[0]) || len(files(t, paths[1])) != 2 || !exists(paths[2]) || len(files(t, s.path(tempDir))) > 0 {
		t.Errorf("left %v", files(t, dir))
	}
	if done, err := s.Collect(t.Context(), 0); err != nil || done.Caches != 2 || !exists(held) {
		t.Errorf("while held: %+v, %v", done, err)
	}
	release()
	release()
	if done, err := s.Collect(t.Context(), 0); err != nil || done.Caches != 1 || done.Left != 0 || exists(held) {
		t.Errorf("once released: %+v, %v", done, err)
	}
}

func TestALargeCacheIsMeasuredOnlyAfterMuchUse(t *testing.T) {
	s := openStore(t, t.TempDir(), 100*unit)
	dir, release := fillCache(t, s, "go", 1, 1)
	release()
	path := filepath.Dir(dir)
	use := func(before time.Duration) cacheRecord {
		cacheRecord{name: "go", files: 1e9, unmeasured: int64(before)}.save(path)
		run(t, s.dir, s.limit, func(s *Store) {
			_, release, err := s.Cache("go")
			must(t, err)
			release()
		})
		return loadCacheRecord(path)
	}
	must(t, s.Trim(t.Context()))
	if r := use(0); r.files != 1e9 || r.unmeasured == 0 {
		t.Errorf("after a short use: %+v", r)
	}
	if r := use(100 * time.Hour); r.files != 3 || r.unmeasured != 0 {
		t.Errorf("after a long use: %+v", r)
	}
}

func TestAForeignFolderLosesNothing(t *testing.T) {
	dir := t.TempDir()
	theirs := []string{"notes.txt", "tmp/tq-draft", "blobs/ab/photo.png", "caches/browser/x"}
	for _, name := range theirs {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o666))
	}
	s := openStore(t, dir, unit)
	steps(t, "ab")(s)
	_, collectErr := s.Collect(t.Context(), 0)
	for _, err := range []error{s.Trim(t.Context()), collectErr} {
		if err == nil || !strings.Contains(err.Error(), `"notes.txt"`) {
			t.Errorf("got %v", err)
		}
	}
	wantSteps(t, s, "ab")
	if exists(s.path(tagFile)) || !exists(s.path(theirs[1])) {
		t.Error("the folder was tagged as a cache, or swept")
	}
	must(t, os.Remove(s.path(theirs[0])))
	if done, err := s.Collect(t.Context(), 0); err != nil || done.Blobs != 2 || !exists(s.path(theirs[2])) || !exists(s.path(theirs[3])) {
		t.Errorf("%+v, %v; left %v", done, err, files(t, dir))
	}
}

func TestOnlyDeadWritersFilesAreSwept(t *testing.T) {
	s := run(t, t.TempDir(), 100*unit, steps(t, "a"))
	live, err := s.createTemp()
	must(t, err)
	defer live.Close()
	dead, err := s.createTemp()
	must(t, err)
	fsutil.Unlock(dead)
	run(t, s.dir, s.limit, steps(t, "b"))
	if !exists(live.Name()) || exists(dead.Name()) {
		t.Errorf("left %v", files(t, s.path(tempDir)))
	}
}
