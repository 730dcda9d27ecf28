package cascmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
)

// facts is what every command says of a result.
type facts struct {
	Step     string        `json:"step"`
	Key      string        `json:"key"`
	Scope    scope.Scope   `json:"scope"`
	State    string        `json:"state"`
	Made     time.Time     `json:"made"`
	Expires  time.Time     `json:"expires"` // by its maker's TTL
	Duration time.Duration `json:"duration_ns"`
	Commit   string        `json:"commit,omitempty"`
	RunURL   string        `json:"run_url,omitempty"`
}

// The states of a result.
const (
	statePass      = "pass"
	stateExpired   = "expired"
	stateWithdrawn = "withdrawn"
)

func factsOf(r *actions.Result) facts {
	f := facts{r.Step, hashOf(r), r.Scope, statePass, r.Made, r.Made.Add(r.TTL), r.Duration, r.Commit, r.RunURL}
	if r.Withdrawn {
		f.State = stateWithdrawn
	} else if time.Now().After(f.Expires) {
		f.State = stateExpired
	}
	return f
}

func (f facts) String() string {
	return fmt.Sprintf("%s %.*s in %s, made %s", f.Step, shownDigits, f.Key, f.Scope, relative(f.Made))
}

func lsCommand() *cobra.Command {
	var blobs, packs bool
	cmd := verb{most: -1, refs: -1, run: func(ctx context.Context, s *source, args []string) error {
		if blobs {
			return s.lsBlobs(ctx, args)
		}
		if packs {
			return s.lsPacks(ctx, args)
		}
		return s.ls(ctx, args)
	}}.on(&cobra.Command{
		Use:   "ls [STEP, GLOB or KEY][@SCOPE]...",
		Short: "List results, newest first",
		Long: `List results, newest first. A name also selects the steps below it.

tq cannot list a remote. With --remote, this asks for the latest result of each
step that is named, or else of each in the WORKSPACE.`,
		Example: "  tq cas ls\n  tq cas ls 'unit/*' --json\n  tq cas ls @pr/12 --remote\n  tq cas ls --blobs",
	})
	cmd.Flags().BoolVar(&blobs, "blobs", false, "list blobs, largest first")
	cmd.Flags().BoolVar(&packs, "packs", false, "list the work that is kept for reuse inside steps")
	cmd.MarkFlagsMutuallyExclusive("blobs", "packs")
	return cmd
}

func (r ref) selects(step string) bool {
	matched, _ := doublestar.Match(r.name, step) // a name need not be a valid glob
	return r.name == "" || matched || step == r.name || strings.HasPrefix(step, r.name+"/")
}

func (s *source) ls(ctx context.Context, args []string) error {
	if len(args) == 0 {
		args = []string{""}
	}
	var results []*actions.Result
	for _, arg := range args {
		selected, err := s.selected(ctx, parseRef(arg))
		if err != nil {
			return err
		}
		results = append(results, selected...)
	}
	slices.SortStableFunc(results, newestFirst)
	listed, rows := []facts{}, [][]string{{"KEY", "STATE", "MADE", "SCOPE", "STEP"}}
	for _, result := range results {
		listed = append(listed, factsOf(result))
	}
	listed = slices.Compact(listed)
	for _, f := range listed {
		rows = append(rows, []string{f.Key[:shownDigits], f.State, relative(f.Made), string(f.Scope), f.Step})
	}
	if s.remote != nil {
		s.note("tq cannot list a remote, so this is only the latest result of each step")
	}
	if len(listed) == 0 {
		return s.print(listed, []string{"no results in " + s.where()})
	}
	return s.print(listed, table(rows))
}

// selected returns the results that a name, a glob or a key selects. One that selects none is an error.
func (s *source) selected(ctx context.Context, r ref) (results []*actions.Result, err error) {
	if s.remote == nil {
		var all []stored
		all, err = s.listed(ctx)
		for _, one := range all {
			if (r.scope == "" || r.scope == one.Scope) && (r.selects(one.Step) || r.starts(hashOf(one.Result))) {
				results = append(results, one.Result)
			}
		}
	} else if names := slices.DeleteFunc(s.stepNames(), func(name string) bool { return !r.selects(name) }); len(names) > 0 {
		scopes := s.scopes
		if r.scope != "" {
			scopes = []scope.Scope{r.scope}
		}
		results, err = s.latestOfSteps(ctx, names, scopes)
	} else if r.name == "" {
		err = errors.New("tq cannot list a remote; name the steps to ask for, or run this in a checkout")
	} else {
		var result *actions.Result
		if result, err = s.findResult(ctx, r); result != nil {
			results = append(results, result)
		}
	}
	if err == nil && len(results) == 0 && r.name != "" {
		err = s.notFound(ctx, r)
	}
	return results, err
}

// callsAtOnce is how many questions a server is asked side by side.
const callsAtOnce = 128

func (s *source) latestOfSteps(ctx context.Context, names []string, scopes []scope.Scope) ([]*actions.Result, error) {
	s.readBlobsOf(scopes)
	results := make([]*actions.Result, len(names)*len(scopes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(callsAtOnce)
	for i := range results {
		group.Go(func() error {
			name := names[i/len(scopes)]
			result, err := s.Latest(ctx, scopes[i%len(scopes)], name)
			if err == nil {
				results[i] = result
			} else if !errors.Is(err, cas.ErrNotFound) {
				return fmt.Errorf("step %q: %w", name, err)
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(results, func(r *actions.Result) bool { return r == nil }), err
}

type listedBlob struct {
	Digest cas.Digest `json:"digest"`
	Bytes  int64      `json:"bytes"`
	Used   time.Time  `json:"used"`
}

func (s *source) lsBlobs(ctx context.Context, starts []string) error {
	if s.remote != nil {
		return errors.New("tq cannot list a remote's blobs; for tq serve, run TQ_CACHE_DIR=DIR tq cas ls --blobs on its machine")
	}
	listed := []listedBlob{}
	for blob, err := range s.disk.Blobs(ctx) {
		if err != nil {
			return err
		}
		if len(starts) == 0 || slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(blob.Digest.String(), strings.ToLower(start)) }) {
			listed = append(listed, listedBlob{blob.Digest, blob.Digest.Size, blob.Used})
		}
	}
	slices.SortStableFunc(listed, func(a, b listedBlob) int { return cmp.Compare(b.Bytes, a.Bytes) })
	rows := [][]string{{"BLOB", "SIZE", "USED"}}
	for _, blob := range listed {
		rows = append(rows, []string{short(blob.Digest), size(blob.Bytes), relative(blob.Used)})
	}
	return s.print(listed, table(rows))
}
