package actions

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"time"

	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
)

// A lookup searches for a result that holds for today's tree.
type lookup struct {
	*valuer
	base   *base
	scopes []scope.Scope
	// auditing seeks passes only to name them, and fetches none.
	auditing bool

	tried     map[attemptKey]readSet
	witnesses []witness
	withdrawn time.Time // of the newest withdrawal met: only a later pass counts
	obstacle  string    // why a result with the right key was not taken
	nearby    []readSet // those of the base action's index that were tried, with their old values
}

type attemptKey struct {
	reads cas.Digest
	reach reach
}

// A reach says which stores a lookup may ask.
type reach bool

const (
	diskOnly   reach = false
	withRemote reach = true
)

func (a *Action) newLookup(ctx context.Context) (*lookup, error) {
	if err := a.prepare(); err != nil {
		return nil, err
	}
	l := &lookup{valuer: a.newValuer(ctx, a.newView(a.tree.Reader())), scopes: a.Policy.Take, tried: map[attemptKey]readSet{}}
	var err error
	a.Work(func() { l.base, err = a.base(l.view) })
	return l, err
}

// Lookup returns a result that the step may take, with all its blobs on disk but
// for any that were lost there. Else it says in a few words why there is none.
func (a *Action) Lookup(ctx context.Context) (*Result, string, error) {
	if !a.takes() {
		return nil, a.whyTakesNothing(), nil
	}
	l, err := a.newLookup(ctx)
	if err != nil {
		return nil, "", err
	}
	for result := range l.passes {
		return result, "", nil
	}
	return nil, l.explain(false).Summary(), nil
}

func (a *Action) whyTakesNothing() string {
	if !a.step.Cache {
		return "cache = False"
	}
	return "this run takes no results"
}

// passes yields the results that hold, asking the remote only when the disk has no more.
func (l *lookup) passes(yield func(*Result) bool) {
	// Many projects may have a step of one name and command, and crowd each other out of its index.
	own := l.state.get(l.step.Name).reads
	for _, r := range []reach{diskOnly, withRemote} {
		if r == withRemote && l.Remote == nil {
			return
		}
		if own.Size > 0 && !l.offer(l.onDisk(l.scopes[0]), own, r, yield) {
			return
		}
		for _, s := range l.shelves(l.scopes) {
			if s.remote && r == diskOnly {
				break
			}
			digests, err := s.readSets(l.ctx, l.base)
			l.trouble(s, err)
			for _, digest := range digests {
				if !l.offer(s, digest, r, yield) {
					return
				}
				if reads := l.tried[attemptKey{digest, r}]; reads != nil {
					l.nearby = append(l.nearby, reads)
				}
			}
		}
	}
}

// offer yields the pass that a stored read set leads to, and reports whether to go on.
func (l *lookup) offer(s shelf, digest cas.Digest, r reach, yield func(*Result) bool) bool {
	if l.tried[attemptKey{digest, r}] != nil {
		return true
	}
	reads, err := loadReadSet(l.ctx, l.through(s), digest)
	if l.trouble(s, err); err != nil {
		return true
	}
	l.tried[attemptKey{digest, r}] = reads
	result := l.try(reads, r)
	return result == nil || yield(result)
}

// trouble notes an error other than a plain miss.
func (l *lookup) trouble(s shelf, err error) {
	switch {
	case err == nil || errors.Is(err, cas.ErrNotFound):
	case s.remote:
		l.remoteFailed(l.ctx, err)
	case errors.Is(err, cas.ErrDamaged):
		l.obstacle = "its result was damaged"
	}
}

// try values one read set, and returns the pass that it leads to.
func (l *lookup) try(reads readSet, r reach) *Result {
	if reads.ran(howUnobserved) && !reads.ran(howConflict) && l.Unobserved() == "" {
		return nil
	}
	var today readSet
	var err error
	l.Work(func() { today, err = l.revalue(reads) })
	if err == nil {
		err = l.view.checkDir()
	}
	if err != nil {
		l.obstacle = err.Error()
		return nil
	}
	action := l.base.action(cas.Sum(today.encode()))
	l.witnesses = nil
	for _, s := range l.scopes {
		result, from := l.newest(s, action, r)
		switch {
		case result == nil:
			continue
		case result.Withdrawn:
			l.obstacle = "its pass was withdrawn by a failure in " + string(s)
			if result.Made.After(l.withdrawn) {
				l.withdrawn = result.Made
			}
			return nil
		case !result.Made.After(l.withdrawn):
			continue
		}
		if changed := l.changedHere(result.Key); changed != "" {
			l.obstacle = changed
			return nil
		}
		if result.reads, result.foundBy = today, l; l.auditing {
			return result
		}
		if err := l.load(from, action, result); err != nil {
			l.trouble(from, err)
			l.obstacle = lossOf(err)
			continue
		}
		return result
	}
	return nil
}

// lossOf says why a result that was found could not be used.
func lossOf(err error) string {
	switch {
	case errors.Is(err, cas.ErrDamaged):
		return "its result was damaged"
	case errors.Is(err, cas.ErrNotFound):
		return "part of its result is gone"
	}
	return "its result could not be fetched"
}

// newest returns what a scope holds for an action, if it has not expired.
func (l *lookup) newest(s scope.Scope, action []byte, r reach) (*Result, shelf) {
	from, key := l.onDisk(s), keyOf(inScope(action, s))
	w := witness{from.instance, key, l.Store.ResultStamp(from.instance, key)}
	l.witnesses = append(l.witnesses, w)
	var result *Result
	if w.stamp != 0 {
		result = l.read(from, action)
	}
	// The remote is asked only once the disk has failed, so it may mend what the disk has.
	if remote, ok := l.onRemote(s); ok && r == withRemote {
		if other := l.read(remote, action); other != nil && (result == nil || !other.Made.Before(result.Made)) {
			return other, remote
		}
	}
	return result, from
}

func (l *lookup) read(s shelf, action []byte) *Result {
	entry, err := s.get(l.ctx, action)
	var result *Result
	if err == nil {
		result, err = parseResult(entry)
	}
	if err == nil && (result.Key != keyOf(action) || result.Scope != s.scope) {
		err = fmt.Errorf("result is %w: it was made for another key or scope", cas.ErrDamaged)
	}
	if l.trouble(s, err); err != nil {
		return nil
	}
	if l.expired(result.Made, time.Now()) {
		if !result.Withdrawn {
			l.obstacle = "its result expired"
		}
		return nil
	}
	return result
}

// load reads a result's outputs, checks that they are the step's own, and brings a remote's result to disk.
func (l *lookup) load(from shelf, action []byte, result *Result) error {
	if err := result.loadOutputs(l.ctx, l.through(from)); err != nil {
		return err
	}
	if err := l.checkOutputs(result); err != nil {
		return fmt.Errorf("result is %w: %w", cas.ErrDamaged, err)
	}
	if !from.remote {
		return nil
	}
	if err := l.download(l.ctx, l.base, action, result); err != nil {
		return err
	}
	w := &l.witnesses[len(l.witnesses)-1]
	w.stamp = l.Store.ResultStamp(w.instance, w.key)
	return nil
}

// checkOutputs refuses a result that would write anything but the step's outputs.
func (a *Action) checkOutputs(result *Result) error {
	for name, entry := range result.Outputs.All() {
		if len(entry.Folder.Entries()) == 0 && !a.Owns(name) {
			return fmt.Errorf("%q is no output of the step", name)
		}
	}
	for _, name := range result.Removed {
		if !a.step.AutoOutputs || name == "." || path.Clean(name) != name || !filepath.IsLocal(name) || !a.Owns(name) {
			return fmt.Errorf("the step may not remove %q", name)
		}
	}
	if missing := a.missingOutput(result.Outputs); missing != "" {
		return fmt.Errorf("it lacks the output %s", missing)
	}
	return nil
}
