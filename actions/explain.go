package actions

import (
	"context"
	"fmt"
	"slices"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"google.golang.org/protobuf/proto"
)

// An Explanation says why a step has no result, or which it has.
type Explanation struct {
	Cached bool `json:"cached"`
	// Cause is what stands in the way, other than Differences.
	Cause string `json:"cause,omitempty"`
	// Nearest is the result that it would take, or else differs from the least.
	Nearest     *Origin      `json:"nearest,omitempty"`
	Differences []Difference `json:"differences,omitempty"`
}

// An Origin says where a result comes from.
type Origin struct {
	Key    cas.Digest  `json:"key"`
	Scope  scope.Scope `json:"scope"`
	Made   time.Time   `json:"made"`
	Commit string      `json:"commit,omitempty"`
	RunURL string      `json:"run_url,omitempty"`
}

func (r *Result) origin() *Origin {
	return &Origin{cas.Digest(r.Key), r.Scope, r.Made, r.Commit, r.RunURL}
}

// Summary gives the first cause in a few words.
func (e *Explanation) Summary() string {
	switch {
	case e.Cause != "" || len(e.Differences) == 0:
		return e.Cause
	case len(e.Differences) == 1:
		return e.Differences[0].String()
	}
	return fmt.Sprintf("%s, and %d more", e.Differences[0], len(e.Differences)-1)
}

// Explain says whether the step has a result and, if not, why. It returns the result too.
func (a *Action) Explain(ctx context.Context) (*Explanation, *Result, error) {
	if !a.takes() {
		cause := a.whyTakesNothing()
		if a.step.Cache {
			cause += " (" + a.Policy.Row + ")"
		}
		return &Explanation{Cause: cause}, nil, nil
	}
	l, err := a.newLookup(ctx)
	if err != nil {
		return nil, nil, err
	}
	for result := range l.passes {
		return &Explanation{Cached: true, Nearest: result.origin()}, result, nil
	}
	return l.explain(true), nil, nil
}

// A recipe is all that a key is made of.
type recipe struct {
	command *repb.Command
	files   *cas.Folder // declared inputs and, for an unobserved step, all that it could see
	reads   readSet
}

func loadRecipe(ctx context.Context, blobs cas.Blobs, result *Result) (*recipe, error) {
	if _, whole := result.files[readsFile]; !whole {
		return nil, fmt.Errorf("the result holds no read set: %w", cas.ErrNotFound)
	}
	r := &recipe{command: &repb.Command{}}
	data, err := readRecord(ctx, blobs, result.files[commandFile])
	if err == nil {
		err = proto.Unmarshal(data, r.command)
	}
	for _, name := range []string{viewFile, inputsFile} {
		if digest, ok := result.files[name]; ok && err == nil {
			var folder *cas.Folder
			folder, err = loadTree(ctx, blobs, digest)
			r.files = r.files.Merge(folder)
		}
	}
	if err == nil {
		r.reads, err = loadReadSet(ctx, blobs, result.files[readsFile])
	}
	return r, err
}

// explain is for a lookup that found nothing. Unless thorough, it compares with one
// result only, and asks no remote.
func (l *lookup) explain(thorough bool) *Explanation {
	own := l.state.get(l.step.Name)
	if l.obstacle != "" {
		return &Explanation{Cause: l.obstacle}
	}
	var best *Explanation
	compare := func(old *recipe, from *Origin) {
		reads, err := l.revalue(old.reads)
		if err != nil {
			return
		}
		today := &recipe{l.base.command, l.base.inputs, reads}
		if old.reads.ran(howUnobserved) {
			today.files = merged(l.views).Merge(l.base.inputs)
		}
		e := &Explanation{Nearest: from, Differences: l.refine(differences(old, today))}
		if len(e.Differences) == 0 && old.reads.ran(howUnobserved) && l.Unobserved() == "" {
			e.Cause = "its result was made unobserved"
		} else if len(e.Differences) == 0 {
			e.Cause = "its result is gone"
		}
		if best == nil || len(e.Differences) < len(best.Differences) {
			best = e
		}
	}
	compareResult := func(s shelf, result *Result, err error) {
		if err == nil {
			if old, err := loadRecipe(l.ctx, l.through(s), result); err == nil {
				compare(old, result.origin())
			}
		}
	}
	if s := l.onDisk(own.scope); own.scope != "" {
		result, err := s.byKey(l.ctx, own.key)
		compareResult(s, result, err)
	}
	// Only a result, and no read set, says which files an unobserved step had.
	unobserved := slices.ContainsFunc(l.nearby, func(reads readSet) bool { return reads.ran(howUnobserved) })
	for _, s := range l.shelves(l.scopes) {
		if thorough || best == nil && unobserved && !s.remote {
			result, err := s.latest(l.ctx, l.step.Name)
			compareResult(s, result, err)
		}
	}
	for _, reads := range l.nearby {
		if (thorough || best == nil) && !reads.ran(howUnobserved) {
			compare(&recipe{l.base.command, l.base.inputs, reads}, l.originOf(reads, thorough))
		}
	}
	switch {
	case own.notStored != "" && best == nil:
		return &Explanation{Cause: "its last pass was not stored: " + own.notStored}
	case own.notStored != "":
		best.Cause = "its last pass was not stored: " + own.notStored
	case best == nil && own.Failed:
		return &Explanation{Cause: "it failed last time"}
	case best == nil && own.scope != "":
		return &Explanation{Cause: "its result is gone"}
	case best == nil:
		return &Explanation{Cause: "never run"}
	}
	return best
}

// originOf finds who made the result of a read set with its old values.
func (l *lookup) originOf(reads readSet, thorough bool) *Origin {
	for _, s := range l.shelves(l.scopes) {
		if !thorough {
			break
		}
		if entry, err := s.get(l.ctx, l.base.action(cas.Sum(reads.encode()))); err == nil {
			if result, err := parseResult(entry); err == nil {
				return result.origin()
			}
		}
	}
	return nil
}
