package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
)

// A Catalog reads a store's results for people, with no checkout. It trusts nothing
// that it reads, and gives expired and withdrawn results too.
type Catalog struct {
	Store    cas.Store
	Instance string // the WORKSPACE's
}

func (c Catalog) shelf(s scope.Scope) shelf {
	return shelf{Store: c.Store, scope: s, instance: s.Instance(c.Instance)}
}

// Latest returns the last result that was made in a scope for a step of this name.
func (c Catalog) Latest(ctx context.Context, s scope.Scope, step string) (*Result, error) {
	entry, err := c.shelf(s).get(ctx, nameAction(step))
	if err != nil {
		return nil, err
	}
	return c.find(ctx, s, cas.Key(originOf(entry).Key))
}

// ByHash returns a scope's result for a key that is given without its size, as tq prints it.
func (c Catalog) ByHash(ctx context.Context, s scope.Scope, hash string) (*Result, error) {
	// A store wants the size too, and a full action can have only a few.
	sizeWith := func(d cas.Digest) int64 { return int64(len((&base{commandDigest: d}).action(d))) }
	least := sizeWith(cas.Digest{Hash: cas.Sum(nil).Hash})
	var candidates []cas.Digest
	for size := least; size <= sizeWith(cas.Digest{Size: 1 << 62}); size++ {
		digest, err := cas.ParseDigest(fmt.Sprintf("%s/%d", hash, size))
		if err != nil {
			return nil, err
		}
		candidates = append(candidates, digest)
	}
	missing, err := c.Store.Missing(ctx, candidates)
	if err != nil {
		return nil, err
	}
	for _, digest := range candidates {
		if slices.Contains(missing, digest) {
			continue
		}
		if result, err := c.find(ctx, s, cas.Key(digest)); !errors.Is(err, cas.ErrNotFound) {
			return result, err
		}
	}
	return nil, fmt.Errorf("result %s: %w", hash, cas.ErrNotFound)
}

func (c Catalog) find(ctx context.Context, s scope.Scope, key cas.Key) (*Result, error) {
	result, err := c.shelf(s).byKey(ctx, key)
	if err == nil && (result.Key != key || result.Scope != s) {
		return nil, fmt.Errorf("result is %w: it was made for another key or scope", cas.ErrDamaged)
	}
	return result, err
}

// Parse returns the result in an entry that a store has listed. It is false for tq's
// indexes, and for the entries of other programs.
func (Catalog) Parse(entry *repb.ActionResult) (*Result, bool) {
	result, err := parseResult(entry)
	return result, err == nil
}

// LoadOutputs fills a result's Outputs and Removed.
func (c Catalog) LoadOutputs(ctx context.Context, r *Result) error {
	if r.Withdrawn {
		return nil
	}
	return r.loadOutputs(ctx, c.Store)
}

// Blobs returns all that a result needs, or with an error the part that is known.
func (c Catalog) Blobs(ctx context.Context, r *Result) ([]cas.Digest, error) {
	err := c.LoadOutputs(ctx, r)
	return r.blobs(), err
}

// A Receipt is all that a result's key is made of. That of a withdrawal has no Inputs or Reads.
type Receipt struct {
	Cmd []string          `json:"cmd"`
	Dir string            `json:"dir"`
	Env map[string]string `json:"env"`
	// Arguments is the step's other keyed arguments and its platform, where not at their default.
	Arguments map[string]string `json:"arguments"`
	// Inputs is the declared inputs, the needed outputs and, for an unobserved step, all that it could see.
	Inputs *cas.Folder `json:"-"`
	Reads  []Read      `json:"reads"`
}

func (c Catalog) recipe(ctx context.Context, r *Result) (*recipe, error) {
	if !r.Withdrawn {
		return loadRecipe(ctx, c.Store, r)
	}
	none := *r
	none.files = map[string]cas.Digest{commandFile: r.files[commandFile], readsFile: cas.Sum(nil)}
	return loadRecipe(ctx, c.Store, &none)
}

// Receipt reads the records that a result names.
func (c Catalog) Receipt(ctx context.Context, r *Result) (*Receipt, error) {
	from, err := c.recipe(ctx, r)
	if err != nil {
		return nil, err
	}
	receipt := &Receipt{
		Dir: cmp.Or(fromText(from.command.GetWorkingDirectory()), "."), Env: map[string]string{},
		Arguments: argumentsOf(from.command), Inputs: from.files, Reads: append([]Read{}, from.reads...),
	}
	for _, name := range []string{"cmd", "dir", "name"} {
		delete(receipt.Arguments, name)
	}
	for _, arg := range from.command.GetArguments() {
		receipt.Cmd = append(receipt.Cmd, fromText(arg))
	}
	for _, variable := range from.command.GetEnvironmentVariables() {
		receipt.Env[fromText(variable.GetName())] = fromText(variable.GetValue())
	}
	return receipt, nil
}

// Compare lists how the keys of two passes differ, and how their outputs do. What
// only one of them read is "newly read" or "no longer read".
func (c Catalog) Compare(ctx context.Context, old, now *Result) (keys, outputs []Difference, err error) {
	was, wasErr := c.recipe(ctx, old)
	is, isErr := c.recipe(ctx, now)
	if err := cmp.Or(wasErr, isErr, c.LoadOutputs(ctx, old), c.LoadOutputs(ctx, now)); err != nil {
		return nil, nil, err
	}
	keys = differences(was, is)
	named := map[[2]string]bool{}
	for _, d := range keys {
		named[[2]string{d.What, d.Name}] = true
	}
	for _, read := range newReadSet(slices.Concat(was.reads, is.reads)) {
		before, inOld := was.reads.find(read)
		after, inNow := is.reads.find(read)
		d := Difference{string(read.Kind), read.Path, "newly read", before.Value, after.Value}
		if read.Listing {
			d.Name = strings.TrimSuffix(d.Name, "/") + "/"
		}
		if inOld {
			d.Change = "no longer read"
		}
		if inOld != inNow && !named[[2]string{d.What, d.Name}] {
			keys = append(keys, d)
		}
	}
	return keys, outputDifferences(old.Outputs, now.Outputs), nil
}

// outputDifferences is stricter than a key: every permission counts, and so do folders.
func outputDifferences(old, now *cas.Folder) (all []Difference) {
	value := func(entry cas.Entry, found bool) string {
		switch {
		case !found:
			return valueAbsent
		case entry.Mode.IsDir():
			return valueFolder
		}
		return valueOfEntry(entry)
	}
	paths := maps.Collect(old.All())
	maps.Insert(paths, now.All())
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		before, inOld := old.Find(path)
		after, inNow := now.Find(path)
		was, is := value(before, inOld), value(after, inNow)
		if was != is {
			all = append(all, Difference{"output", path, changeOf(was, is), was, is})
		} else if before.Mode != after.Mode {
			all = append(all, Difference{"output", path, changeMode, before.Mode.String(), after.Mode.String()})
		}
	}
	return all
}
