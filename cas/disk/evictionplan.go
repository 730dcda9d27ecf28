package disk

import (
	"cmp"
	"context"
	"slices"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/refs"
	"github.com/tq/tq/internal/fsutil"
)

type decision uint8

const (
	undecided decision = iota
	kept
	dropped // may still become kept, if an older result that fits needs it
)

// markKept marks the most recently used entries that fit in target. A result is kept or dropped
// together with its blobs, however old they are. The newest result and the caches in use come first,
// and need only fit in limit.
func (s *Store) markKept(ctx context.Context, entries []entry, limit, target int64) {
	c := evictionPlan{store: s, blobs: map[entryID]*entry{}}
	order := make([]*entry, len(entries))
	for i := range entries {
		order[i] = &entries[i]
		if entries[i].kind == blobKind {
			c.blobs[idOf(entries[i].name)] = &entries[i]
		}
	}
	slices.SortFunc(order, func(a, b *entry) int { return cmp.Compare(b.used, a.used) })

	if newest := slices.IndexFunc(order, func(e *entry) bool { return e.kind == resultKind }); newest >= 0 {
		c.keepIfFits(ctx, order[newest], limit)
	}
	for _, e := range order {
		if e.kind != cacheKind {
			continue
		}
		if lockFile, free := lockCache(s.entryPath(e)); free {
			fsutil.Unlock(lockFile)
		} else {
			c.keepIfFits(ctx, e, limit)
		}
	}
	for _, e := range order {
		if c.total+blockSize > target || ctx.Err() != nil {
			return
		}
		if e.decision == undecided {
			c.keepIfFits(ctx, e, target)
		}
	}
}

type evictionPlan struct {
	store *Store
	blobs map[entryID]*entry
	total int64 // of the entries kept
}

// keepIfFits keeps e and the blobs that it needs, if the total then stays within budget.
func (c *evictionPlan) keepIfFits(ctx context.Context, e *entry, budget int64) {
	group, size := []*entry{e}, diskSize(e.size)
	// add reports whether digest is a stored blob that was not kept yet.
	add := func(digest cas.Digest) bool {
		blob := c.blobs[idOf(digest)]
		if blob == nil || blob.name != digest || blob.decision == kept {
			return false
		}
		blob.decision = kept
		group, size = append(group, blob), size+diskSize(blob.size)
		return true
	}
	if e.kind == resultKind {
		if stored, err := c.store.peekResult(e.name); err == nil {
			outputs, _ := refs.Outputs(ctx, c.store.peek, stored.Result) // after an error, keep those that were found
			for _, digest := range outputs {
				add(digest)
			}
			c.addAction(ctx, stored.Key, add)
		}
	}
	outcome := dropped
	if c.total+size <= budget {
		outcome = kept
		c.total += size
	}
	for _, member := range group {
		member.decision = outcome
	}
}

// addAction adds a result's Action, Command and input folders, which tq needs to explain a miss.
func (c *evictionPlan) addAction(ctx context.Context, key cas.Key, add func(cas.Digest) bool) {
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
