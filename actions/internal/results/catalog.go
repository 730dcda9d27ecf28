package results

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"

	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/internal/wire"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
)

// A Catalog reads a store's results for people, with no checkout. It trusts nothing
// that it reads, and gives expired and withdrawn results too.
type Catalog struct {
	Store    cas.Store
	Instance string // the WORKSPACE's
}

func (c Catalog) in(s scope.Scope) scopedCache {
	return scopedCache{store: c.Store, scope: s, instance: s.Instance(c.Instance)}
}

// Latest returns the last result that was made in a scope for a step of this name.
func (c Catalog) Latest(ctx context.Context, s scope.Scope, step string) (*Result, error) {
	return c.in(s).latest(ctx, step)
}

// ByKey returns a scope's result for a key.
func (c Catalog) ByKey(ctx context.Context, s scope.Scope, k cas.Key) (*Result, error) {
	return c.in(s).byKey(ctx, k)
}

// ByHash is ByKey for a key that is given without its size, as tq prints it.
func (c Catalog) ByHash(ctx context.Context, s scope.Scope, hash string) (*Result, error) {
	// A store wants the size too, and a full action can have only a few.
	sizeWith := func(d cas.Digest) int64 { return int64(len(key.Base{Command: key.Command{Digest: d}}.With(d))) }
	var candidates []cas.Digest
	for size := sizeWith(cas.Digest{Hash: cas.Sum(nil).Hash}); size <= sizeWith(cas.Digest{Size: 1 << 62}); size++ {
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
		if result, err := c.ByKey(ctx, s, cas.Key(digest)); !errors.Is(err, cas.ErrNotFound) {
			return result, err
		}
	}
	return nil, fmt.Errorf("result %s: %w", hash, cas.ErrNotFound)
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

// Recipe reads the records that a result names.
func (c Catalog) Recipe(ctx context.Context, r *Result) (*Recipe, error) {
	return r.recipe(ctx, c.Store)
}

// A Receipt is a recipe in a form for people.
type Receipt struct {
	Cmd []string          `json:"cmd"`
	Dir string            `json:"dir"`
	Env map[string]string `json:"env"`
	// Arguments is the step's other keyed arguments and its platform, where not at their default.
	Arguments map[string]string `json:"arguments"`
	// Inputs is the declared inputs, the needed outputs and, for an unobserved step, all that it could see.
	Inputs *cas.Folder    `json:"-"`
	Reads  []readset.Read `json:"reads"`
}

// Receipt says what a result's key is made of. That of a withdrawal has no Inputs or Reads.
func (c Catalog) Receipt(ctx context.Context, r *Result) (*Receipt, error) {
	from, err := c.Recipe(ctx, r)
	if err != nil {
		return nil, err
	}
	receipt := &Receipt{
		Dir: cmp.Or(wire.FromText(from.Command.GetWorkingDirectory()), "."), Env: map[string]string{},
		Arguments: key.Arguments(from.Command), Inputs: from.Files, Reads: append([]readset.Read{}, from.Reads...),
	}
	for _, name := range []string{"cmd", "dir", "name"} {
		delete(receipt.Arguments, name)
	}
	for _, arg := range from.Command.GetArguments() {
		receipt.Cmd = append(receipt.Cmd, wire.FromText(arg))
	}
	for _, variable := range from.Command.GetEnvironmentVariables() {
		receipt.Env[wire.FromText(variable.GetName())] = wire.FromText(variable.GetValue())
	}
	return receipt, nil
}
