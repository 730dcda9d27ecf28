package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"golang.org/x/sync/errgroup"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/link"
	"github.com/tq/tq/cas/internal/storetest"
)

const trusted = "trusted"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// joinFiles is a Merge that keeps the output files of both.
func joinFiles(newer, older *repb.ActionResult) *repb.ActionResult {
	newer.OutputFiles = append(newer.OutputFiles, older.OutputFiles...)
	return newer
}

func open(t testing.TB, address string) *Bucket {
	u, err := url.Parse(address)
	must(t, err)
	b, err := Open(u, link.Options{Address: address, Getenv: os.Getenv, StallTimeout: time.Minute}, trusted, joinFiles)
	must(t, err)
	t.Cleanup(func() { b.Close() })
	return b
}

// A relay flushes each write, and reads through a new client, so that nothing comes from memory.
type relay struct {
	t       *testing.T
	address string
	writer  *Bucket
}

func (r relay) reader() cas.Store { return open(r.t, r.address).In(storetest.Instance) }

func (r relay) Missing(ctx context.Context, digests []cas.Digest) ([]cas.Digest, error) {
	return r.reader().Missing(ctx, digests)
}

func (r relay) Get(ctx context.Context, digest cas.Digest) (io.ReadCloser, error) {
	return r.reader().Get(ctx, digest)
}

func (r relay) GetResult(ctx context.Context, instance string, key cas.Key) (*repb.ActionResult, error) {
	return r.reader().GetResult(ctx, instance, key)
}

func (r relay) Put(ctx context.Context, digest cas.Digest, source cas.Source) error {
	return errors.Join(r.writer.In(storetest.Instance).Put(ctx, digest, source), r.writer.Flush(ctx))
}

func (r relay) PutResult(ctx context.Context, instance string, key cas.Key, result *repb.ActionResult) error {
	return errors.Join(r.writer.In(instance).PutResult(ctx, instance, key, result), r.writer.Flush(ctx))
}

func conform(t *testing.T, newAddress func(*testing.T) string) {
	t.Run("one client", func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) cas.Store { return open(t, newAddress(t)).In(storetest.Instance) })
	})
	t.Run("many clients", func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) cas.Store {
			address := newAddress(t)
			return relay{t, address, open(t, address)}
		})
	})
}

func TestConformance(t *testing.T) {
	conform(t, func(t *testing.T) string { return "file://" + t.TempDir() })
}

func keyOf(name string) cas.Key { return cas.Key(cas.Sum([]byte(name))) }

func write(t testing.TB, b *Bucket, name string, exitCode int32, path string) {
	t.Helper()
	result := &repb.ActionResult{ExitCode: exitCode, OutputFiles: []*repb.OutputFile{{Path: path}}}
	must(t, b.In(trusted).PutResult(t.Context(), trusted, keyOf(name), result))
}

func read(t testing.TB, address, name string) (paths []string) {
	t.Helper()
	result, err := open(t, address).In(trusted).GetResult(t.Context(), trusted, keyOf(name))
	must(t, err)
	for _, file := range result.GetOutputFiles() {
		paths = append(paths, file.GetPath())
	}
	return paths
}

func count(dir, pattern string) int {
	names, _ := filepath.Glob(filepath.Join(dir, pattern))
	return len(names)
}

func TestWritersAtOnceLoseNothing(t *testing.T) {
	dir := t.TempDir()
	var writers []*Bucket
	for i := range 8 {
		writers = append(writers, open(t, "file://"+dir))
		write(t, writers[i], strconv.Itoa(i), 0, "own")
		write(t, writers[i], "shared", 0, strconv.Itoa(i))
	}
	var group errgroup.Group
	for _, b := range writers {
		group.Go(func() error { return b.Flush(t.Context()) })
	}
	must(t, group.Wait())
	for i := range writers {
		if name := strconv.Itoa(i); len(read(t, "file://"+dir, name)) == 0 || !slices.Contains(read(t, "file://"+dir, "shared"), name) {
			t.Errorf("what writer %d wrote is lost", i)
		}
	}
	putBlobs(t, "file://"+dir, trusted, "later")
	if n := count(dir, "trusted/index/*"); n != 1 {
		t.Errorf("the next writer left %d indexes", n)
	}
}

func TestAPassReplacesOnlyAFailureThatItsWriterSaw(t *testing.T) {
	address := "file://" + t.TempDir()
	unaware := open(t, address)
	write(t, unaware, "other", 0, "")
	write(t, open(t, address), "key", 1, "failure") // needs no flush
	write(t, unaware, "key", 0, "pass")
	must(t, unaware.Flush(t.Context()))
	if got := read(t, address, "key"); !slices.Equal(got, []string{"failure"}) {
		t.Errorf("after a pass that was written at the same time: %v", got)
	}
	later := open(t, address)
	write(t, later, "key", 0, "later pass")
	must(t, later.Flush(t.Context()))
	if got := read(t, address, "key"); !slices.Equal(got, []string{"later pass"}) {
		t.Errorf("after a later pass: %v", got)
	}
}

// putBlobs puts blobs as a run does, with a result that names the first.
func putBlobs(t testing.TB, address, instance string, texts ...string) {
	t.Helper()
	b := open(t, address)
	for _, text := range texts {
		missing, err := b.In(instance).Missing(t.Context(), []cas.Digest{cas.Sum([]byte(text))})
		must(t, err)
		for _, digest := range missing {
			must(t, b.In(instance).Put(t.Context(), digest, cas.Bytes([]byte(text))))
		}
	}
	must(t, b.In(instance).PutResult(t.Context(), instance, keyOf(texts[0]), &repb.ActionResult{StdoutDigest: cas.Sum([]byte(texts[0])).Proto()}))
	must(t, b.Flush(t.Context()))
}

func TestSmallBlobsShareObjectsUnderTheirInstance(t *testing.T) {
	dir := t.TempDir()
	var texts []string
	for i := range 3000 {
		texts = append(texts, fmt.Sprint("blob ", i))
	}
	putBlobs(t, "file://"+dir, trusted, texts...)
	putBlobs(t, "file://"+dir, "pr-1", "its own", "blob 7")
	if inTrusted, inPR, all := count(dir, "trusted/*/*"), count(dir, "pr-1/*/*"), count(dir, "*/*/*"); inTrusted > 3 || inPR != 2 || all != inTrusted+inPR {
		t.Errorf("%d objects in trusted, %d in pr-1 and %d in all", inTrusted, inPR, all)
	}
	b := open(t, "file://"+dir)
	_, err := cas.ReadAll(t.Context(), b.In("pr-1"), cas.Sum([]byte("blob 7")))
	must(t, err)
	if _, err := b.In(trusted).Get(t.Context(), cas.Sum([]byte("its own"))); !errors.Is(err, cas.ErrNotFound) {
		t.Errorf("a pull request's blob in trusted: %v", err)
	}
}

func TestOnlyPacksInUseAreRenewed(t *testing.T) {
	dir := t.TempDir()
	putBlobs(t, "file://"+dir, trusted, "in use")
	inUse, _ := filepath.Glob(dir + "/trusted/packs/*")
	putBlobs(t, "file://"+dir, trusted, "unused")
	packs, _ := filepath.Glob(dir + "/trusted/packs/*")
	for _, path := range packs {
		must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-2*renewAfter)))
	}
	putBlobs(t, "file://"+dir, trusted, "in use")
	for _, path := range packs {
		info, err := os.Stat(path)
		must(t, err)
		if young := time.Since(info.ModTime()) < renewAfter; young != slices.Contains(inUse, path) {
			t.Errorf("%s: renewed = %v", path, young)
		}
	}
	if n := count(dir, "trusted/packs/*"); n != 2 {
		t.Errorf("%d packs, want 2", n)
	}
}

func TestADamagedIndexMayHaveHeldAWithdrawal(t *testing.T) {
	dir := t.TempDir()
	putBlobs(t, "file://"+dir, trusted, "pass")
	must(t, os.WriteFile(dir+"/trusted/index/OTHER", []byte("cut short"), 0o666))
	if _, err := open(t, "file://"+dir).In(trusted).GetResult(t.Context(), trusted, keyOf("pass")); !errors.Is(err, cas.ErrNotFound) {
		t.Errorf("got %v, want a miss", err)
	}
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	must(t, os.MkdirAll(dir+"/trusted/index", 0o777))
	must(t, os.WriteFile(dir+"/trusted/index/NEWER", encoder().EncodeAll([]byte(headerStart+"2\n"), nil), 0o666))
	b := open(t, "file://"+dir)
	err := errors.Join(b.In(trusted).PutResult(t.Context(), trusted, keyOf("key"), &repb.ActionResult{}), b.Flush(t.Context()))
	if !errors.Is(err, errNewerFormat) || count(dir, "trusted/index/NEWER") != 1 {
		t.Errorf("got %v, and %d such indexes", err, count(dir, "trusted/index/NEWER"))
	}
}

func FuzzIndex(f *testing.F) {
	x := newIndex()
	x.addPack(&pack{name: "A", size: 3, blobs: []cas.Digest{cas.Sum([]byte("abc"))}})
	x.replace(keyOf("key"), []byte("result"), true, time.Unix(1, 0))
	stored, err := x.encode()
	must(f, err)
	plain, err := decoder().DecodeAll(stored, nil)
	must(f, err)
	f.Add(plain)
	f.Fuzz(func(t *testing.T, data []byte) {
		x, err := parseIndex(data)
		if err != nil {
			return
		}
		for digest, at := range x.blobs {
			if !filepath.IsLocal(at.pack.name) || !at.pack.alone() && at.offset+digest.Size > maxPackBytes {
				t.Errorf("blob %s is at %d in %q", digest, at.offset, at.pack.name)
			}
		}
	})
}
