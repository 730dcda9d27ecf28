// Package reuse keeps the work inside steps that their next runs need not do again: the calls of
// compilers and the like, and the entries of tools' own caches. Both travel in a results.Pack.
package reuse

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/internal/results"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/internal/replay"
)

// A Table is the calls that one run knows. It is safe for concurrent use.
type Table struct {
	Stores *results.Stores
	Disk   *disk.Store
	Policy scope.Policy

	mu      sync.Mutex
	entries map[replay.Key][]*entry
	running map[replay.Key]chan struct{} // closed when the call has ended
	firstBy map[replay.Key]*worker
	workers int

	hashes   sync.Map    // by the path of a large file
	fetched  sync.Map    // by the path of a file in a tool's cache
	tree     *files.Tree // the files of tools' caches
	treeOnce sync.Once
}

// An entry is one recorded call. In a pack it is the folder KEY/MADE, with the file "record" and its contents by number.
type entry struct {
	key    replay.Key
	made   int64 // Unix nanoseconds
	scope  scope.Scope
	folder *cas.Folder
}

// entriesOf returns the calls in a pack, less those that have expired.
func entriesOf(pack *results.Pack, ttl time.Duration) (all []*entry) {
	for _, byKey := range pack.Tree.Entries() {
		key, err := hex.DecodeString(byKey.Name)
		for _, byTime := range byKey.Folder.Entries() {
			made, _ := strconv.ParseInt(byTime.Name, 10, 64)
			if err == nil && len(key) == len(replay.Key{}) && !results.Expired(time.Unix(0, made), ttl) {
				all = append(all, &entry{replay.Key(key), made, pack.Scope, byTime.Folder})
			}
		}
	}
	return all
}

func treeOf(entries []*entry) *cas.Folder {
	var tree merkle.Builder
	for _, e := range entries {
		tree.Add(hex.EncodeToString(e.key[:])+"/"+strconv.FormatInt(e.made, 10), e.folder.AsEntry(""))
	}
	return tree.Folder()
}

// add makes entries known, and returns the table's own for each.
func (t *Table) add(entries ...*entry) []*entry {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries == nil {
		t.entries = map[replay.Key][]*entry{}
	}
	for i, e := range entries {
		known := t.entries[e.key]
		if j := slices.IndexFunc(known, func(other *entry) bool { return other.made == e.made && other.scope == e.scope }); j >= 0 {
			entries[i] = known[j]
		} else {
			t.entries[e.key] = append(known, e)
		}
	}
	return entries
}

// begin waits until the same call runs nowhere else, and returns its entries. Unless it is false, end must follow.
func (t *Table) begin(ctx context.Context, key replay.Key) ([]*entry, bool) {
	for ctx.Err() == nil {
		t.mu.Lock()
		ended := t.running[key]
		if ended == nil {
			defer t.mu.Unlock()
			if t.running == nil {
				t.running = map[replay.Key]chan struct{}{}
			}
			t.running[key] = make(chan struct{})
			return slices.Clone(t.entries[key]), true
		}
		t.mu.Unlock()
		select {
		case <-ended:
		case <-ctx.Done():
		}
	}
	return nil, false
}

func (t *Table) end(key replay.Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.running[key])
	delete(t.running, key)
}

// hashBig returns the digest of a host file, which the store remembers for as long as its stamp holds, or zero.
func (t *Table) hashBig(ctx context.Context, path string) [32]byte {
	r := files.NewTree().Reader()
	node, info, _ := r.Resolve(path)
	id := fmt.Sprint("digest of ", t.Disk.Identity(), path, info.Stamp)
	hash, _ := t.hashes.LoadOrStore(id, sync.OnceValue(func() [32]byte {
		key := cas.Key(cas.Sum([]byte(id)))
		if kept, err := t.Disk.GetResult(ctx, scope.Machine, key); err == nil && len(kept.GetStdoutRaw()) == sha256.Size {
			return [32]byte(kept.GetStdoutRaw())
		}
		now, digest, err := r.Hash(node)
		if err != nil || now.Kind != files.File || now.Stamp != info.Stamp {
			return [32]byte{}
		}
		if !now.Unsettled {
			_ = t.Disk.PutResult(ctx, scope.Machine, key, &repb.ActionResult{StdoutRaw: digest.Hash[:]}) // it can be hashed again
		}
		return digest.Hash
	}))
	return hash.(func() [32]byte)()
}
