package results

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"golang.org/x/sync/errgroup"

	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
)

// maxIndex is how many read sets a base action leads to.
const maxIndex = 16

// A scopedCache is one scope of one store.
type scopedCache struct {
	store    cas.Store
	blobs    cas.Blobs // for reading; a remote's come by way of the disk
	scope    scope.Scope
	instance string
	remote   bool
}

// get returns the entry of an action, which is given with no scope.
func (s scopedCache) get(ctx context.Context, action key.Action) (*repb.ActionResult, error) {
	return s.store.GetResult(ctx, s.instance, action.In(s.scope).Key())
}

func (s scopedCache) put(ctx context.Context, action key.Action, entry *repb.ActionResult) error {
	return s.store.PutResult(ctx, s.instance, action.In(s.scope).Key(), entry)
}

// result returns the result of a full action. It refuses one that says that it belongs elsewhere.
func (s scopedCache) result(ctx context.Context, action key.Action) (*Result, error) {
	entry, err := s.get(ctx, action)
	if err != nil {
		return nil, err
	}
	result, err := parseResult(entry)
	if err == nil && (result.Key != action.Key() || result.Scope != s.scope) {
		return nil, fmt.Errorf("result is %w: it was made for another key or scope", cas.ErrDamaged)
	}
	return result, err
}

// byKey returns the result that people know by a key.
func (s scopedCache) byKey(ctx context.Context, k cas.Key) (*Result, error) {
	return load(ctx, s.store, cas.Digest(k), func(action []byte) (*Result, error) { return s.result(ctx, action) })
}

// latest returns the last result that was made for a step of this name.
func (s scopedCache) latest(ctx context.Context, step string) (*Result, error) {
	entry, err := s.get(ctx, key.OfName(step).Action())
	if err != nil {
		return nil, err
	}
	return s.byKey(ctx, cas.Key(metadataOf(entry).Key))
}

// readSets returns the read sets that a base action leads to, newest first.
func (s scopedCache) readSets(ctx context.Context, base key.Base) (digests []cas.Digest, _ error) {
	entry, err := s.get(ctx, base.Action())
	for _, file := range entry.GetOutputFiles() {
		if digest, err := cas.FromProto(file.GetDigest()); err == nil && len(digests) < maxIndex {
			digests = append(digests, digest)
		}
	}
	return digests, err
}

// A keyed is a result with the key that it is stored under.
type keyed struct {
	result *Result
	base   key.Base
	reads  readset.Set
	action key.Action
}

// announcements returns the messages that the protocol wants a server to have before publish names them.
func (s scopedCache) announcements(k keyed) [][]byte {
	name := key.OfName(k.result.Step)
	return [][]byte{k.action.In(s.scope), k.base.Action().In(s.scope), name.Action().In(s.scope), name.Command.Bytes}
}

// publish makes a result, whose blobs the store has, known there. A run ends with this, so its round trips overlap.
func (s scopedCache) publish(ctx context.Context, k keyed) error {
	if k.result.Withdrawn {
		return s.put(ctx, k.action, entryOf(k.result))
	}
	var index *repb.ActionResult
	err := s.together(
		func() error { return s.put(ctx, k.action, entryOf(k.result)) },
		func() (err error) { index, err = s.indexWith(ctx, k); return err },
	)
	if err != nil {
		return err
	}
	// The second lets people find a result by its step's name. No lookup uses it.
	latest := metadata{Kind: kindLatest, Step: k.result.Step, Key: cas.Digest(k.result.Key)}.entry(k.result.Made)
	return s.together(
		func() error { return s.put(ctx, k.base.Action(), index) },
		func() error { return s.put(ctx, key.OfName(k.result.Step).Action(), latest) },
	)
}

func (s scopedCache) together(first, second func() error) error {
	if !s.remote {
		return errors.Join(first(), second())
	}
	var group errgroup.Group
	group.Go(first)
	group.Go(second)
	return group.Wait()
}

// indexWith returns the index of a base action with a result's read set first. Where a store
// cannot merge entries, two runs that publish at once may lose one, which costs a rerun.
func (s scopedCache) indexWith(ctx context.Context, k keyed) (*repb.ActionResult, error) {
	old, err := s.get(ctx, k.base.Action())
	if err != nil && !lost(err) {
		return nil, err
	}
	entry := metadata{Kind: kindIndex, Step: k.result.Step}.entry(time.Now())
	entry.OutputFiles = []*repb.OutputFile{{Path: k.reads.Shape(), Digest: k.result.ReadsDigest().Proto()}}
	return MergeEntries(entry, old), nil
}

// MergeEntries returns the newer of two entries for one key. An index gains the read sets of the older.
func MergeEntries(newer, older *repb.ActionResult) *repb.ActionResult {
	if len(older.GetOutputFiles()) == 0 || metadataOf(newer).Kind != kindIndex {
		return newer
	}
	for _, old := range older.GetOutputFiles() {
		if len(newer.OutputFiles) < maxIndex && !slices.ContainsFunc(newer.OutputFiles, func(f *repb.OutputFile) bool { return f.GetPath() == old.GetPath() }) {
			newer.OutputFiles = append(newer.OutputFiles, old)
		}
	}
	return newer
}
