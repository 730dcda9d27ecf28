package bucket

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/tq/tq/cas"
)

const (
	// maxPackedBytes is the size up to which a blob shares its object.
	maxPackedBytes = 2 << 20
	// fullPackBytes is the size at which a pack is sent.
	fullPackBytes = 4 << 20
	maxPackBytes  = 2 * fullPackBytes
	pendingBytes  = 32 << 20
	// flushEvery bounds what a killed run loses, and how long a job beside it waits for a result.
	flushEvery = time.Minute
)

// pending is the blobs that are in no stored pack yet. Those that results name themselves are packed
// apart from the files in their trees, so that a reader who wants no outputs fetches none.
type pending struct {
	data           map[cas.Digest][]byte
	files, records batch
}

type batch struct {
	blobs []cas.Digest
	size  int64
}

func (b *batch) add(digest cas.Digest) {
	b.blobs, b.size = append(b.blobs, digest), b.size+digest.Size
}

// take empties a batch of at least size bytes, and returns what it held.
func (b *batch) take(size int64) (all batch) {
	if b.size >= size {
		all, *b = *b, batch{}
	}
	return all
}

// setApart moves blobs from files to records, as far as a pack has room.
func (p *pending) setApart(named map[cas.Digest]bool) {
	// A result follows its own blobs, so the last few are enough to search.
	start := max(len(p.files.blobs)-1024, 0)
	last := p.files.blobs[start:]
	p.files.blobs = p.files.blobs[:start]
	for _, digest := range last {
		p.files.size -= digest.Size
		if named[digest] && p.records.size < fullPackBytes {
			p.records.add(digest)
		} else {
			p.files.add(digest)
		}
	}
}

func (in *instance) putAlone(ctx context.Context, digest cas.Digest, source cas.Source) error {
	p := &pack{name: rand.Text(), size: digest.Size, written: time.Now().UnixNano(), blobs: []cas.Digest{digest}}
	if err := in.bucket.objects.Put(ctx, in.packs+"/"+p.name, p.size, source); err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.index.addPack(p)
	in.changed = true
	return nil
}

func (in *instance) putPacked(ctx context.Context, digest cas.Digest, source cas.Source) error {
	release, err := in.bucket.objects.Link.Reserve(ctx, in.bucket.memory, digest.Size)
	if err != nil {
		return err
	}
	data, err := source.ReadAll()
	if err != nil {
		release()
		return err
	}
	return in.sendBatch(func() batch {
		if in.holds(digest) {
			release()
			return batch{}
		}
		in.pending.data[digest], in.changed = data, true
		in.pending.files.add(digest)
		return in.pending.files.take(fullPackBytes)
	})
}

// sendBatch stores as a pack what take returns under the lock. It holds the blobs of many callers, so no one's context ends it.
func (in *instance) sendBatch(take func() batch) error {
	in.uploading.RLock()
	defer in.uploading.RUnlock()
	in.mu.Lock()
	b := take()
	plain := make([]byte, 0, b.size)
	for _, digest := range b.blobs {
		plain = append(plain, in.pending.data[digest]...)
	}
	in.mu.Unlock()
	if len(b.blobs) == 0 {
		return nil
	}
	defer in.bucket.memory.Release(b.size)
	data := encoder().EncodeAll(plain, nil)
	p := &pack{name: rand.Text(), size: int64(len(data)), written: time.Now().UnixNano(), blobs: b.blobs}
	err := in.bucket.objects.Write(in.bucket.objects.Link.Lifetime, in.packs+"/"+p.name, data)
	in.mu.Lock()
	defer in.mu.Unlock()
	if err == nil {
		in.index.addPack(p)
		in.changed = true
	}
	for _, digest := range b.blobs {
		delete(in.pending.data, digest)
	}
	return err
}

// putResult writes a failure at once, and a pass with the next flush.
func (in *instance) putResult(ctx context.Context, key cas.Key, result *repb.ActionResult) error {
	data, err := proto.Marshal(result)
	if err = cmp.Or(err, in.await(ctx, in.check)); err != nil {
		return err
	}
	named, failed := namedBy(result), result.GetExitCode() != 0
	err = in.sendBatch(func() batch {
		in.index.replace(key, data, failed, time.Now())
		in.changed = true
		if in.timer == nil {
			// What fails then is tried again by the last flush, which reports it.
			in.timer = time.AfterFunc(flushEvery, func() { _ = in.flush(in.bucket.objects.Link.Lifetime) })
		}
		in.pending.setApart(named)
		return in.pending.records.take(fullPackBytes)
	})
	if failed {
		return cmp.Or(in.flush(ctx), err)
	}
	return err
}

func namedBy(result *repb.ActionResult) map[cas.Digest]bool {
	named := map[cas.Digest]bool{}
	add := func(p *repb.Digest) {
		if digest, err := cas.FromProto(p); err == nil {
			named[digest] = true
		}
	}
	add(result.GetStdoutDigest())
	add(result.GetStderrDigest())
	for _, file := range result.GetOutputFiles() {
		add(file.GetDigest())
	}
	for _, dir := range result.GetOutputDirectories() {
		add(dir.GetTreeDigest())
	}
	return named
}

func (in *instance) flush(ctx context.Context) error {
	in.flushing.Lock()
	defer in.flushing.Unlock()
	in.mu.Lock()
	changed := in.changed
	if in.timer != nil {
		in.timer.Stop()
		in.timer = nil
	}
	in.mu.Unlock()
	if !changed {
		return nil
	}
	if err := in.await(ctx, in.check); err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() error { return in.sendBatch(func() batch { return in.pending.files.take(0) }) })
	group.Go(func() error { return in.sendBatch(func() batch { return in.pending.records.take(0) }) })
	group.Go(func() error { return in.readIndexes(ctx) }) // so that jobs side by side leave one index
	group.Go(func() error { return in.renew(ctx) })
	err := group.Wait()
	// The index is written whatever failed, since it may hold a withdrawal.
	return cmp.Or(in.writeIndex(ctx), err)
}

// renew keeps the packs that new results use from expiring before them.
func (in *instance) renew(ctx context.Context) error {
	in.mu.Lock()
	used := in.used
	in.used = map[*pack]bool{}
	var old []*pack
	for p := range used {
		if object, ok := in.listed[p.name]; ok && time.Since(object.Modified) > renewAfter {
			old = append(old, p)
			object.Modified = time.Now()
			in.listed[p.name] = object
		}
	}
	in.mu.Unlock()
	var group errgroup.Group
	for _, p := range old {
		group.Go(func() error {
			if err := in.bucket.objects.Renew(ctx, in.packs+"/"+p.name, p.size); !errors.Is(err, cas.ErrNotFound) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}

func (in *instance) writeIndex(ctx context.Context) error {
	in.uploading.Lock() // waits for the packs on their way
	in.mu.Lock()
	in.forgetOld()
	data, err := in.index.encode()
	replaced := slices.Collect(maps.Keys(in.merged))
	in.changed = len(in.pending.data) > 0
	in.mu.Unlock()
	in.uploading.Unlock()
	name := rand.Text()
	if err == nil {
		err = in.bucket.objects.Write(ctx, in.indexes+"/"+name, data)
	}
	in.mu.Lock()
	if in.changed = in.changed || err != nil; err == nil {
		in.merged = map[string]bool{name: true}
	}
	in.mu.Unlock()
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, old := range replaced {
		group.Go(func() error { return in.bucket.objects.Remove(ctx, in.indexes+"/"+old) })
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("an old index in %s cannot be deleted, and slows every reader: %w", in.indexes, err)
	}
	return nil
}
