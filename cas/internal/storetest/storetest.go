// Package storetest is the conformance suite for a cas.Store.
//
// Every test makes up blobs and keys of its own, so the suite can be aimed at a
// server that is in use, and run there again.
package storetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"testing/iotest"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tq/tq/cas"
)

// The instance names under which the suite writes results.
const (
	Instance      = "storetest/pr-1"
	OtherInstance = "storetest/branch-a%2Fb"
)

// large is past the 4 MiB to which gRPC limits a message by default.
const large = 5<<20 + 1

// Run checks what the cas interfaces promise, on a store from open for each test.
func Run(t *testing.T, open func(t *testing.T) cas.Store) {
	for _, test := range []struct {
		name string
		run  func(*testing.T, cas.Store)
	}{
		{"BlobsComeBack", blobsComeBack},
		{"EmptyBlobExists", emptyBlobExists},
		{"AbsentBlob", absentBlob},
		{"MissingAmongMany", missingAmongMany},
		{"WrongBytesAreRefused", wrongBytesAreRefused},
		{"SourceErrorIsReturned", sourceErrorIsReturned},
		{"CloseBeforeTheEnd", closeBeforeTheEnd},
		{"ConcurrentUse", concurrentUse},
		{"ResultsComeBack", resultsComeBack},
		{"ResultsAreReplaced", resultsAreReplaced},
		{"InstancesAreApart", instancesAreApart},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, open(t)) })
	}
}

// newBlob returns random bytes. Half of them are zeros, so that compression has an effect.
func newBlob(size int) ([]byte, cas.Digest) {
	data := make([]byte, size)
	rand.Read(data[:min(size, size/2+16)])
	return data, cas.Sum(data)
}

func put(t testing.TB, store cas.Store, data []byte) cas.Digest {
	t.Helper()
	digest := cas.Sum(data)
	if err := store.Put(t.Context(), digest, cas.Bytes(data)); err != nil {
		t.Fatalf("Put of %d bytes: %v", len(data), err)
	}
	return digest
}

func holds(ctx context.Context, store cas.Store, want []byte) error {
	got, err := cas.ReadAll(ctx, store, cas.Sum(want))
	if err != nil {
		return fmt.Errorf("reading %d bytes: %w", len(want), err)
	}
	if !bytes.Equal(got, want) {
		return fmt.Errorf("read %d bytes that differ from the %d stored", len(got), len(want))
	}
	return nil
}

func wantMissing(t *testing.T, store cas.Store, asked []cas.Digest, want ...cas.Digest) {
	t.Helper()
	got, err := store.Missing(t.Context(), asked)
	if err != nil {
		t.Fatalf("Missing: %v", err)
	}
	byHash := func(a, b cas.Digest) int { return bytes.Compare(a.Hash[:], b.Hash[:]) }
	got, want = slices.SortedFunc(slices.Values(got), byHash), slices.SortedFunc(slices.Values(want), byHash)
	if !slices.Equal(slices.Compact(got), want) {
		t.Errorf("Missing of %d digests gave %d, want %d: %.300s", len(asked), len(got), len(want), fmt.Sprint(got))
	}
}

func blobsComeBack(t *testing.T, store cas.Store) {
	for _, size := range []int{1, 100, 64 << 10, 1<<20 - 1, 1 << 20, large} {
		data, digest := newBlob(size)
		put(t, store, data)
		put(t, store, data)
		wantMissing(t, store, []cas.Digest{digest})
		if err := holds(t.Context(), store, data); err != nil {
			t.Error(err)
		}
	}
}

func emptyBlobExists(t *testing.T, store cas.Store) {
	wantMissing(t, store, []cas.Digest{cas.Sum(nil)})
	if err := holds(t.Context(), store, nil); err != nil {
		t.Error(err)
	}
	put(t, store, nil)
}

func absentBlob(t *testing.T, store cas.Store) {
	for _, size := range []int{100, large} {
		_, digest := newBlob(size)
		wantMissing(t, store, []cas.Digest{digest}, digest)
		if _, err := store.Get(t.Context(), digest); !errors.Is(err, cas.ErrNotFound) {
			t.Errorf("Get of %d absent bytes: got %v, want ErrNotFound", size, err)
		}
	}
}

func missingAmongMany(t *testing.T, store cas.Store) {
	wantMissing(t, store, nil)
	var asked, absent []cas.Digest
	for i := range 2000 {
		data, digest := newBlob(32)
		if i%200 == 7 {
			put(t, store, data)
		} else {
			absent = append(absent, digest)
		}
		asked = append(asked, digest)
	}
	wantMissing(t, store, append(asked, asked[:10]...), absent...)
}

func wrongBytesAreRefused(t *testing.T, store cas.Store) {
	for _, size := range []int{100, large} {
		data, digest := newBlob(size)
		flipped := slices.Clone(data)
		flipped[size-1] ^= 1
		for name, wrong := range map[string][]byte{"flipped": flipped, "short": data[:size-1], "long": append(data[:size:size], 0), "no": nil} {
			if err := store.Put(t.Context(), digest, cas.Bytes(wrong)); !errors.Is(err, cas.ErrDamaged) {
				t.Errorf("Put of %s bytes for %d: got %v, want ErrDamaged", name, size, err)
			}
		}
		wantMissing(t, store, []cas.Digest{digest}, digest)
	}
}

func sourceErrorIsReturned(t *testing.T, store cas.Store) {
	broken := errors.New("the source broke")
	for _, size := range []int{100, large} {
		data, digest := newBlob(size)
		for _, source := range []cas.Source{
			func() (io.ReadCloser, error) { return nil, broken },
			func() (io.ReadCloser, error) {
				return io.NopCloser(io.MultiReader(bytes.NewReader(data[:size/2]), iotest.ErrReader(broken))), nil
			},
		} {
			if err := store.Put(t.Context(), digest, source); !errors.Is(err, broken) {
				t.Errorf("Put of %d bytes: got %v, want the source's error", size, err)
			}
		}
		wantMissing(t, store, []cas.Digest{digest}, digest)
	}
}

func closeBeforeTheEnd(t *testing.T, store cas.Store) {
	data, _ := newBlob(large)
	blob, err := store.Get(t.Context(), put(t, store, data))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadFull(blob, make([]byte, 10)); err != nil {
		t.Error(err)
	}
	if err := blob.Close(); err != nil {
		t.Error(err)
	}
	if err := holds(t.Context(), store, data); err != nil {
		t.Error(err)
	}
}

func concurrentUse(t *testing.T, store cas.Store) {
	shared, _ := newBlob(1000)
	var group errgroup.Group
	for i := range 100 {
		group.Go(func() error {
			own, _ := newBlob(32 + i*300)
			for _, data := range [][]byte{shared, own} {
				if err := store.Put(t.Context(), cas.Sum(data), cas.Bytes(data)); err != nil {
					return err
				}
				if err := holds(t.Context(), store, data); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		t.Error(err)
	}
}

func putMessage(t testing.TB, store cas.Store, message proto.Message) cas.Digest {
	t.Helper()
	data, err := proto.Marshal(message)
	if err != nil {
		t.Fatal(err)
	}
	return put(t, store, data)
}

// newKey stores a new Action and its Command, which a server may ask for.
func newKey(t testing.TB, store cas.Store) cas.Key {
	command := putMessage(t, store, &repb.Command{Arguments: []string{"echo", rand.Text()}})
	return cas.Key(putMessage(t, store, &repb.Action{CommandDigest: command.Proto(), InputRootDigest: cas.Sum(nil).Proto()}))
}

func newResult(t testing.TB, store cas.Store) *repb.ActionResult {
	file := put(t, store, []byte(rand.Text())).Proto()
	tree := putMessage(t, store, &repb.Tree{Root: &repb.Directory{Files: []*repb.FileNode{{Name: "é", Digest: file}}}})
	return &repb.ActionResult{
		OutputFiles:       []*repb.OutputFile{{Path: "out/app", Digest: file, IsExecutable: true}},
		OutputDirectories: []*repb.OutputDirectory{{Path: "out/docs", TreeDigest: tree.Proto()}},
		OutputSymlinks:    []*repb.OutputSymlink{{Path: "out/link", Target: "a/../app"}},
		StdoutDigest:      put(t, store, []byte(rand.Text())).Proto(),
		// Servers fill in these two where they are left out.
		ExecutionMetadata: &repb.ExecutedActionMetadata{Worker: "storetest", WorkerCompletedTimestamp: timestamppb.Now()},
	}
}

func putResult(t testing.TB, store cas.Store, instance string, key cas.Key, result *repb.ActionResult) {
	t.Helper()
	if err := store.PutResult(t.Context(), instance, key, result); err != nil {
		t.Fatalf("PutResult: %v", err)
	}
}

// wantResult expects ErrNotFound if want is nil.
func wantResult(t *testing.T, store cas.Store, instance string, key cas.Key, want *repb.ActionResult) {
	t.Helper()
	got, err := store.GetResult(t.Context(), instance, key)
	if want == nil && !errors.Is(err, cas.ErrNotFound) {
		t.Errorf("GetResult in %s: got %v, %v, want ErrNotFound", instance, got, err)
	}
	if want != nil && (err != nil || !proto.Equal(got, want)) {
		t.Errorf("GetResult in %s: got %v, %v, want %v", instance, got, err, want)
	}
}

func resultsComeBack(t *testing.T, store cas.Store) {
	key, result := newKey(t, store), newResult(t, store)
	wantResult(t, store, Instance, key, nil)
	putResult(t, store, Instance, key, result)
	wantResult(t, store, Instance, key, result)
}

func resultsAreReplaced(t *testing.T, store cas.Store) {
	key := newKey(t, store)
	for range 3 {
		result := newResult(t, store)
		putResult(t, store, Instance, key, result)
		wantResult(t, store, Instance, key, result)
	}
}

func instancesAreApart(t *testing.T, store cas.Store) {
	key, one, other := newKey(t, store), newResult(t, store), newResult(t, store)
	putResult(t, store, Instance, key, one)
	wantResult(t, store, OtherInstance, key, nil)
	putResult(t, store, OtherInstance, key, other)
	wantResult(t, store, Instance, key, one)
	wantResult(t, store, OtherInstance, key, other)
}
