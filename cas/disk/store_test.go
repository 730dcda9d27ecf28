package disk

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/storetest"
)

const instance = "acme/trusted"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t testing.TB, dir string, limit int64) *Store {
	t.Helper()
	s, err := Open(dir, limit)
	must(t, err)
	return s
}

// content is the same for the same seed and size.
func content(seed, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(data)
	return data
}

func put(t testing.TB, s *Store, data []byte) cas.Digest {
	t.Helper()
	must(t, s.Put(t.Context(), cas.Sum(data), cas.Bytes(data)))
	return cas.Sum(data)
}

func keyOf(name string) cas.Key { return cas.Key(cas.Sum([]byte(name))) }

func putResult(t testing.TB, s *Store, name string, outputs ...cas.Digest) cas.Key {
	t.Helper()
	result := &repb.ActionResult{ExecutionMetadata: &repb.ExecutedActionMetadata{Worker: name}}
	for _, digest := range outputs {
		result.OutputFiles = append(result.OutputFiles, &repb.OutputFile{Path: digest.Hex(), Digest: digest.Proto()})
	}
	must(t, s.PutResult(t.Context(), instance, keyOf(name), result))
	return keyOf(name)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func files(t testing.TB, dir string) (paths []string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func setAge(t testing.TB, path string, age time.Duration) {
	t.Helper()
	must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
}

var injuries = map[string]func([]byte) []byte{
	"emptied":   func([]byte) []byte { return nil },
	"cut short": func(data []byte) []byte { return data[:len(data)/2] },
	"extended":  func(data []byte) []byte { return append(data, 'x') },
	"first bit": func(data []byte) []byte { return flip(data, 0) },
	"last bit":  func(data []byte) []byte { return flip(data, len(data)-1) },
}

func flip(data []byte, at int) []byte {
	if len(data) > 0 {
		data[at] ^= 2
	}
	return data
}

func injure(t testing.TB, path string, how func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, how(data), 0o666))
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) cas.Store { return openStore(t, t.TempDir(), 1<<30) })
}

func BenchmarkStore(b *testing.B) {
	storetest.Benchmark(b, func(b *testing.B) cas.Store { return openStore(b, b.TempDir(), 10<<30) })
}

func TestReadingCreatesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "store")
	s := openStore(t, dir, 1<<20)
	if _, err := s.GetResult(t.Context(), instance, keyOf("a")); !errors.Is(err, cas.ErrNotFound) {
		t.Errorf("GetResult: %v", err)
	}
	if s.Identity() != "" || s.ResultStamp(instance, keyOf("a")) != 0 {
		t.Error("an absent store has an identity or a stamp")
	}
	must(t, s.Trim(t.Context()))
	_, err := s.Collect(t.Context(), 0)
	must(t, err)
	_, err = s.Stats(t.Context())
	must(t, err)
	_, err = s.Verify(t.Context(), true)
	must(t, err)
	if exists(dir) {
		t.Error("the folder was created")
	}
}

func TestNewerFormatIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	early := openStore(t, dir, 1<<20)
	must(t, os.WriteFile(filepath.Join(dir, versionFile), checksumLine("2"), 0o666))
	if _, err := Open(dir, 0); err == nil || !strings.Contains(err.Error(), "format 2") || !strings.Contains(err.Error(), "upgrade tq") {
		t.Errorf("Open: %v", err)
	}
	if err := early.PutResult(t.Context(), instance, keyOf("a"), &repb.ActionResult{}); err == nil || len(files(t, dir)) != 1 {
		t.Errorf("a store opened earlier wrote %v: %v", files(t, dir), err)
	}
}

func TestAnyFileMayBeDamaged(t *testing.T) {
	small, large := content(1, 100), content(2, 3*smallBlob)
	fill := func(s *Store) cas.Key {
		dir, release, err := s.Cache("go")
		must(t, err)
		must(t, os.WriteFile(dir+"/object", small, 0o666))
		release()
		key := putResult(t, s, "step", put(t, s, small), put(t, s, large))
		s.ResultStamp(instance, key)
		must(t, s.Trim(t.Context()))
		return key
	}
	for name, how := range injuries {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			key := fill(openStore(t, dir, 1<<20))
			paths := files(t, dir)
			for _, path := range paths {
				injure(t, path, how)
			}
			s := openStore(t, dir, 1<<20)
			report, err := s.Verify(t.Context(), false)
			if err != nil || len(report.Damaged) != 3 || len(files(t, dir)) != len(paths) {
				t.Fatalf("Verify: %+v, %v", report, err)
			}
			if _, err := s.GetResult(t.Context(), instance, key); !errors.Is(err, cas.ErrDamaged) {
				t.Errorf("GetResult: %v", err)
			}
			if _, err := cas.ReadAll(t.Context(), s, cas.Sum(large)); !errors.Is(err, cas.ErrDamaged) {
				t.Errorf("ReadAll: %v", err)
			}
			if missing, _ := s.Missing(t.Context(), []cas.Digest{cas.Sum(large)}); len(missing) != 1 || s.ResultStamp(instance, key) != 0 {
				t.Error("the damage that was noticed is still there")
			}
			fill(s) // over the small blob, whose damage nobody noticed
			if report, err := s.Verify(t.Context(), false); err != nil || len(report.Damaged) != 0 || report.Blobs != 2 || report.Results != 1 {
				t.Errorf("after writing again: %+v, %v", report, err)
			}
			tag, _ := os.ReadFile(s.path(tagFile))
			if whole, _ := s.checkVersion(); !whole || string(tag) != cacheDirTag {
				t.Error("the version or the tag did not heal")
			}
		})
	}
}

func TestRepair(t *testing.T) {
	s := openStore(t, t.TempDir(), 0)
	good, bad := put(t, s, content(1, 10)), put(t, s, content(2, 10))
	injure(t, s.blobPath(bad), injuries["last bit"])
	// A whole result under another's name must not answer for it.
	moved := s.resultPath(resultName(instance, putResult(t, s, "a")))
	must(t, os.Rename(s.resultPath(resultName(instance, putResult(t, s, "b"))), moved))
	report, err := s.Verify(t.Context(), true)
	if err != nil || len(report.Damaged) != 2 || !report.Damaged[0].Removed {
		t.Fatalf("%+v, %v", report, err)
	}
	if exists(s.blobPath(bad)) || exists(moved) || !exists(s.blobPath(good)) {
		t.Errorf("left %v", files(t, s.dir))
	}
}

func TestFilesAreCopiedBothWays(t *testing.T) {
	s := openStore(t, t.TempDir(), 0)
	for _, size := range []int{0, 1, smallBlob, smallBlob + 1, 3*copyBuffer + 7} {
		data, path := content(size, size), filepath.Join(t.TempDir(), "file")
		must(t, os.WriteFile(path, data, 0o666))
		digest, err := s.PutFile(t.Context(), path)
		if err != nil || digest != cas.Sum(data) {
			t.Fatalf("PutFile of %d bytes: %v, %v", size, digest, err)
		}
		copyOut := func() error {
			dst, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
			must(t, err)
			defer dst.Close()
			return s.CopyTo(t.Context(), digest, dst)
		}
		for range 2 {
			injure(t, path, injuries["first bit"]) // would reach the store through a hard link
			must(t, copyOut())
			if got, _ := os.ReadFile(path); !bytes.Equal(got, data) {
				t.Errorf("%d bytes came back different", size)
			}
		}
		if size == 0 {
			continue
		}
		injure(t, s.blobPath(digest), injuries["last bit"])
		if first, second := copyOut(), copyOut(); !errors.Is(first, cas.ErrDamaged) || !errors.Is(second, cas.ErrNotFound) {
			t.Errorf("CopyTo of a damaged blob: %v, then %v", first, second)
		}
	}
	fifo := filepath.Join(t.TempDir(), "fifo")
	must(t, unix.Mkfifo(fifo, 0o666))
	if _, err := s.PutFile(t.Context(), fifo); err == nil {
		t.Error("a FIFO was stored")
	}
}

func TestResultStamp(t *testing.T) {
	s := openStore(t, t.TempDir(), 0)
	key, seen := keyOf("step"), map[uint64]bool{0: true}
	path := s.resultPath(resultName(instance, key))
	moved := func(by string) {
		t.Helper()
		stamp := s.ResultStamp(instance, key)
		if seen[stamp] || stamp != s.ResultStamp(instance, key) {
			t.Fatalf("after %s, the stamp is old or unsteady", by)
		}
		seen[stamp] = true
	}
	for range 100 { // quicker than the clock's tick, and with inodes reused
		putResult(t, s, "step")
		moved("a put")
	}
	_, err := s.GetResult(t.Context(), instance, key)
	if err != nil || !seen[s.ResultStamp(instance, key)] {
		t.Errorf("a read moved the stamp: %v", err)
	}
	injure(t, path, injuries["last bit"])
	moved("damage")
	for _, age := range []time.Duration{2 * time.Hour, -48 * time.Hour} {
		setAge(t, path, age)
		moved("a refresh")
		if info, _ := os.Stat(path); time.Since(info.ModTime()).Abs() > 30*time.Minute {
			t.Errorf("an age of %v was not refreshed", age)
		}
	}
	must(t, s.RemoveResult(instance, key))
	if s.ResultStamp(instance, key) != 0 || !errors.Is(s.RemoveResult(instance, key), cas.ErrNotFound) {
		t.Error("a removed result is still there")
	}
}

func TestTarKeepsAllButTheIdentity(t *testing.T) {
	if _, err := exec.LookPath("tar"); err != nil {
		t.Skip("tar is not installed")
	}
	s, archive, elsewhere := openStore(t, t.TempDir(), 0), filepath.Join(t.TempDir(), "store.tar"), t.TempDir()
	key := putResult(t, s, "step", put(t, s, content(1, 10)))
	identity := s.Identity()
	must(t, exec.Command("tar", "-C", s.dir, "-cf", archive, ".").Run())
	must(t, exec.Command("tar", "-C", elsewhere, "-xf", archive).Run())
	again, copied := openStore(t, s.dir, 0), openStore(t, elsewhere, 0)
	putResult(t, again, "another")
	if identity == "" || again.Identity() != identity || copied.Identity() == identity || copied.Identity() == "" {
		t.Errorf("identities: %q, then %q, and %q for the copy", identity, again.Identity(), copied.Identity())
	}
	_, err := copied.GetResult(t.Context(), instance, key)
	must(t, err)
}

func TestDeletedMidRun(t *testing.T) {
	s := openStore(t, filepath.Join(t.TempDir(), "store"), 1<<20)
	put(t, s, content(1, 10))
	data, opened := content(2, 2*smallBlob), 0
	must(t, s.Put(t.Context(), cas.Sum(data), func() (io.ReadCloser, error) {
		if opened++; opened == 1 {
			must(t, os.RemoveAll(s.dir))
		}
		return cas.Bytes(data)()
	}))
	if _, err := cas.ReadAll(t.Context(), s, cas.Sum(data)); err != nil || !exists(s.path(versionFile)) {
		t.Errorf("the store did not come back: %v", err)
	}
	must(t, os.RemoveAll(s.dir))
	must(t, s.Trim(t.Context()))
	_, release, err := s.Cache("go")
	must(t, err)
	release()
}

func TestListing(t *testing.T) {
	s := openStore(t, t.TempDir(), 1<<20)
	blob := put(t, s, content(1, blockSize+1))
	key := putResult(t, s, "step", blob)
	_, release, err := s.Cache("../any \"name\"\n")
	must(t, err)
	release()
	var found int
	for entry, err := range s.Results(t.Context()) {
		if found++; err != nil || entry.Instance != instance || entry.Key != key || len(entry.Result.GetOutputFiles()) != 1 {
			t.Errorf("%+v, %v", entry, err)
		}
	}
	for entry, err := range s.Blobs(t.Context()) {
		if found++; err != nil || entry.Digest != blob {
			t.Errorf("%+v, %v", entry, err)
		}
	}
	stats, err := s.Stats(t.Context())
	if err != nil || found != 2 || stats.Blobs != 1 || stats.BlobBytes != 2*blockSize || stats.Results != 1 ||
		len(stats.Caches) != 1 || stats.Caches[0].Name != "../any \"name\"\n" {
		t.Errorf("found %d; %+v, %v", found, stats, err)
	}
	if first, second := s.RemoveBlob(blob), s.RemoveBlob(blob); first != nil || !errors.Is(second, cas.ErrNotFound) {
		t.Errorf("RemoveBlob: %v, then %v", first, second)
	}
}

// The store in testdata was written by format 1, and must never be written again.
func TestFormat1StillOpens(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/format1")))
	s := openStore(t, dir, 1<<20)
	if whole, err := s.checkVersion(); !whole {
		t.Errorf("the version is not read: %v", err)
	}
	result, err := s.GetResult(t.Context(), instance, keyOf("step"))
	must(t, err)
	digest, err := cas.FromProto(result.GetOutputFiles()[0].GetDigest())
	must(t, err)
	if data, err := cas.ReadAll(t.Context(), s, digest); string(data) != "hello\n" {
		t.Errorf("%q, %v", data, err)
	}
}

func FuzzDecodeResult(f *testing.F) {
	whole, err := encodeResult(instance, keyOf("a"), &repb.ActionResult{ExitCode: 1})
	must(f, err)
	f.Add(whole[32:])
	f.Fuzz(func(t *testing.T, body []byte) {
		sum := cas.Sum(body).Hash
		entry, ok := decodeResult(append(sum[:], body...))
		if !ok {
			return
		}
		data, err := encodeResult(entry.Instance, entry.Key, entry.Result)
		must(t, err)
		again, ok := decodeResult(data)
		if !ok || again.Instance != entry.Instance || again.Key != entry.Key || !proto.Equal(again.Result, entry.Result) {
			t.Errorf("%+v became %+v", entry, again)
		}
	})
}

func FuzzUnseal(f *testing.F) {
	f.Add(checksumLine("1 2"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, ok := parseChecksumLine(data); ok && !bytes.HasPrefix(append(data, '\n'), checksumLine(text)) {
			t.Errorf("%q was read from %q", text, data)
		}
	})
}
