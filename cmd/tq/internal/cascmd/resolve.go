package cascmd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cmd/tq/internal/report"
)

// The digits of a hash: the fewest that name one, those that are shown, and all.
const (
	fewestDigits = 4
	shownDigits  = 12
	allDigits    = 64
)

// A ref is how a person names a result or a blob.
type ref struct {
	text   string
	name   string      // a step's, or the start of a hash
	digits string      // name as the start of a hash, if it can be one
	digest cas.Digest  // if it was given whole
	scope  scope.Scope // "" for any
}

func parseRef(text string) ref {
	r := ref{text: text, name: text}
	for i, c := range text {
		if c != '@' {
			continue
		}
		if in, err := scope.Parse(text[i+1:]); err == nil {
			r.name, r.scope = text[:i], in
			break
		}
	}
	lower := strings.ToLower(r.name)
	if digest, err := cas.ParseDigest(lower); err == nil {
		r.digest, r.digits = digest, digest.Hex()
	} else if len(lower) >= fewestDigits && len(lower) <= allDigits && strings.Trim(lower, "0123456789abcdef") == "" {
		r.digits = lower
	}
	return r
}

func (r ref) starts(hash string) bool { return r.digits != "" && strings.HasPrefix(hash, r.digits) }

func hashOf(result *actions.Result) string { return cas.Digest(result.Key).Hex() }

// A target is what a ref names: a result, or else a blob.
type target struct {
	result *actions.Result
	blob   cas.Digest
}

// resolve tries a step's name, then a key, then a blob.
func (s *source) resolve(ctx context.Context, text string) (target, error) {
	r := parseRef(text)
	result, err := s.findResult(ctx, r)
	if result != nil || err != nil {
		return target{result: result}, err
	}
	blob, err := s.findBlob(ctx, r)
	return target{blob: blob}, err
}

// result is resolve for a command that has no use for a blob.
func (s *source) result(ctx context.Context, text string) (*actions.Result, error) {
	t, err := s.resolve(ctx, text)
	if err == nil && t.result == nil {
		err = fmt.Errorf("%s is a blob, not a result; 'tq cas cat' prints it", text)
	}
	return t.result, err
}

// pass is result, with its outputs loaded.
func (s *source) pass(ctx context.Context, text string) (*actions.Result, error) {
	result, err := s.result(ctx, text)
	if err != nil {
		return nil, err
	}
	return result, s.loadPass(ctx, result)
}

func (s *source) loadPass(ctx context.Context, result *actions.Result) error {
	if result.Withdrawn {
		return fmt.Errorf("a failure in %s withdrew the pass of %s, and left no outputs or log in the store", report.Label(string(result.Scope)), report.Label(result.Step))
	}
	return incomplete(result, s.LoadOutputs(ctx, result))
}

// incomplete explains an error in reading what a result names.
func incomplete(result *actions.Result, err error) error {
	if lost(err) {
		return fmt.Errorf("the result of %s is not whole, so the step would run again: %w", report.Label(result.Step), err)
	}
	return err
}

func lost(err error) bool { return errors.Is(err, cas.ErrNotFound) || errors.Is(err, cas.ErrDamaged) }

// findResult returns nil if there is none.
func (s *source) findResult(ctx context.Context, r ref) (*actions.Result, error) {
	scopes := s.scopes
	if r.scope != "" {
		scopes = []scope.Scope{r.scope}
	}
	if s.remote != nil {
		return s.findRemote(ctx, r, scopes)
	}
	// Other projects that share the store may have a step of this name.
	for _, step := range s.history() {
		if step.Name != r.name || step.Key == "" {
			continue
		}
		if used := scope.Scope(step.Scope); r.scope == "" && used != "" && !slices.Contains(scopes, used) {
			scopes = append(slices.Clip(scopes), used)
		}
		if result, err := s.byHash(ctx, scopes, step.Key); result != nil || err != nil {
			return result, err
		}
		break
	}
	matches, err := s.matching(ctx, r)
	if len(matches) == 0 {
		return nil, err
	}
	return matches[0].Result, nil
}

// matching returns the disk's results of a step, or else those of one key, newest first.
func (s *source) matching(ctx context.Context, r ref) ([]stored, error) {
	all, err := s.listed(ctx)
	var named, keyed []stored
	hashes := map[string]bool{}
	for _, one := range all {
		switch {
		case r.scope != "" && one.Scope != r.scope:
		case one.Step == r.name:
			named = append(named, one)
		case r.starts(hashOf(one.Result)):
			keyed, hashes[hashOf(one.Result)] = append(keyed, one), true
		}
	}
	if len(named) > 0 {
		return named, nil
	}
	if len(hashes) > 1 {
		return nil, ambiguous(r, hashes)
	}
	return keyed, err
}

func (s *source) findRemote(ctx context.Context, r ref, scopes []scope.Scope) (*actions.Result, error) {
	if r.scope == scope.Local {
		return nil, errors.New("local results are never uploaded; leave out --remote")
	}
	s.readBlobsOf(scopes)
	result, err := newest(scopes, func(in scope.Scope) (*actions.Result, error) { return s.Latest(ctx, in, r.name) })
	if result != nil || err != nil || r.digits == "" {
		return result, err
	}
	if len(r.digits) == allDigits {
		return s.byHash(ctx, scopes, r.digits)
	}
	// A server finds whole keys only. This machine may know the rest of the digits.
	hashes := map[string]bool{}
	onDisk, _ := s.listed(ctx)
	for _, one := range onDisk {
		hashes[hashOf(one.Result)] = true
	}
	for _, step := range s.history() {
		hashes[step.Key] = true
	}
	latest, err := s.latestOfSteps(ctx, s.stepNames(), scopes)
	for _, result := range latest {
		hashes[hashOf(result)] = true
	}
	if maps.DeleteFunc(hashes, func(hash string, _ bool) bool { return !r.starts(hash) }); len(hashes) > 1 {
		return nil, ambiguous(r, hashes)
	}
	for hash := range hashes {
		return s.byHash(ctx, scopes, hash)
	}
	return nil, err
}

func (s *source) byHash(ctx context.Context, scopes []scope.Scope, hash string) (*actions.Result, error) {
	return newest(scopes, func(in scope.Scope) (*actions.Result, error) { return s.ByHash(ctx, in, hash) })
}

func newest(scopes []scope.Scope, find func(scope.Scope) (*actions.Result, error)) (best *actions.Result, _ error) {
	for _, in := range scopes {
		result, err := find(in)
		if err != nil && !errors.Is(err, cas.ErrNotFound) {
			return nil, err
		}
		if err == nil && (best == nil || result.Made.After(best.Made)) {
			best = result
		}
	}
	return best, nil
}

func (s *source) findBlob(ctx context.Context, r ref) (digest cas.Digest, _ error) {
	switch {
	case r.digits == "" || r.scope != "":
	case r.digest != cas.Digest{}:
		if missing, err := s.Store.Missing(ctx, []cas.Digest{r.digest}); err != nil || len(missing) == 0 {
			return r.digest, err
		}
	case s.remote == nil:
		hashes := map[string]bool{}
		for blob, err := range s.disk.Blobs(ctx) {
			if err != nil {
				return digest, err
			}
			if r.starts(blob.Digest.Hex()) {
				digest, hashes[blob.Digest.Hex()] = blob.Digest, true
			}
		}
		if len(hashes) > 1 {
			return digest, ambiguous(r, hashes)
		} else if len(hashes) == 1 {
			return digest, nil
		}
	}
	return digest, s.notFound(ctx, r)
}

func ambiguous(r ref, hashes map[string]bool) error {
	sorted := slices.Sorted(maps.Keys(hashes))
	return fmt.Errorf("%d hashes start with %s, such as %.16s and %.16s; give more digits", len(sorted), r.digits, sorted[0], sorted[1])
}

func (s *source) notFound(ctx context.Context, r ref) error {
	names := s.stepNames()
	onDisk, _ := s.listed(ctx)
	for _, one := range onDisk {
		names = append(names, one.Step)
	}
	advice := "'tq cas ls' lists what it holds"
	member := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, r.name+"/") })
	switch near := workspace.Nearest(r.name, names); {
	case near != r.name && member >= 0:
		advice = fmt.Sprintf("that is a group, so name one of its steps, such as %q", names[member])
	case near == r.name && s.remote != nil:
		advice = "only CI stores results there; add @SCOPE for those of a pull request or a branch"
	case near == r.name:
		advice = "only a pass is stored; run the step, or try --remote"
	case near != "":
		advice = fmt.Sprintf("did you mean %q?", near)
	case s.remote != nil:
		advice = "a server cannot be searched, so give a step's name, a whole key, or HASH/SIZE"
	}
	return fmt.Errorf("%s holds nothing for %q; %s", s.where(), r.text, advice)
}
