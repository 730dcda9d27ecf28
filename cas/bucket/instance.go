package bucket

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/objects"
)

const (
	// renewAfter is the age from which a pack that a new result uses is renewed.
	renewAfter = 24 * time.Hour
	// keepResults is twice the default TTL. Every reader fetches the whole index, so it holds no more.
	keepResults = 14 * 24 * time.Hour
	// maxListings is how often a reader starts over because a writer has replaced an index.
	maxListings = 10
)

// An instance is what this process knows of one instance name, and what it has yet to write there.
type instance struct {
	bucket         *Bucket
	indexes, packs string // folders

	// load reads the indexes, and check lists the packs. Each runs once, for all callers.
	load, check func() error
	flushing    sync.Mutex
	uploading   sync.RWMutex // held for reading while a pack is on its way

	mu      sync.Mutex
	index   *index
	merged  map[string]bool           // the stored indexes that index takes in
	listed  map[string]objects.Object // the packs that check found
	gone    map[string]bool           // the packs that are absent or damaged
	used    map[*pack]bool            // by what is about to be written
	pending pending
	changed bool
	timer   *time.Timer
}

func newInstance(b *Bucket, name string) *instance {
	in := &instance{
		bucket: b, indexes: path.Join(name, "index"), packs: path.Join(name, "packs"),
		index: newIndex(), merged: map[string]bool{}, gone: map[string]bool{}, used: map[*pack]bool{},
		pending: pending{data: map[cas.Digest][]byte{}},
	}
	in.load = sync.OnceValue(func() error { return in.readIndexes(b.objects.Link.Lifetime) })
	in.check = sync.OnceValue(func() error { return in.listPacks(b.objects.Link.Lifetime) })
	return in
}

// await runs a request that other callers share, and so cannot be ended by ctx.
func (in *instance) await(ctx context.Context, shared func() error) error {
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = shared()
	}()
	if stopped := in.bucket.objects.Link.Await(ctx, done); stopped != nil {
		return stopped
	}
	return err
}

// readIndexes takes in the stored indexes that it has not seen. It takes all or none, since any may hold a withdrawal.
func (in *instance) readIndexes(ctx context.Context) (err error) {
	for range maxListings {
		if err = in.readListed(ctx); !errors.Is(err, cas.ErrNotFound) {
			return err
		}
	}
	return fmt.Errorf("the objects in %s keep changing", in.indexes)
}

func (in *instance) readListed(ctx context.Context) error {
	listed, err := in.bucket.objects.List(ctx, in.indexes)
	if err != nil {
		return err
	}
	found, damaged := make([]*index, len(listed)), make([]bool, len(listed))
	var group errgroup.Group
	group.SetLimit(8)
	for i, object := range listed {
		in.mu.Lock()
		seen := in.merged[object.Name]
		in.mu.Unlock()
		if seen {
			continue
		}
		group.Go(func() error {
			name := in.indexes + "/" + object.Name
			data, err := in.bucket.objects.Read(ctx, name, maxIndexBytes)
			if err == nil {
				found[i], err = decodeIndex(data)
			}
			if damaged[i] = errors.Is(err, cas.ErrDamaged); err != nil && !damaged[i] {
				return fmt.Errorf("%s: %w", name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	for i, other := range found {
		if other != nil && slices.Contains(damaged, true) {
			maps.DeleteFunc(other.results, func(_ cas.Key, e entry) bool { return !e.failed })
		}
		if other != nil {
			in.index.add(other, in.bucket.merge)
		}
		in.merged[listed[i].Name] = true
	}
	return nil
}

// listPacks finds out which packs still exist. It follows load, since an index is written after its packs.
func (in *instance) listPacks(ctx context.Context) error {
	if err := in.load(); err != nil {
		return err
	}
	in.mu.Lock()
	known := slices.Collect(maps.Values(in.index.packs))
	in.mu.Unlock()
	if len(known) == 0 {
		return nil
	}
	listed, err := in.bucket.objects.List(ctx, in.packs)
	if err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.listed = map[string]objects.Object{}
	for _, object := range listed {
		in.listed[object.Name] = object
	}
	for _, p := range known {
		if object, ok := in.listed[p.name]; !ok || object.Size != p.size || time.Since(object.Modified) > keepResults+renewAfter {
			in.gone[p.name] = true
		}
	}
	in.forgetOld()
	return nil
}

// forgetOld keeps the index from growing for ever.
func (in *instance) forgetOld() {
	in.index.forget(time.Now().Add(-keepResults), func(p *pack) bool { return in.gone[p.name] })
}

func (in *instance) result(ctx context.Context, key cas.Key) (*repb.ActionResult, error) {
	if err := in.await(ctx, in.load); err != nil {
		return nil, err
	}
	in.mu.Lock()
	e, ok := in.index.results[key]
	in.mu.Unlock()
	if !ok {
		return nil, fmt.Errorf("result %s: %w", key, cas.ErrNotFound)
	}
	result := &repb.ActionResult{}
	if err := proto.Unmarshal(e.data, result); err != nil {
		return nil, fmt.Errorf("result %s is %w: %w", key, cas.ErrDamaged, err)
	}
	return result, nil
}

func (in *instance) missing(ctx context.Context, digests []cas.Digest) (missing []cas.Digest, _ error) {
	if err := in.await(ctx, in.check); err != nil {
		return nil, err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, digest := range digests {
		if !in.holds(digest) {
			missing = append(missing, digest)
		}
	}
	return missing, nil
}

// holds needs the lock. It takes the question as a sign that the blob is in use.
func (in *instance) holds(digest cas.Digest) bool {
	if at, ok := in.index.blobs[digest]; ok && !in.gone[at.pack.name] {
		in.used[at.pack] = true
		return true
	}
	return digest.IsEmpty() || in.pending.data[digest] != nil
}
