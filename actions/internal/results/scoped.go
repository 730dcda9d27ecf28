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
	action = action.In(s.scope)
	if err := s.announce(ctx, action); err != nil {
		return err
	}
	return s.store.PutResult(ctx, s.instance, action.Key(), entry)
}

// announce uploads a message that the protocol wants a server to have before a result names it.
func (s scopedCache) announce(ctx context.Context, message []byte) error {
	if !s.remote {
		return nil
	}
	return s.store.Put(ctx, cas.Sum(message), cas.Bytes(message))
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

// publish makes a result, whose blobs the store has, known there.
func (s scopedCache) publish(ctx context.Context, k keyed) error {
	if err := s.put(ctx, k.action, entryOf(k.result)); err != nil || k.result.Withdrawn {
		return err
	}
	if !s.remote {
		return errors.Join(s.index(ctx, k), s.markLatest(ctx, k.result))
	}
	var group errgroup.Group // a run ends with these round trips, so they overlap
	group.Go(func() error { return s.index(ctx, k) })
	group.Go(func() error { return s.markLatest(ctx, k.result) })
	return group.Wait()
}

// index puts a result's read set first among those of its base action. Two runs
// that do so at once may lose one, which costs a rerun.
func (s scopedCache) index(ctx context.Context, k keyed) error {
	action, shape := k.base.Action(), k.reads.Shape()
	old, err := s.get(ctx, action)
	if err != nil && !lost(err) {
		return err
	}
	entry := metadata{Kind: kindIndex, Step: k.result.Step}.entry(time.Now())
	others := slices.DeleteFunc(old.GetOutputFiles(), func(f *repb.OutputFile) bool { return f.GetPath() == shape })
	entry.OutputFiles = append([]*repb.OutputFile{{Path: shape, Digest: k.result.ReadsDigest().Proto()}}, others[:min(len(others), maxIndex-1)]...)
	return s.put(ctx, action, entry)
}

// markLatest lets people find a result by its step's name. No lookup uses it.
func (s scopedCache) markLatest(ctx context.Context, r *Result) error {
	name := key.OfName(r.Step)
	if err := s.announce(ctx, name.Command.Bytes); err != nil {
		return err
	}
	return s.put(ctx, name.Action(), metadata{Kind: kindLatest, Step: r.Step, Key: cas.Digest(r.Key)}.entry(r.Made))
}
