package session

import (
	"context"
	"errors"
	"os"
	"sync"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/executor/internal/machine"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// NewCache returns a cache of actions over the session's stores.
func (s *Session) NewCache() *actions.Cache { return s.newCache(s.Checkout) }

// NewPreviewCache is NewCache with a picture of the checkout of its own, which is never saved.
func (s *Session) NewPreviewCache() *actions.Cache {
	return s.newCache(actions.OpenCheckout(s.Scratch.Root, s.Options.Environ))
}

func (s *Session) newCache(checkout *actions.Checkout) *actions.Cache {
	return actions.NewCache(checkout, actions.Config{
		Project: s.Project, Policy: s.Policy, ModeEnv: s.Mode.Env, Store: s.Store, Remote: s.Remote, Engine: s.Options.RemoteExec,
		Abilities: s.Machine.Abilities, Machine: s.Machine.Identity, EmptyCache: s.emptyCache, Warn: s.Events.Warn, Killed: s.killed,
		NoReuse: s.Options.Getenv("TQ_REUSE") == "0",
		Ask: func(ctx context.Context, dir, path string, args []string) (string, error) {
			return machine.Ask(ctx, s.Options.Environ, dir, path, args)
		},
	})
}

// Finish waits for a cache's uploads, keeps what was learned of the files, ends the sandbox and trims the store.
func (s *Session) Finish(ctx context.Context, cache *actions.Cache) {
	var saving sync.WaitGroup
	for _, do := range []func() error{s.Checkout.Save, s.Machine.Close} {
		saving.Go(func() {
			if err := do(); err != nil {
				s.Events.Warn(err.Error())
			}
		})
	}
	cache.Close()
	if err := s.Store.Trim(ctx); err != nil && ctx.Err() == nil {
		s.Events.Warn("the store cannot be kept to its size: " + err.Error())
	}
	saving.Wait()
}

// UsesStoreCaches reports whether a step that starts now gets its cache folders from the store.
func (s *Session) UsesStoreCaches() bool { return !s.cachesFailed.Load() }

// DropFailingCaches reports whether the cache folders in the store are deleted or full, and then does without them.
func (s *Session) DropFailingCaches(cache *actions.Cache) bool {
	err := s.Store.CheckCaches()
	if err != nil {
		s.Events.Warn(err.Error() + "; the rest of this run has empty caches")
		s.cachesFailed.Store(true)
		cache.DropCaches()
	}
	return err != nil
}

// emptyCache returns an empty folder for a run that starts cold. It lies in the
// store where it can, so that the step finds nothing new in the workspace.
func (s *Session) emptyCache(name string) (string, error) {
	// Without the lock, nothing keeps another process from using the same name.
	if s.unlock == nil || s.cachesFailed.Load() {
		return s.Scratch.NewFolder()
	}
	dir, release, err := s.Store.Cache("cold " + s.Scratch.Root + " " + name)
	if err != nil {
		return s.Scratch.NewFolder()
	}
	s.Scratch.AtClose(func() {
		_ = emptyFolder(dir)
		release()
	})
	return dir, emptyFolder(dir)
}

func emptyFolder(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, fsutil.RemoveAll(hostpath.Join(dir, entry.Name())))
	}
	return err
}
