package cascmd

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/internal/command"
	"github.com/tq/tq/internal/hostpath"
)

// A source is the store that a command looks at, and the checkout around it, if any.
type source struct {
	address       string // "" for the disk
	instance      string
	instanceGiven bool
	asJSON        bool
	out, notes    io.Writer

	actions.Catalog
	disk   *disk.Store
	remote cas.Remote
	scopes []scope.Scope // those that a run here would use
	layers []scope.Scope // those whose blobs Store reads, besides trusted
	root   string        // "" outside a checkout
	// project is empty outside a checkout, and where the WORKSPACE is at fault.
	project spec.Project
	listed  func(context.Context) ([]stored, error)
}

func (s *source) open() (err error) {
	if s.disk, err = session.OpenStore(os.Getenv); err != nil {
		return err
	}
	// A WORKSPACE at fault matters only if it was to say where the server's results are.
	if err := s.loadProject(); err != nil && s.address != "" && !s.instanceGiven {
		return err
	}
	if !s.instanceGiven {
		s.instance = s.project.Instance
	}
	policy, err := scope.Decide(scope.Request{Getenv: os.Getenv, ReadFile: os.ReadFile, DefaultBranch: s.project.DefaultBranch})
	if err != nil {
		return err
	}
	s.scopes = slices.Compact([]scope.Scope{cmp.Or(policy.Write, scope.Trusted), scope.Trusted})
	s.Catalog = actions.Catalog{Store: s.disk, Instance: s.instance}
	var once sync.Once
	var all []stored
	var listErr error
	s.listed = func(ctx context.Context) ([]stored, error) {
		once.Do(func() { all, listErr = s.list(ctx) })
		return slices.Clone(all), listErr
	}
	if s.address == "" {
		return nil
	}
	return s.connect()
}

func (s *source) loadProject() error {
	file, err := workspace.Find(".")
	if err != nil {
		return nil //nolint:nilerr // none is needed
	}
	s.root = hostpath.Dir(file)
	checkout := actions.OpenCheckout(s.root, command.Environ())
	project, err := workspace.Load(file, workspace.Options{Glob: checkout.Glob, Read: checkout.Read})
	if err == nil {
		s.project = *project
	}
	return err
}

func (s *source) connect() (err error) {
	if s.address == configured {
		if s.address = cmp.Or(os.Getenv("TQ_REMOTE"), s.project.Remote, "off"); s.address == "off" {
			return errors.New("no remote is set; give --remote ADDR, or set TQ_REMOTE")
		}
	}
	s.scopes = slices.DeleteFunc(s.scopes, func(in scope.Scope) bool { return in == scope.Local })
	if s.remote, err = session.OpenRemote(session.RemoteOptions{Address: s.address, Getenv: os.Getenv}, s.instance); err != nil {
		return err
	}
	s.Store = s.remote.In(scope.Trusted.Instance(s.instance))
	s.readBlobsOf(s.scopes)
	return nil
}

// readBlobsOf adds to where blobs are sought, since a remote may keep those of each scope apart.
func (s *source) readBlobsOf(scopes []scope.Scope) {
	for _, in := range scopes {
		if in != scope.Trusted && !slices.Contains(s.layers, in) {
			s.Store, s.layers = cas.Over(s.remote.In(in.Instance(s.instance)), s.Store), append(s.layers, in)
		}
	}
}

func (s *source) close() {
	if s.remote != nil {
		_ = s.remote.Close() // all that mattered has been answered
	}
}

// where names the store in a message.
func (s *source) where() string { return cmp.Or(s.address, s.disk.Dir()) }

// A stored is a result on disk, with its place there.
type stored struct {
	*actions.Result
	entry disk.ResultEntry
}

// list returns the disk's results, newest first: those of every project, unless --instance names one.
func (s *source) list(ctx context.Context) (all []stored, err error) {
	for entry, err := range s.disk.Results(ctx) {
		if err != nil {
			return nil, err
		}
		if result, ok := s.Parse(entry.Result); ok && (!s.instanceGiven || entry.Instance == result.Scope.Instance(s.instance)) {
			entry.Result = nil
			all = append(all, stored{result, entry})
		}
	}
	slices.SortStableFunc(all, func(a, b stored) int { return newestFirst(a.Result, b.Result) })
	return all, nil
}

func newestFirst(a, b *actions.Result) int {
	return cmp.Or(b.Made.Compare(a.Made), strings.Compare(a.Step, b.Step))
}

// history yields the steps of the checkout's kept runs, newest first. A run whose record is damaged is left out.
func (s *source) history() iter.Seq2[*journal.Run, *journal.Step] {
	return func(yield func(*journal.Run, *journal.Step) bool) {
		if s.root == "" {
			return
		}
		ids, _ := journal.List(s.root)
		for _, id := range ids {
			run, err := journal.Read(s.root, id)
			if err != nil {
				continue
			}
			for _, step := range run.Steps {
				if !yield(run, step) {
					return
				}
			}
		}
	}
}

func (s *source) stepNames() (names []string) {
	for _, step := range s.project.Steps {
		names = append(names, step.Name)
	}
	return names
}
