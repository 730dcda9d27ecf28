// Package session opens what one command works with: the project, its checkout, the stores and the sandbox.
package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/cas/remote"
	"github.com/tq/tq/executor/internal/engine"
	"github.com/tq/tq/executor/internal/machine"
	"github.com/tq/tq/executor/internal/scratch"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/hostpath"
)

// A Session serves one run or preview, and must be closed.
type Session struct {
	Options Options
	Opened  time.Time
	Events  *Events

	Project  *spec.Project
	Mode     *spec.Mode
	Checkout *actions.Checkout
	Policy   scope.Policy
	Store    *disk.Store
	Remote   cas.Remote     // nil if there is none
	Engine   *engine.Engine // likewise
	Scratch  *scratch.Dir
	Machine  *machine.Machine

	unlock       func()    // nil unless it holds the checkout's lock
	killed       time.Time // when a run began whose leftovers this one has cleared
	cachesFailed atomic.Bool
}

// Open loads the workspace, for commands that only look.
func Open(options Options) (*Session, error) { return open(context.Background(), options, false) }

// OpenForRun first waits for any other run in the checkout.
func OpenForRun(ctx context.Context, options Options) (*Session, error) {
	return open(ctx, options, true)
}

func open(ctx context.Context, options Options, exclusive bool) (_ *Session, err error) {
	file, err := workspace.Find(options.Dir)
	if err != nil {
		return nil, err
	}
	root := hostpath.Dir(file)
	s := newSession(options, root)
	defer s.closeOn(&err)
	if exclusive {
		if s.unlock, err = scratch.Lock(ctx, root, s.Events.Emit); err != nil {
			return nil, err
		}
		s.Opened = time.Now()
		if s.killed, err = scratch.Recover(root, true, s.Events.Emit); err != nil {
			return nil, err
		}
	}
	if err := s.openCheckout(); err != nil {
		return nil, err
	}
	load := workspace.Options{Glob: s.Checkout.Glob, Read: s.Checkout.Read, Shuffle: options.Shuffle, UpdateExpectations: options.UpdateExpectations}
	if exclusive {
		load.Derived = s.Checkout.Derived
		s.Machine.ProbeIfUnknown()
	}
	if options.OnLoad != nil {
		options.OnLoad(s.Checkout, &load)
	}
	if s.Project, err = workspace.Load(file, load); err != nil {
		return nil, err
	}
	return s, s.connect()
}

// OpenBare opens the folder options.Dir as if it had a WORKSPACE with only the given steps. It takes no lock.
func OpenBare(options Options, steps ...*spec.Step) (_ *Session, err error) {
	s := newSession(options, options.Dir)
	defer s.closeOn(&err)
	if s.killed, err = scratch.Recover(options.Dir, false, s.Events.Emit); err != nil {
		return nil, err
	}
	if err := s.openCheckout(); err != nil {
		return nil, err
	}
	s.Project = &spec.Project{Root: options.Dir, Steps: steps}
	if s.Project.Tools, err = workspace.Tools(); err != nil {
		return nil, err
	}
	return s, s.connect()
}

func newSession(options Options, root string) *Session {
	return &Session{Options: options, Opened: time.Now(), Events: &Events{handle: options.Emit}, Scratch: &scratch.Dir{Root: root}}
}

func (s *Session) openCheckout() (err error) {
	s.Checkout = actions.OpenCheckout(s.Scratch.Root, s.Options.Environ)
	s.Machine, err = machine.New(s.Scratch, s.Checkout, s.Options.Getenv)
	return err
}

func (s *Session) closeOn(err *error) {
	if *err != nil {
		_ = s.Close()
	}
}

// connect chooses the mode and the policy, and opens the stores. It dials nothing.
func (s *Session) connect() (err error) {
	o, project := s.Options, s.Project
	if s.Mode, err = findMode(project, o.Mode); err != nil {
		return err
	}
	s.Policy, err = scope.Decide(scope.Request{
		Getenv: o.Getenv, ReadFile: os.ReadFile, DefaultBranch: project.DefaultBranch,
		From: o.From, NoCache: o.NoCache || !s.Mode.Cache,
	})
	if err != nil {
		return err
	}
	if o.RemoteExec != "" {
		instance := cmp.Or(s.Policy.Write, scope.Local).Instance(project.Instance)
		client, err := remote.New(remote.Options{Address: o.RemoteExec, Getenv: o.Getenv}, instance)
		if err != nil {
			return fmt.Errorf("remote execution: %w", err)
		}
		s.Engine = &engine.Engine{Client: client, Instance: instance, Platform: project.Platform, Root: project.Root}
	}
	if s.Store, err = OpenStore(o.Getenv); err != nil {
		return err
	}
	s.Remote, err = s.OpenRemote()
	return err
}

// OpenRemote returns a new client of the session's remote, or nil if it has none.
func (s *Session) OpenRemote() (cas.Remote, error) {
	address := cmp.Or(s.Options.Remote, s.Options.Getenv("TQ_REMOTE"), s.Project.Remote, "off")
	if address == "off" {
		return nil, nil
	}
	return OpenRemote(RemoteOptions{
		Address: address, Getenv: s.Options.Getenv,
		Progress: func(done, total int64) { s.Events.Emit(journal.Transfer{Done: done, Total: total}) },
	}, s.Project.Instance)
}

func findMode(project *spec.Project, name string) (*spec.Mode, error) {
	if mode := project.Modes[name]; mode != nil {
		return mode, nil
	}
	if name != "" && name != "default" {
		return nil, workspace.Unknown("mode", name, slices.Sorted(maps.Keys(project.Modes)), "define it with mode() in the WORKSPACE")
	}
	if mode := project.Modes["default"]; mode != nil {
		return mode, nil
	}
	return &spec.Mode{Cache: true}, nil
}

// Close ends the sandbox's helpers, removes the temporary folders and lets the next run in.
func (s *Session) Close() error {
	var errs []error
	if s.Machine != nil {
		errs = append(errs, s.Machine.Close())
	}
	if s.Remote != nil {
		_ = s.Remote.Close() // all that mattered has been answered
	}
	if s.Engine != nil {
		_ = s.Engine.Client.Close()
	}
	errs = append(errs, s.Scratch.Close(s.Events.Warn))
	if s.unlock != nil {
		s.unlock()
	}
	return errors.Join(errs...)
}
