package disk

import (
	"cmp"
	"context"
	"slices"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/refs"
)

type fate uint8

const (
	undecided fate = iota
	kept
	dropped // unless an older result that fits needs it
)

// choose marks the entries to keep: the most recently used that fit in target.
// A result stays or goes with its blobs, however old those are.
func (s *Store) choose(ctx context.Context, entries []entry, limit, target int64) {
	c := chooser{store: s, blobs: map[entryID]*entry{}}
	order := make([]*entry, len(entries))
	for i := range entries {
		order[i] = &entries[i]
		if entries[i].kind == blobKind {
			c.blobs[idOf(entries[i].name)] = &entries[i]
		}
	}
	slices.SortFunc(order, func(a, b *entry) int { return cmp.Compare(b.used, a.used) })

	if newest := slices.IndexFunc(order, func(e *entry) bool { return e.kind == resultKind }); newest >= 0 {
		c.consider(ctx, order[newest], limit)
	}
	for _, e := range order {
		if e.kind != cacheKind {
			continue
		}
		if holder, free := lockCache(s.entryPath(e)); free {
			unlock(holder)
		} else {
			c.consider(ctx, e, limit)
		}
	}
	for _, e := range order {
		if c.total+blockSize > target || ctx.Err() != nil {
			return
		}
		if e.fate == undecided {
			c.consider(ctx, e, target)
		}
	}
}

type chooser struct {
	store *Store
	blobs map[entryID]*entry
	total int64 // of the entries kept
}

// consider keeps e and what it needs, if they fit in room.
func (c *chooser) consider(ctx context.Context, e *entry, room int64) {
	group, size := []*entry{e}, cost(e.size)
	// add reports whether digest is a stored blob that was not kept yet.
	add := func(digest cas.Digest) bool {
		blob := c.blobs[idOf(digest)]
		if blob == nil || blob.name != digest || blob.fate == kept {
			return false
		}
		blob.fate = kept
		group, size = append(group, blob), size+cost(blob.size)
		return true
	}
	if e.kind == resultKind {
		if stored, err := c.store.peekResult(e.name); err == nil {
			outputs, _ := refs.Outputs(ctx, c.store.peek, stored.Result) // keep what there is of them
			for _, digest := range outputs {
				add(digest)
			}
			c.addAction(ctx, stored.Key, add)
		}
	}
	verdict := dropped
	if c.total+size <= room {
		verdict = kept
		c.total += size
	}
	for _, member := range group {
		member.fate = verdict
	}
}

// addAction adds what explains a result: its Action, Command and input folders.
func (c *chooser) addAction(ctx context.Context, key cas.Key, add func(cas.Digest) bool) {
	var action repb.Action
	add(cas.Digest(key))
	if refs.Read(ctx, c.store.peek, cas.Digest(key), &action) != nil {
		return
	}
	if command, err := cas.FromProto(action.GetCommandDigest()); err == nil {
		add(command)
	}
	for queue := []*repb.Digest{action.GetInputRootDigest()}; len(queue) > 0; queue = queue[1:] {
		var dir repb.Directory
		digest, err := cas.FromProto(queue[0])
		if err != nil || !add(digest) || refs.Read(ctx, c.store.peek, digest, &dir) != nil {
			continue
		}
		for _, child := range dir.GetDirectories() {
			queue = append(queue, child.GetDigest())
		}
	}
}
