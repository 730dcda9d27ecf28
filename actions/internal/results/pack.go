package results

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"

	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
)

// A Pack is the work inside a step that its next run can reuse, as one tree. There is one for each
// name in each scope, and a newer one replaces it.
type Pack struct {
	Tree  *cas.Folder
	Scope scope.Scope
	Made  time.Time
	// Blobs has the tree's files. For a remote's pack, reading it does not fill the disk.
	Blobs  cas.Blobs
	Remote bool
}

// A PackName says whose a pack is. Step is for people, and Kind tells it from the step's others.
type PackName struct{ Step, Kind string }

func (n PackName) base() key.Base { return key.OfPack(n.Step, n.Kind) }

// Shares reports whether what is saved in a scope is uploaded.
func (s *Stores) Shares(in scope.Scope) bool {
	_, shared := s.onRemote(in)
	return shared
}

// Packs returns those of a name in the scopes, first the disk's and then the remote's. One that cannot be read is left out.
func (s *Stores) Packs(ctx context.Context, name PackName, scopes []scope.Scope) []*Pack {
	caches := s.caches(scopes, true)
	packs := make([]*Pack, len(caches))
	var loading sync.WaitGroup
	for i, c := range caches {
		loading.Go(func() {
			entry, err := c.get(ctx, name.base().Action())
			if err == nil && metadataOf(entry).Kind == kindPack && len(entry.GetOutputDirectories()) == 1 {
				pack := &Pack{Scope: c.scope, Made: entry.GetExecutionMetadata().GetWorkerCompletedTimestamp().AsTime(), Blobs: c.store, Remote: c.remote}
				digest, _ := cas.FromProto(entry.GetOutputDirectories()[0].GetTreeDigest())
				if pack.Tree, err = load(ctx, c.blobs, digest, cas.ParseTree); err == nil {
					packs[i] = pack
				}
			}
			if c.remote && err != nil && !lost(err) && !errors.Is(err, cas.ErrDenied) {
				s.remoteFailed(ctx, err)
			}
		})
	}
	loading.Wait()
	return slices.DeleteFunc(packs, func(p *Pack) bool { return p == nil })
}

// Fetch brings those of a remote's blobs to disk that it can, all at once.
func (s *Stores) Fetch(ctx context.Context, digests []cas.Digest) {
	if err := copyBlobs(ctx, s.disk, s.remote, digests); err != nil && !lost(err) {
		s.remoteFailed(ctx, err)
	}
}

func packEntry(name PackName, in scope.Scope, tree []byte) *repb.ActionResult {
	entry := metadata{Kind: kindPack, Step: name.Step, Scope: in}.entry(time.Now())
	entry.OutputDirectories = []*repb.OutputDirectory{{TreeDigest: cas.Sum(tree).Proto()}}
	return entry
}

// SavePack stores a pack whose files the disk has.
func (s *Stores) SavePack(ctx context.Context, name PackName, in scope.Scope, tree *cas.Folder) {
	_, err := s.putRecord(ctx, tree.Tree())
	if err == nil {
		err = s.onDisk(in).put(ctx, name.base().Action(), packEntry(name, in, tree.Tree()))
	}
	if err != nil {
		_ = s.DiskFailed(err)
	}
}

// UploadPack starts to send a pack to the remote, if its scope is shared. open gives the bytes of one of its files.
func (s *Stores) UploadPack(ctx context.Context, name PackName, in scope.Scope, tree *cas.Folder, open func(path string, digest cas.Digest) (io.ReadCloser, error)) {
	remote, shared := s.onRemote(in)
	if !shared {
		return
	}
	s.uploads.Go(func() {
		data, command := tree.Tree(), name.base().Command.Bytes
		sources := map[cas.Digest]cas.Source{cas.Sum(data): cas.Bytes(data), cas.Sum(command): cas.Bytes(command)}
		for path, entry := range tree.All() {
			if entry.Mode.IsRegular() && entry.Digest.Size > 0 {
				sources[entry.Digest] = func() (io.ReadCloser, error) { return open(path, entry.Digest) }
			}
		}
		// Steps share much of their packs, and one at a time the second finds that there.
		s.packUpload.Lock()
		defer s.packUpload.Unlock()
		err := putMissing(ctx, s.remote, slices.Collect(maps.Keys(sources)), func(_ context.Context, d cas.Digest) (io.ReadCloser, error) { return sources[d]() })
		if err == nil {
			err = remote.put(ctx, name.base().Action(), packEntry(name, in, data))
		}
		if err != nil && !lost(err) && !errors.Is(err, fs.ErrNotExist) {
			s.remoteFailed(ctx, fmt.Errorf("upload: %w", err))
		}
	})
}
