package writes

import (
	"context"
	"math"
	"os"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// isolated is a run whose writes went to a folder of their own, here or on a worker.
type isolated struct {
	checkout *Checkout
	launch   *actions.Launch
}

func (r isolated) Deliver(ctx context.Context, trace *access.Trace, made *actions.Outputs, kept string) (Report, error) {
	a := r.launch.Action
	report, err := r.checkout.deliver(a, r.launch, made.Tree, made.Removed, func(path string, entry cas.Entry, dst string) error {
		from, cached := r.inCache(path)
		if !cached {
			from = hostpath.Join(trace.Writes, path)
			if fsutil.Rename(from, dst) == nil {
				return nil
			}
		}
		// Another step may be rewriting a cache, so the store's copy comes first.
		if fsutil.Create(dst, func(file *os.File) error { return r.checkout.Store.CopyTo(ctx, entry.Digest, file) }) == nil {
			return nil
		}
		_ = os.Remove(dst)
		return fsutil.Copy(from, dst)
	})
	if err == nil {
		r.keep(trace, kept, a.Claim().Owns, maxKept, &report)
	}
	return report, err
}

func (r isolated) Reject(trace *access.Trace, kept string) (report Report, _ error) {
	r.keep(trace, kept, func(string) bool { return false }, math.MaxInt64, &report)
	return report, nil
}

// inCache returns where a workspace path lies if one of the step's caches holds it.
func (r isolated) inCache(path string) (string, bool) {
	for _, cache := range r.launch.Caches {
		if rest, ok := paths.Rel(cache.Target, path); ok && cache.Source != "" {
			return hostpath.Join(cache.Source, rest), true
		}
	}
	return "", false
}

// maxKept bounds what is kept of a step that passed, since each kept run has a copy of its build folders.
const maxKept = 32 << 20

// keep moves the files that do not reach the checkout to the folder kept, up to room bytes.
func (r isolated) keep(trace *access.Trace, kept string, delivered func(string) bool, room int64, report *Report) {
	dropped := 0
	for _, change := range trace.Changes {
		if change.Removed || delivered(change.Path) {
			continue
		}
		from := hostpath.Join(trace.Writes, change.Path)
		info, err := os.Lstat(from)
		if err != nil || info.IsDir() {
			_ = os.Chmod(from, 0o700)
			continue
		}
		if info.Mode().IsRegular() && sameBytes(from, hostpath.Join(r.checkout.Root, change.Path), info.Size()) {
			continue // opened for writing, and no more
		}
		if info.Size() > room {
			dropped++
			continue
		}
		room -= info.Size()
		if err := fsutil.MoveInto(from, hostpath.Join(kept, change.Path)); err != nil {
			report.note("what it wrote could not be kept: %v", err)
			break
		}
	}
	if dropped > 0 {
		report.note("it wrote over %d MiB outside its outputs, so %d of those files are not kept: name their folder in outputs or caches", maxKept>>20, dropped)
	}
}

// seedCaches makes the step's caches hold the outputs that it needs.
func seedCaches(c *Checkout, l *actions.Launch) error {
	for _, cache := range l.Caches {
		if cache.Source == "" {
			continue
		}
		needed, _ := l.Needed.Find(cache.Target)
		for path, entry := range needed.Folder.All() {
			from, to := hostpath.Join(c.Root, cache.Target, path), hostpath.Join(cache.Source, path)
			if entry.Mode.IsDir() || entry.Mode.IsRegular() && sameBytes(from, to, entry.Digest.Size) {
				continue
			}
			temp, err := c.Scratch.Name("")
			if err == nil {
				err = fsutil.Copy(from, temp)
			}
			if err == nil {
				err = fsutil.MoveInto(temp, to)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
