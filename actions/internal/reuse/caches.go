package reuse

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sync/errgroup"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/internal/results"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// A ToolCache is the folder behind one tool's $CACHE, as one step gets it.
type ToolCache struct {
	Tool *spec.Tool
	Dir  string
	// Kind differs wherever the entries of one cache would be wrong, or of no use, in another.
	Kind string
}

// travels reports whether a path in the cache is an entry that is named by its content.
func (c ToolCache) travels(path string) bool {
	return hostpath.IsLocal(path) && slices.ContainsFunc(c.Tool.Travels, func(glob string) bool { return doublestar.MatchUnvalidated(glob, path) })
}

func (c ToolCache) name(step *spec.Step) results.PackName {
	return results.PackName{Step: step.Name, Kind: "cache of " + c.Tool.Name + " " + c.Kind}
}

// filesAtOnce is large, since a remote puts calls that overlap into one batch.
const filesAtOnce = 512

// Fill adds to a cache, from the remote, what the step used there when it last ran elsewhere.
func (t *Table) Fill(ctx context.Context, step *spec.Step, c ToolCache) {
	// The cache lasts and serves other runs of its scope, which may not take from all the scopes that this one does.
	scopes := slices.DeleteFunc(slices.Clone(t.Policy.Take), func(s scope.Scope) bool {
		return !t.Stores.Shares(s) || s != scope.Trusted && s != t.Policy.Take[0]
	})
	var group errgroup.Group
	group.SetLimit(filesAtOnce)
	for _, pack := range t.Stores.Packs(ctx, c.name(step), scopes) {
		if results.Expired(pack.Made, step.TTL) {
			continue
		}
		for path, file := range pack.Tree.All() {
			if to := hostpath.Join(c.Dir, path); file.Mode.IsRegular() && c.travels(path) {
				once, _ := t.fetched.LoadOrStore(to, sync.OnceFunc(func() {
					if _, err := os.Lstat(to); err != nil {
						_ = fetchFile(ctx, pack.Blobs, file, to) // the tool makes it anew
					}
				}))
				group.Go(func() error { once.(func())(); return nil })
			}
		}
	}
	_ = group.Wait()
}

// fetchFile makes a file appear whole, and only once its bytes have been verified.
func fetchFile(ctx context.Context, from cas.Blobs, file cas.Entry, to string) error {
	blob, err := from.Get(ctx, file.Digest)
	if err != nil {
		return err
	}
	defer blob.Close()
	if err := os.MkdirAll(hostpath.Dir(to), 0o777); err != nil {
		return err
	}
	temp, err := os.CreateTemp(hostpath.Dir(to), ".tq-")
	if err != nil {
		return err
	}
	_, err = io.Copy(temp, blob)
	if err = cmp.Or(err, temp.Chmod(0o644), temp.Close()); err == nil {
		err = fsutil.Rename(temp.Name(), to)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}

// Share uploads the entries of a cache that a step has used or written.
func (t *Table) Share(ctx context.Context, step *spec.Step, c ToolCache, trace *access.Trace) {
	if t.Policy.Write == "" || !t.Stores.Shares(t.Policy.Write) {
		return
	}
	var tree merkle.Builder
	r, count := t.cacheFiles().FreshReader(), 0
	for _, a := range trace.Accesses {
		if path, inside := paths.Rel(c.Dir, a.Path); inside && c.travels(path) {
			if digest, ok := t.digestOf(r, a.Path); ok {
				tree.Add(path, cas.Entry{Mode: cas.PlainMode, Digest: digest})
				count++
			}
		}
	}
	if count > 0 {
		t.Stores.UploadPack(ctx, c.name(step), t.Policy.Write, tree.Folder(), func(path string, _ cas.Digest) (io.ReadCloser, error) {
			return os.Open(hostpath.Join(c.Dir, path))
		})
	}
}

func (t *Table) cacheFiles() *files.Tree {
	t.treeOnce.Do(func() { t.tree = files.NewTree() })
	return t.tree
}

// digestOf hashes an entry once in a run, however many steps use it.
func (t *Table) digestOf(r *files.Reader, path string) (cas.Digest, bool) {
	node := r.Locate(path)
	if node == nil {
		return cas.Digest{}, false
	}
	info, digest, err := r.Hash(node)
	return digest, err == nil && info.Kind == files.File
}
