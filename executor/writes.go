package executor

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/executor/internal/outputs"
	"github.com/tq/tq/internal/fsutil"
)

// inCache returns where a workspace path lies if one of the step's caches holds it.
func inCache(l *actions.Launch, path string) (string, bool) {
	for _, cache := range l.Caches {
		if rest, ok := strings.CutPrefix(path+"/", cache.Target+"/"); ok && cache.Source != "" {
			return filepath.Join(cache.Source, rest), true
		}
	}
	return "", false
}

// fetchFrom takes outputs from where an isolated step left them.
func (j *job) fetchFrom(o *outcome) func(string, cas.Entry, string) error {
	return func(path string, entry cas.Entry, dst string) error {
		from, cached := inCache(o.launch, path)
		if !cached {
			if from = filepath.Join(o.Writes, path); os.Rename(from, dst) == nil {
				return nil
			}
		}
		// Another step may be rewriting a cache, so the store's copy comes first.
		if outputs.Create(dst, func(file *os.File) error { return j.Store.CopyTo(j.whole, entry.Digest, file) }) == nil {
			return nil
		}
		_ = os.Remove(dst)
		return outputs.Copy(from, dst)
	}
}

// maxStrays bounds what is kept of a step that passed, since each kept run has a copy of its build folders.
const maxStrays = 32 << 20

// keepStrays moves beside the log what an isolated step wrote that does not reach the checkout.
func (j *job) keepStrays(o *outcome, failed bool) {
	room, dropped := int64(maxStrays), 0
	for _, change := range o.Changes {
		if change.Removed || !failed && j.action.Owns(change.Path) {
			continue
		}
		from := filepath.Join(o.Writes, change.Path)
		info, err := os.Lstat(from)
		if err != nil || info.IsDir() {
			_ = os.Chmod(from, 0o700)
			continue
		}
		if info.Mode().IsRegular() && sameBytes(from, j.inRoot(change.Path), info.Size()) {
			continue // opened for writing, and no more
		}
		if !failed && info.Size() > room {
			dropped++
			continue
		}
		room -= info.Size()
		if err := outputs.MoveInto(from, filepath.Join(j.kept, change.Path)); err != nil {
			j.note("what it wrote could not be kept: %v", err)
			break
		}
	}
	if dropped > 0 {
		j.note("it wrote over %d MiB outside its outputs, so %d of those files are not kept: name their folder in outputs or caches", maxStrays>>20, dropped)
	}
	if len(o.Changes) > 0 {
		j.sealKept()
	}
}

func sameBytes(a, b string, size int64) bool {
	if info, err := os.Lstat(b); err != nil || !info.Mode().IsRegular() || info.Size() != size {
		return false
	}
	digestOf := func(path string) (digest cas.Digest) {
		if file, err := os.Open(path); err == nil {
			defer file.Close()
			digest, _ = cas.SumReader(file)
		}
		return digest
	}
	first := digestOf(a)
	return first != cas.Digest{} && first == digestOf(b)
}

// sealKept masks the secrets in the kept files, and names their folder in the record.
func (j *job) sealKept() {
	if _, err := os.Lstat(j.kept); err != nil {
		return
	}
	j.record.Kept = j.keptShown
	if secrets := j.action.Secrets(); len(secrets) > 0 {
		_ = filepath.WalkDir(j.kept, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && maskFile(path, secrets) != nil {
				_ = os.Remove(path)
			}
			return nil
		})
	}
}

// seedCaches makes the step's caches hold the outputs that it needs, and none of its own.
func (j *job) seedCaches(l *actions.Launch) error {
	for _, cache := range l.Caches {
		for _, stale := range j.action.OutputsIn(cache) {
			if err := fsutil.RemoveAll(stale); err != nil {
				return err
			}
		}
		needed, _ := l.Needed.Find(cache.Target)
		for path, entry := range needed.Folder.All() {
			from, to := j.inRoot(filepath.Join(cache.Target, path)), filepath.Join(cache.Source, path)
			if entry.Mode.IsDir() || entry.Mode.IsRegular() && sameBytes(from, to, entry.Digest.Size) {
				continue
			}
			temp, err := j.scratch.name("")
			if err == nil {
				err = outputs.Copy(from, temp)
			}
			if err == nil {
				err = outputs.MoveInto(temp, to)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// oldOutputs is what a step that runs in place had left last time.
type oldOutputs struct {
	outputs.Aside
	have *cas.Folder
}

// clearPlace moves the step's old outputs aside and, in a run that starts cold, its caches.
func (j *job) clearPlace(l *actions.Launch) (*oldOutputs, error) {
	folder, err := j.scratch.name(asideOutputs)
	if err != nil {
		return nil, err
	}
	old := &oldOutputs{Aside: outputs.Aside{Root: j.Project.Root, Folder: folder}}
	if !j.step.AutoOutputs {
		if old.have, err = j.action.Standing(nil, nil); err != nil {
			return nil, err
		}
		err = old.Take(old.have, j.action.Owns)
		j.moved(old.have)
	}
	for _, cache := range l.Caches {
		if l.Cold && err == nil {
			once, _ := j.coldCaches.LoadOrStore(cache.Target, sync.OnceValue(func() error { return j.setCacheAside(cache.Target) }))
			err = once.(func() error)()
		}
	}
	if err != nil {
		// At the run's end they would go back over what a retry has made.
		_ = old.Restore(j.rescue(j.whole))
		j.moved(old.have)
	}
	return old, err
}

// setCacheAside empties a cache folder of the checkout until the run ends.
func (j *job) setCacheAside(path string) error {
	folder, err := j.scratch.name(asideCache)
	if err != nil {
		return err
	}
	return filepath.WalkDir(j.inRoot(path), func(from string, entry fs.DirEntry, err error) error {
		path, _ := filepath.Rel(j.Project.Root, from)
		owned, holdsOwned := j.action.Declared(path)
		if err != nil || holdsOwned && !owned {
			return nil
		}
		if !owned {
			err = outputs.MoveInto(from, filepath.Join(folder, path))
		}
		if err == nil && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	})
}

// moved tells the cache that the paths of a tree have come or gone.
func (j *job) moved(tree *cas.Folder) {
	for path := range tree.All() {
		j.action.Delivered(path, cas.Digest{}, 0)
	}
}

// settleInPlace takes the outputs where the step left them.
func (j *job) settleInPlace(old *oldOutputs, product *actions.Product) error {
	mtime := j.action.Backdate()
	for path, entry := range product.Outputs.All() {
		// Only a file that nobody has touched since it was hashed may skip the next hashing.
		if entry.Mode.IsRegular() && product.Stands(path) && os.Chtimes(j.inRoot(path), time.Time{}, time.Unix(0, mtime)) == nil {
			j.action.Delivered(path, entry.Digest, mtime)
		} else {
			j.action.Delivered(path, cas.Digest{}, 0)
		}
	}
	j.keepLinks(j.whole, product.Outputs)
	rescue := j.rescue(context.WithoutCancel(j.whole))
	err := old.Discard(old.have, product.Outputs, rescue)
	j.noteDisplaced(j.task, rescue)
	j.noteSwept(rescue, product.Outputs)
	return err
}

// restoreOld moves the outputs of a failed step to a folder, and the old ones back.
func (j *job) restoreOld(old *oldOutputs, to string) error {
	if j.step.AutoOutputs {
		return nil
	}
	made, err := j.action.Standing(nil, nil)
	if err == nil {
		err = outputs.MoveOutputs(j.Project.Root, to, made, j.action.Owns)
	}
	rescue := j.rescue(context.WithoutCancel(j.whole))
	if err == nil {
		err = old.Restore(rescue)
	}
	j.noteDisplaced(j.task, rescue)
	j.moved(made)
	j.moved(old.have)
	return err
}
