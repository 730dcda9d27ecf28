// Package executor gets a project's steps done: it selects them, looks each up,
// runs the rest in a sandbox, records the passes and delivers their outputs.
//
// It prints nothing, and says what happens through events. No process that it
// starts outlives it, and trouble with a store or a remote changes no verdict.
package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/cas/remote"
	"github.com/tq/tq/executor/internal/engine"
	"github.com/tq/tq/executor/internal/sandbox"
	"github.com/tq/tq/executor/journal"
)

// Init must be the first call in main: the sandbox starts the program again as its helper.
func Init() { sandbox.Init() }

// Options say where to work and with which caches.
type Options struct {
	Dir     string // where the search for a WORKSPACE starts
	Environ []string
	Remote  string   // beats TQ_REMOTE and the WORKSPACE; "off" is none
	From    []string // more scopes to take from
	NoCache bool
	Mode    string
	Emit    func(journal.Event) // may be nil

	Shuffle            string // the seed of the order of each suite's files, or ""
	UpdateExpectations bool

	RemoteExec string // the address of an engine whose workers run the steps that they can, or ""

	ledger  *ledger  // set by Watch for a run
	reading *reading // and for a look
}

// Getenv returns a variable of Environ.
func (o Options) Getenv(name string) string {
	for i := len(o.Environ) - 1; i >= 0; i-- {
		if rest, ok := strings.CutPrefix(o.Environ[i], name); ok && strings.HasPrefix(rest, "=") {
			return rest[1:]
		}
	}
	return ""
}

// A Workspace is a loaded project with its stores. It serves one Run or Preview, and must be closed.
type Workspace struct {
	Project *actions.Project
	Policy  scope.Policy
	Store   *disk.Store
	Remote  *remote.Client // nil if there is none

	options  Options
	opened   time.Time
	mode     *actions.Mode
	checkout *actions.Checkout
	scratch  *scratch
	machine  *machine
	unlock   func()

	engine     *engine.Engine // nil if there is none
	engineLost atomic.Bool
	slotless   sync.Mutex // held by a retry that has lost its worker

	emitMu   sync.Mutex
	warnings []string
}

// Open loads the workspace, for commands that only look.
func Open(options Options) (*Workspace, error) { return open(context.Background(), options, false) }

// OpenForRun first waits for any other run in the checkout.
func OpenForRun(ctx context.Context, options Options) (*Workspace, error) {
	return open(ctx, options, true)
}

func open(ctx context.Context, options Options, exclusive bool) (_ *Workspace, err error) {
	file, err := workspace.Find(options.Dir)
	if err != nil {
		return nil, err
	}
	w := newWorkspace(options, filepath.Dir(file))
	defer w.closeOn(&err)
	if exclusive {
		if err := w.lock(ctx); err != nil {
			return nil, err
		}
		w.opened = time.Now()
		if err := w.recoverScratch(); err != nil {
			return nil, err
		}
	}
	w.checkout = actions.OpenCheckout(w.scratch.root, options.Environ)
	options.ledger.opened(w.checkout)
	load := workspace.Options{Glob: w.checkout.Glob, Read: w.checkout.Read, Shuffle: options.Shuffle, UpdateExpectations: options.UpdateExpectations}
	if w.machine, err = newMachine(w); err != nil {
		return nil, err
	}
	if exclusive {
		load.Spare = w.checkout.Spare
		w.machine.chores.Go(func() { w.machine.lastKnown() }) // a first run has to probe
	}
	if w.Project, err = workspace.Load(file, options.reading.follow(w, load)); err != nil {
		return nil, err
	}
	return w, w.connect()
}

func newWorkspace(options Options, root string) *Workspace {
	return &Workspace{options: options, opened: time.Now(), scratch: &scratch{root: root}}
}

// openBare stands in for a WORKSPACE that holds only the given steps.
func (w *Workspace) openBare(steps ...*actions.Step) (err error) {
	w.checkout = actions.OpenCheckout(w.scratch.root, w.options.Environ)
	w.Project = &actions.Project{Root: w.scratch.root, Steps: steps}
	if w.Project.Tools, err = workspace.Tools(); err != nil {
		return err
	}
	if w.machine, err = newMachine(w); err != nil {
		return err
	}
	return w.connect()
}

func (w *Workspace) closeOn(err *error) {
	if *err != nil {
		_ = w.Close()
	}
}

// connect settles the mode and the policy, and opens the stores. It dials nothing.
func (w *Workspace) connect() (err error) {
	o := w.options
	if w.mode, err = findMode(w.Project, o.Mode); err != nil {
		return err
	}
	w.Policy, err = scope.Decide(scope.Request{
		Getenv: o.Getenv, ReadFile: os.ReadFile, DefaultBranch: w.Project.DefaultBranch,
		From: o.From, NoCache: o.NoCache || !w.mode.Cache,
	})
	if err != nil {
		return err
	}
	if err := w.connectEngine(); err != nil {
		return err
	}
	if w.Store, err = OpenStore(o.Getenv); err != nil {
		return err
	}
	if address := cmp.Or(o.Remote, o.Getenv("TQ_REMOTE"), w.Project.Remote); address != "" && address != "off" {
		w.Remote, err = remote.New(remote.Options{
			Address: address, Instance: w.sharedScope().Instance(w.Project.Instance), Getenv: o.Getenv,
			Progress: func(done, total int64) { w.emit(journal.Transfer{Done: done, Total: total}) },
		})
	}
	return err
}

// sharedScope is the scope under which the run deals with a remote's blobs.
func (w *Workspace) sharedScope() scope.Scope {
	if own := w.Policy.Write; own != "" && own != scope.Local {
		return own
	}
	return scope.Trusted
}

// OpenStore opens the disk store that TQ_CACHE_DIR and TQ_CACHE_SIZE describe.
func OpenStore(getenv func(string) string) (*disk.Store, error) {
	limit := uint64(10 << 30)
	if text := getenv("TQ_CACHE_SIZE"); text != "" {
		var err error
		if limit, err = humanize.ParseBytes(text); err != nil || int64(limit) <= 0 {
			return nil, fmt.Errorf("TQ_CACHE_SIZE=%q is not a size; write one such as 10GiB or 500MB", text)
		}
	}
	dir := getenv("TQ_CACHE_DIR")
	if dir == "" {
		caches, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("no place for the store: %w; set TQ_CACHE_DIR", err)
		}
		dir = filepath.Join(caches, "tq")
	}
	return disk.Open(dir, int64(limit))
}

func (w *Workspace) newCache() *actions.Cache {
	var shared cas.Store
	if w.Remote != nil {
		shared = w.Remote
	}
	return actions.NewCache(w.checkout, actions.Config{
		Project: w.Project, Policy: w.Policy, ModeEnv: w.mode.Env, Store: w.Store, Remote: shared, Engine: w.options.RemoteExec,
		Abilities: w.machine.abilities, Machine: w.machine.circumstances,
		Ask: w.ask, Scratch: w.emptyCache, Warn: w.warn,
	})
}

// leave waits for the uploads, keeps what was learned of the files, ends the sandbox and tends the store.
func (w *Workspace) leave(ctx context.Context, cache *actions.Cache) {
	var saving sync.WaitGroup
	saving.Go(func() {
		if err := w.checkout.Save(); err != nil {
			w.warn(err.Error())
		}
	})
	saving.Go(func() {
		if err := w.machine.close(); err != nil {
			w.warn(err.Error())
		}
	})
	cache.Close()
	if err := w.Store.Trim(ctx); err != nil && ctx.Err() == nil {
		w.warn("the store cannot be kept to its size: " + err.Error())
	}
	saving.Wait()
}

func (w *Workspace) emit(event journal.Event) {
	if w.options.Emit != nil {
		w.emitMu.Lock()
		defer w.emitMu.Unlock()
		w.options.Emit(event)
	}
}

// warn says a thing once.
func (w *Workspace) warn(text string) {
	w.emitMu.Lock()
	defer w.emitMu.Unlock()
	for _, said := range w.warnings {
		if said == text {
			return
		}
	}
	w.warnings = append(w.warnings, text)
	if w.options.Emit != nil {
		w.options.Emit(journal.Warning{Text: text})
	}
}

// Close ends the sandbox's helpers, removes the temporary folders and lets the next run in.
func (w *Workspace) Close() error {
	var errs []error
	if w.machine != nil {
		errs = append(errs, w.machine.close())
	}
	if w.Remote != nil {
		_ = w.Remote.Close() // all that mattered has been answered
	}
	if w.engine != nil {
		_ = w.engine.Client.Close()
	}
	errs = append(errs, w.scratch.close())
	if w.unlock != nil {
		w.unlock()
	}
	return errors.Join(errs...)
}
