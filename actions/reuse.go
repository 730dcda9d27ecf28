package actions

import (
	"context"
	"reflect"
	"slices"

	"github.com/tq/tq/actions/internal/reuse"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/replay"
)

// Replays returns which calls of the step may be replayed, and the store for them. It is nil where none may.
func (l *Launch) Replays() ([]replay.Rules, replay.Store) {
	if l.calls == nil {
		return nil, nil
	}
	var all []replay.Rules
	for _, tool := range l.Action.cache.config.Project.Tools {
		if tool.Replays != nil && !slices.ContainsFunc(all, func(r replay.Rules) bool { return reflect.DeepEqual(r, *tool.Replays) }) {
			all = append(all, *tool.Replays)
		}
	}
	for i, rules := range all {
		for tool, variables := range l.ToolEnv {
			if tool.Replays == nil || !reflect.DeepEqual(rules, *tool.Replays) {
				all[i].Unrelated = append(all[i].Unrelated, variables...)
			}
		}
	}
	return all, l.calls
}

// startReuse readies what earlier runs of the step, here or elsewhere, have left for this one.
func (l *Launch) startReuse(ctx context.Context) {
	a := l.Action
	if a.OnWorker || a.cache.config.NoReuse {
		return
	}
	if l.Unobserved.None() {
		l.calls = a.cache.reuse.Calls(ctx, a.Step, !a.private(), a.Secrets())
	}
	if a.cache.config.Remote == nil {
		return
	}
	for _, tool := range a.tools().Tools() {
		if len(tool.Travels) == 0 {
			continue
		}
		if in := a.tools().Install(a.cache.checkout.Tree.Reader(), tool); in != nil {
			if identity, err := in.Identity(ctx); err == nil {
				dir, generation := l.CacheOf(tool)
				cache := reuse.ToolCache{Tool: tool, Dir: dir, Kind: identity + " " + generation}
				l.toolCaches = append(l.toolCaches, cache)
				a.cache.reuse.Fill(ctx, a.Step, cache)
			}
		}
	}
}

// Abandon takes the place of Ran for a command that could not be run to its end.
func (l *Launch) Abandon(ctx context.Context) { l.endReuse(ctx, &access.Trace{}) }

// endReuse keeps what the run has left for the next.
func (l *Launch) endReuse(ctx context.Context, trace *access.Trace) {
	a := l.Action
	if l.calls != nil {
		l.Reused = l.calls.Close(ctx)
	}
	for _, cache := range l.toolCaches {
		if !a.private() && l.strayedIntoSecrets(trace) == "" {
			a.cache.reuse.Share(ctx, a.Step, cache, trace)
		}
	}
}
