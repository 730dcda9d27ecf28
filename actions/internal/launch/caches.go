package launch

import (
	"bytes"
	"cmp"
	"os"
	"slices"

	"github.com/tq/tq/actions/internal/fingerprint"
	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// What a command keeps in a cache lets it skip work, and so reads. A step therefore finds its
// caches empty, unless nothing has changed that the pass which filled them had read.

// filledBy is the file, beside a step's caches, that has the base action and the read set of that pass.
const filledBy = "filled-by"

func (s *Setup) addCaches(r Request) (err error) {
	g := r.View.Grants
	for _, path := range slices.Concat(g.Step.Caches, r.View.ToolPaths().Caches) {
		s.Caches = append(s.Caches, access.Mount{Target: path})
	}
	if len(s.Caches) == 0 || r.InPlace {
		return nil
	}
	// Such a folder holds absolute paths and file times, so it serves one checkout.
	keep := len(g.Step.Caches) > 0 && !r.Secret
	dir, err := r.Dirs.get(g.Layout.Checkout.Root+" "+g.Step.Title(), keep)
	if err != nil {
		return err
	}
	if keep {
		s.kept, s.Inherited = dir, stillValid(dir, r.Today)
	}
	// A run that fails or is killed leaves them in no known state.
	if err := os.RemoveAll(hostpath.Join(dir, filledBy)); err != nil {
		return err
	}
	for i, cache := range s.Caches {
		// A mount would make the folder above a tool's cache, such as node_modules, which a fresh clone lacks.
		if i >= len(g.Step.Caches) && !r.View.Shows(paths.Dir(cache.Target)) {
			continue
		}
		s.Caches[i].Source = hostpath.Join(dir, cas.Sum([]byte(cache.Target)).Hex()[:16])
		if s.Inherited == nil {
			err = cmp.Or(err, fsutil.RemoveAll(s.Caches[i].Source))
		}
		err = cmp.Or(err, os.MkdirAll(s.Caches[i].Source, 0o777))
	}
	return err
}

// stillValid returns the reads of the pass that filled a step's caches, or nil if anything has changed since.
func stillValid(dir string, today *fingerprint.Fingerprinter) readset.Set {
	data, _ := os.ReadFile(hostpath.Join(dir, filledBy))
	data, same := bytes.CutPrefix(data, today.Base.Action())
	reads, err := readset.Parse(data)
	if !same || err != nil {
		return nil
	}
	if now, err := today.Evaluate(reads); err != nil || !slices.Equal(now, reads) {
		return nil
	}
	return reads
}

// KeepsCaches reports whether Keep would do anything for a pass with these outputs. Outputs outside the
// caches start absent, and a command that remembers making them would not make them again.
func (s *Setup) KeepsCaches(outputs *cas.Folder) bool {
	for path, entry := range outputs.All() {
		if !entry.Mode.IsDir() && !slices.ContainsFunc(s.Caches, func(cache access.Mount) bool { return paths.Within(path, cache.Target) }) {
			return false
		}
	}
	return s.kept != ""
}

// Keep lets the caches serve a later run that has the same key.
func (s *Setup) Keep(base key.Base, reads readset.Set) {
	_ = os.WriteFile(hostpath.Join(s.kept, filledBy), slices.Concat(base.Action(), reads.Encode()), 0o666) // else they start empty
}
