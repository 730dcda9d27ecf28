package results

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"

	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/paths"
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
			if err == nil {
				packs[i], err = parsePack(ctx, c.blobs, entry)
			}
			if pack := packs[i]; pack != nil {
				pack.Scope, pack.Blobs, pack.Remote = c.scope, c.store, c.remote
			}
			if c.remote && err != nil && !lost(err) && !errors.Is(err, cas.ErrDenied) {
				s.remoteFailed(ctx, err)
			}
		})
	}
	loading.Wait()
	return slices.DeleteFunc(packs, func(p *Pack) bool { return p == nil })
}

// A PackInfo describes a pack that a store has listed.
type PackInfo struct {
	Step  string      `json:"step"`
	Scope scope.Scope `json:"scope"`
	Made  time.Time   `json:"made"`
	Calls int         `json:"calls"`
	Files int         `json:"files"`
	Bytes int64       `json:"bytes"`
}

// Pack describes an entry. It is false for one that is no pack, or whose tree is gone.
func (c Catalog) Pack(ctx context.Context, entry *repb.ActionResult) (PackInfo, bool) {
	pack, err := parsePack(ctx, c.Store, entry)
	if pack == nil || err != nil {
		return PackInfo{}, false
	}
	o := metadataOf(entry)
	info := PackInfo{Step: o.Step, Scope: o.Scope, Made: pack.Made}
	for path, file := range pack.Tree.All() {
		if file.Mode.IsRegular() {
			info.Files, info.Bytes = info.Files+1, info.Bytes+file.Digest.Size
			if paths.Base(path) == CallRecord {
				info.Calls++
			}
		}
	}
	return info, true
}

// CallRecord is the name of the one file that each call has in a pack.
const CallRecord = "record"

// parsePack returns nil for an entry that is no pack.
func parsePack(ctx context.Context, blobs cas.Blobs, entry *repb.ActionResult) (*Pack, error) {
	if metadataOf(entry).Kind != kindPack || len(entry.GetOutputDirectories()) != 1 {
		return nil, nil
	}
	digest, _ := cas.FromProto(entry.GetOutputDirectories()[0].GetTreeDigest())
	tree, err := load(ctx, blobs, digest, cas.ParseTree)
	if err != nil {
		return nil, err
	}
	return &Pack{Tree: tree, Made: entry.GetExecutionMetadata().GetWorkerCompletedTimestamp().AsTime()}, nil
}

// Fetch brings those of a shared scope's blobs to disk that it can, all at once.
func (s *Stores) Fetch(ctx context.Context, in scope.Scope, digests []cas.Digest) {
	if err := copyBlobs(ctx, s.disk, s.remote.In(in.Instance(s.instance)), digests); err != nil && !lost(err) {
		s.remoteFailed(ctx, err)
	}
}

// Gone returns those of a scope's blobs that neither the disk nor the remote is known to have.
func (s *Stores) Gone(ctx context.Context, in scope.Scope, digests []cas.Digest) map[cas.Digest]bool {
	for _, c := range s.caches([]scope.Scope{in}, true) {
		if missing, err := c.store.Missing(ctx, digests); err == nil {
			digests = missing
		}
	}
	gone := map[cas.Digest]bool{}
	for _, digest := range digests {
		gone[digest] = true
	}
	return gone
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
		data, places := tree.Tree(), map[cas.Digest]string{}
		var files []cas.Digest
		for path, entry := range tree.All() {
			if entry.Mode.IsRegular() {
				places[entry.Digest], files = path, append(files, entry.Digest)
			}
		}
		messages := [][]byte{data, name.base().Command.Bytes, name.base().Action().In(in)}
		// Steps share much of their packs, and one at a time the second finds that there.
		s.packUpload.Lock()
		defer s.packUpload.Unlock()
		err := putWith(ctx, remote.store, messages, distinct(files), func(_ context.Context, d cas.Digest) (io.ReadCloser, error) { return open(places[d], d) })
		if err == nil {
			err = remote.put(ctx, name.base().Action(), packEntry(name, in, data))
		}
		if err != nil && !lost(err) && !errors.Is(err, fs.ErrNotExist) {
			s.remoteFailed(ctx, fmt.Errorf("upload: %w", err))
		}
	})
}
