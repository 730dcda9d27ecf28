package actions

import (
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/wire"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
)

// memoLife is how long a memo stands in for lookups. A real one now and then tells
// the store that the result's blobs are still wanted.
const memoLife = 24 * time.Hour

// A memo is the answer to a lookup that found a result whose outputs stood, with
// all that the answer rests on: the definition, the files and the store's entries.
// While those stand, a lookup would give the same answer, and none is made.
type memo struct {
	definition [32]byte
	bases      []*basis
	witnesses  []witness
	taken      int64 // Unix time
	made       int64 // Unix nanoseconds
	duration   time.Duration
	tests      string

	check     sync.Once
	confirmed bool
}

// A basis is one loaded from the state, or taken in this run. Memos may share it.
type basis struct {
	saved files.Saved
	live  files.Basis

	check  sync.Once
	stands bool
}

// A witness is an entry of the disk store, or its absence.
type witness struct {
	instance string
	key      cas.Key
	stamp    uint64
}

// witnessed reports whether the store's entries were as the memo knows them, when this run first looked.
func (m *memo) witnessed(store *disk.Store) bool {
	m.check.Do(func() {
		m.confirmed = !slices.ContainsFunc(m.witnesses, func(w witness) bool { return store.ResultStamp(w.instance, w.key) != w.stamp })
	})
	return m.confirmed
}

// LookAhead does, for steps that are about to be recalled, the part that depends on no other step.
func (c *Cache) LookAhead(steps []*Step) {
	for _, step := range slices.Backward(steps) { // Recall starts from the other end
		if m := c.state.get(step.Name).memo; m != nil && len(c.Policy.Take) > 0 {
			m.witnessed(c.Store)
		}
	}
}

// revive readies the memo's bases for saving, and reports whether they stand.
func (m *memo) revive(tree *files.Tree) bool {
	for _, b := range m.bases {
		if b.saved != "" {
			live, stands := tree.Revive(b.saved)
			if !stands {
				return false
			}
			b.saved, b.live = "", live
		} else if !b.live.Stands() {
			return false
		}
	}
	return true
}

func (m *memo) encode(out *wire.Writer, places map[*basis]int) {
	out.Hash(m.definition)
	out.Uint(uint64(len(m.bases)))
	for _, b := range m.bases {
		out.Uint(uint64(places[b]))
	}
	out.Uint(uint64(len(m.witnesses)))
	for _, w := range m.witnesses {
		out.String(w.instance)
		writeDigest(out, cas.Digest(w.key))
		out.Int(int64(w.stamp))
	}
	out.Int(m.taken)
	out.Int(m.made)
	out.Uint(uint64(m.duration))
	out.String(m.tests)
}

func decodeMemo(in *wire.Reader, bases []basis) *memo {
	m := &memo{definition: in.Hash()}
	for range in.Count() {
		if place := in.Uint(); place < uint64(len(bases)) {
			m.bases = append(m.bases, &bases[place])
		} else {
			in.Failed = true
		}
	}
	in.Failed = in.Failed || len(m.bases) == 0
	for range in.Count() {
		m.witnesses = append(m.witnesses, witness{in.String(), cas.Key(readDigest(in)), uint64(in.Int())})
	}
	m.taken, m.made, m.duration, m.tests = in.Int(), in.Int(), time.Duration(in.Uint()), in.String()
	return m
}

// Recall returns the step's result if nothing that led to it has changed and its
// outputs stand. It reads no file, and fills only Key, Scope, Made, Duration and
// Tests. Without one, use Lookup.
func (a *Action) Recall() (*Result, bool) {
	r := a.state.get(a.step.Name)
	m, now := r.memo, time.Now()
	if m == nil || !a.takes() || m.definition != a.definition() {
		return nil, false
	}
	made := time.Unix(0, m.made)
	if age := now.Sub(time.Unix(m.taken, 0)); age < 0 || age > memoLife || a.expired(made, now) {
		return nil, false
	}
	for i, b := range m.bases {
		stands := func() bool { return a.tree.Stands(b.saved) }
		if b.saved == "" {
			stands = b.live.Stands
		}
		// Those past the first, such as the source tree, are shared by many steps, and none delivers to them.
		if i > 0 && !a.rewritten.Load() {
			b.check.Do(func() { b.stands = stands() })
			stands = func() bool { return b.stands }
		}
		if !stands() {
			return nil, false
		}
	}
	if !m.witnessed(a.Store) {
		return nil, false
	}
	return &Result{Key: r.key, Scope: r.scope, Made: made, Duration: m.duration, Tests: []byte(m.tests)}, true
}

// Remember notes that the step took or made a result and that its outputs were
// delivered, so that Recall can answer next time.
func (a *Action) Remember(ctx context.Context, result *Result) {
	m := a.memoOf(ctx, result)
	a.state.update(a.step.Name, func(r *record) {
		r.History, r.notStored = History{Duration: result.Duration}, ""
		r.scope, r.key, r.reads, r.memo = result.Scope, result.Key, result.files[readsFile], m
	})
}

func (a *Action) memoOf(ctx context.Context, result *Result) *memo {
	if !slices.Contains(a.Policy.Take, result.Scope) {
		return nil
	}
	l := result.foundBy
	if l == nil || a.step.AutoOutputs {
		var err error
		if l, err = a.newLookup(ctx); err != nil {
			return nil
		}
		if result = l.try(result.reads, diskOnly); result == nil {
			return nil
		}
	}
	standing, err := a.standing(l.view.r, result.Outputs, result.Removed)
	if err != nil || standing.Digest() != result.Outputs.Digest() {
		return nil
	}
	return &memo{
		definition: a.definition(),
		bases:      append([]*basis{{live: l.view.r.Basis().Compact()}}, l.shared...),
		witnesses:  l.witnesses,
		taken:      time.Now().Unix(), made: result.Made.UnixNano(), duration: result.Duration,
		tests: string(result.Tests),
	}
}

// definition digests all that a lookup depends on, other than files and the store.
func (a *Action) definition() [32]byte {
	if a.defined == [32]byte{} {
		a.defined = a.digestDefinition()
	}
	return a.defined
}

func (a *Action) digestDefinition() [32]byte {
	s := a.step
	out := &wire.Writer{Data: make([]byte, 0, 512)}
	out.Hash(a.setting())
	out.String(s.Name)
	a.arguments(func(name string, values []string) {
		out.String(name)
		out.Strings(values)
	})
	out.Strings(s.Cmd)
	out.String(s.Dir)
	out.String(a.worker())
	out.Strings(s.Writable)
	a.declaredEnv(func(name, value string) {
		out.String(name)
		out.String(value)
	})
	return sha256.Sum256(out.Data)
}

// digestSetting digests what all steps' lookups have in common.
func (c *Cache) digestSetting() [32]byte {
	out := &wire.Writer{Data: make([]byte, 0, 64*len(c.Project.Steps)+4096)}
	out.String(keySalt)
	out.String(c.Machine())
	out.String(c.Store.Dir())
	out.String(c.Project.Instance)
	for _, s := range append([]scope.Scope{c.Policy.Write}, c.Policy.Take...) {
		out.String(string(s))
	}
	writeMap(out, c.Project.Platform)
	for _, name := range []string{"PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"} {
		out.String(c.env[name])
	}
	for _, tool := range c.Project.Tools {
		c.writeTool(out, tool)
	}
	// What a step sees depends on the others' outputs, and on whom it needs.
	for _, step := range c.Project.Steps {
		out.String(step.Name)
		out.Strings(step.Outputs)
		out.Bool(step.AutoOutputs)
		out.Uint(uint64(len(step.Needs)))
		for _, need := range step.Needs {
			out.String(need.Name)
		}
	}
	return sha256.Sum256(out.Data)
}

func writeMap(out *wire.Writer, m map[string]string) {
	out.Uint(uint64(len(m)))
	for _, name := range slices.Sorted(maps.Keys(m)) {
		out.String(name)
		out.String(m[name])
	}
}
