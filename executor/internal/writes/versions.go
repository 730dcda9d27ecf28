package writes

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/executor/internal/deliver"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// The sources are looked at this often, or less often if that would take over a fifth of the time.
const (
	lookInterval = 10 * time.Millisecond
	restPerLook  = 4
)

// versioned is a run in place of a step that edits sources. It may overwrite what a person has
// written, so each content that a source has, and that git does not, is copied first.
type versioned struct {
	Run
	checkout *Checkout
	sources  []source
	stop     func()
	err      error
}

// A source is a file with the contents that it has had, the oldest first.
type source struct {
	path   string
	seen   fsutil.Status
	copies []string
	saves  int // the index of the first copy that was made while the step ran
}

// keepVersions copies the uncommitted sources, and then each source that changes until the run is delivered or rejected.
func keepVersions(c *Checkout, l *actions.Launch, run Run) (Run, error) {
	inGit, err := l.Sources()
	if err != nil {
		return nil, err
	}
	v := &versioned{Run: run, checkout: c}
	for path, held := range inGit {
		s := source{path: path}
		if held {
			s.seen, _ = fsutil.Lstat(hostpath.Join(c.Root, path))
		} else if err := v.look(&s); err != nil {
			return nil, err
		}
		s.saves = len(s.copies)
		v.sources = append(v.sources, s)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	v.stop = func() { cancel(); <-done }
	go func() {
		defer close(done)
		v.follow(ctx)
	}()
	return v, nil
}

// follow polls, because macOS must hold a file open to report its changes.
func (v *versioned) follow(ctx context.Context) {
	for rest := lookInterval; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(rest):
		}
		start := time.Now()
		for i := range v.sources {
			v.err = cmp.Or(v.err, v.look(&v.sources[i]))
		}
		rest = max(lookInterval, restPerLook*time.Since(start))
	}
}

// look copies a source if it has changed since the last look.
func (v *versioned) look(s *source) error {
	path := hostpath.Join(v.checkout.Root, s.path)
	now, err := fsutil.Lstat(path)
	if err != nil || now == s.seen || !now.Mode.IsRegular() {
		return nil
	}
	file, err := fsutil.Open(path, os.O_RDONLY)
	if err != nil {
		return nil // it is gone or held by its writer, and the next look tries again
	}
	defer file.Close()
	name, err := v.checkout.Scratch.Name("")
	if err == nil {
		err = fsutil.Create(name, func(to *os.File) error {
			_, err := io.Copy(to, file)
			return cmp.Or(err, to.Chmod(now.Mode.Perm()|0o600))
		})
	}
	if s.seen = now; err != nil {
		return fmt.Errorf("no copy of %s could be kept: %w", s.path, err)
	}
	s.copies = append(s.copies, name)
	return nil
}

func (v *versioned) Deliver(ctx context.Context, trace *access.Trace, made *actions.Outputs, kept string) (Report, error) {
	v.stop()
	return v.displace(v.Run.Deliver(ctx, trace, made, kept))
}

func (v *versioned) Reject(trace *access.Trace, kept string) (Report, error) {
	v.stop()
	return v.displace(v.Run.Reject(trace, kept))
}

// displace keeps the copies that hold something which is no longer in the checkout, and adds them to the report.
func (v *versioned) displace(report Report, err error) (Report, error) {
	old := v.checkout.displacer()
	slices.SortFunc(v.sources, func(a, b source) int { return cmp.Compare(a.path, b.path) })
	for _, s := range v.sources {
		for _, i := range s.lost(v.checkout.Root) {
			if i < s.saves {
				err = cmp.Or(err, old.Displace(s.copies[i], s.path))
				continue
			}
			meanwhile := &deliver.Displacer{Folder: old.Folder + "-meanwhile"}
			err = cmp.Or(err, meanwhile.Displace(s.copies[i], s.path))
			for _, where := range v.checkout.report(meanwhile).Displaced {
				report.note("%s was written twice while it ran; if the first was your save, that is in %s", s.path, where)
			}
		}
	}
	if v.err != nil {
		report.note("%v", v.err)
	}
	v.sources = nil
	report.Displaced = append(report.Displaced, v.checkout.report(old).Displaced...)
	return report, err
}

// lost returns the indexes of the copies that the file's next content does not keep.
func (s source) lost(root string) (indexes []int) {
	next := hostpath.Join(root, s.path)
	for i, name := range slices.Backward(s.copies) {
		// A copy that was made while the step ran may be of a write that had only begun.
		if same, isStart := compare(name, next); !same && (i < s.saves || !isStart) {
			indexes, next = append(indexes, i), name
		}
	}
	slices.Reverse(indexes)
	return indexes
}
