package actions

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
)

// Withdraw is for a step whose command has failed by itself. It ends, for the readers
// of the run's own scope, every pass that a lookup would have found, and returns
// the key of one.
func (a *Action) Withdraw(ctx context.Context) (key cas.Key, found bool) {
	a.state.update(a.step.Name, func(r *record) { r.notStored, r.memo = "", nil })
	if !a.Stores() {
		return key, false
	}
	l, err := a.newLookup(ctx)
	if err != nil {
		return key, false
	}
	l.auditing, l.scopes = true, slices.Compact(slices.Concat([]scope.Scope{a.Policy.Write}, a.Policy.Take, []scope.Scope{scope.Trusted}))
	passes := map[cas.Key]*Result{}
	for pass := range l.passes {
		key, passes[pass.Key] = pass.Key, pass
	}
	for _, pass := range passes {
		withdrawal := &Result{Step: a.step.Name, Key: pass.Key, Scope: a.Policy.Write, Withdrawn: true, Made: time.Now(), TTL: a.step.TTL,
			Commit: cmp.Or(a.Policy.Commit, a.head()), RunURL: a.Policy.RunURL, files: map[string]cas.Digest{}}
		action := l.base.action(cas.Sum(pass.reads.encode()))
		var err error
		for name, data := range map[string][]byte{actionFile: action, commandFile: l.base.commandBytes} {
			digest, putErr := a.putBytes(ctx, data)
			withdrawal.files[name], err = digest, cmp.Or(err, putErr)
		}
		if err = cmp.Or(err, a.onDisk(withdrawal.Scope).file(ctx, l.base, action, withdrawal)); err != nil {
			a.diskFailed(err)
		}
		a.upload(ctx, l.base, action, withdrawal)
	}
	return key, len(passes) > 0
}
