package job

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/executor/internal/writes"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/cause"
)

// Take looks a step up, and delivers its result if it has one that passes check, which may be nil.
// Otherwise it leaves the cause in the record, and reports false.
func Take(ctx context.Context, env *Env, a *actions.Action, record *journal.Step, check func(*actions.Result) error) bool {
	hit := find(ctx, env, a, record, actions.ToDeliver)
	if hit == nil {
		return false
	}
	if check != nil {
		if err := check(hit.Result); err != nil {
			record.Cause = env.session.Options.Words.Cause(actions.WhyLost(err))
			return false
		}
	}
	if !Accept(ctx, env, a, record, hit, true) {
		return false
	}
	actions.SaveMemo(ctx, a, hit)
	return true
}

// TakeWithoutOutputs is Take for a step whose outputs nobody wants.
func TakeWithoutOutputs(ctx context.Context, env *Env, a *actions.Action, record *journal.Step) bool {
	hit := find(ctx, env, a, record, actions.ToKnow)
	return hit != nil && Accept(ctx, env, a, record, hit, !actions.CanLeaveOut(a, hit.Result))
}

func find(ctx context.Context, env *Env, a *actions.Action, record *journal.Step, purpose actions.Purpose) *actions.Hit {
	hit, why, err := actions.Lookup(ctx, a, purpose)
	if err != nil {
		why.Cause = cause.From(err) // running the step meets the same error, and fails it
	}
	if hit == nil {
		record.Cause, record.OtherVersions = env.session.Options.Words.Miss(why), otherVersions(why)
	}
	return hit
}

// Accept ends a step with a hit, whose outputs it delivers or leaves out. If it cannot, it leaves
// the cause in the record, and reports false.
func Accept(ctx context.Context, env *Env, a *actions.Action, record *journal.Step, hit *actions.Hit, withOutputs bool) bool {
	var report writes.Report
	var err error
	if !withOutputs {
		env.cache.Throttle(func() { report, err = env.checkout.LeaveOut(a, hit.Result) })
	} else if err = hit.Download(); err == nil {
		env.cache.Throttle(func() { report, err = env.checkout.DeliverHit(ctx, a, hit.Result, env.cache.CopyBlob) })
	}
	addReport(record, a, report)
	if err != nil {
		record.Cause = env.session.Options.Words.Cause(actions.WhyLost(err))
		return false
	}
	env.session.Checkout.SetHistory(a.Step.Title(), actions.History{Duration: hit.Result.Duration})
	MarkCached(record, hit.Result)
	return true
}

func otherVersions(why actions.Explanation) (all []journal.ToolVersion) {
	for _, d := range why.Differences {
		here, _, _ := strings.Cut(d.Now, " (settings")
		there, _, _ := strings.Cut(d.Was, " (settings")
		if kind := readset.Kind(d.What); kind == readset.Tool && here != there {
			all = append(all, journal.ToolVersion{Tool: d.Name, Here: here, Result: there})
		} else if kind != readset.Package { // those come with the version
			return nil
		}
	}
	return all
}

// MarkCached fills in the record of a step that took a result.
func MarkCached(s *journal.Step, result *actions.Result) {
	s.Status, s.Key, s.Scope = journal.Cached, cas.Digest(result.Key).Hex(), string(result.Scope)
	s.FromCI, s.Saved = result.Scope != scope.Local, result.Duration
	if len(result.Tests) > 0 && json.Unmarshal(result.Tests, &s.Tests) != nil {
		s.Tests = &journal.Tests{Problems: []string{"the result's test counts cannot be read"}}
	}
}

func addReport(record *journal.Step, a *actions.Action, report writes.Report) {
	if n := len(report.Displaced); a.Step.Edits && n > 0 { // that is its job
		folder := strings.Join(strings.SplitN(report.Displaced[0], "/", 4)[:3], "/")
		report.Notes, report.Displaced = append(report.Notes, fmt.Sprintf("the old content of %s that it changed is in %s", english.Plural(n, "source", ""), folder)), nil
	}
	record.Notes, record.Displaced = append(record.Notes, report.Notes...), append(record.Displaced, report.Displaced...)
}
