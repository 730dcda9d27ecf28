package reach

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path"
	"strings"

	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/executor/traces/internal/outline"
	"github.com/tq/tq/executor/traces/recording"
)

// A Baseline is an earlier commit, as far as it differs from the checkout. A nil one differs in nothing.
type Baseline struct {
	touched  map[string]bool
	holding  map[string]bool   // the folders above a path that came or went
	sources  map[string][]byte // of the sources that were edited
	outlines map[string]oldOutline
}

type oldOutline struct {
	declarations string
	functions    map[string]string
}

// SinceMergeBase compares the checkout with where it parted from a ref.
func SinceMergeBase(ctx context.Context, root, ref string) (*Baseline, error) {
	var failure error
	git := func(args ...string) string {
		cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "safe.directory=*", "--no-optional-locks"}, args...)...)
		var stderr bytes.Buffer
		cmd.Dir, cmd.Stderr = root, &stderr
		out, err := cmd.Output()
		if err != nil && failure == nil {
			failure = fmt.Errorf("cannot compare with %s: git %s: %w: %s; fetch it, or name another", ref, args[0], err, bytes.TrimSpace(stderr.Bytes()))
		}
		return string(out)
	}
	commit := strings.TrimSpace(git("merge-base", "--end-of-options", "HEAD", ref))
	if failure != nil {
		return nil, failure
	}
	changes := strings.Split(git("diff", "-z", "--name-status", "--no-renames", "--relative", commit, "--"), "\x00")
	changes = changes[:len(changes)-1]
	for name := range strings.SplitSeq(git("ls-files", "-z", "--others", "--exclude-standard"), "\x00") {
		if name != "" {
			changes = append(changes, "A", path.Clean(name))
		}
	}
	b := &Baseline{touched: map[string]bool{}, holding: map[string]bool{}, sources: map[string][]byte{}, outlines: map[string]oldOutline{}}
	for ; len(changes) >= 2; changes = changes[2:] {
		name := changes[1]
		b.touched[name] = true
		if changes[0] != "M" {
			for name != "." {
				name = path.Dir(name)
				b.holding[name] = true
			}
		} else if outline.Knows(name) {
			b.sources[name] = []byte(git("cat-file", "blob", commit+":./"+name))
			if parts, err := outline.Parse(name, b.sources[name]); err == nil && !parts.Indivisible {
				b.outlines[name] = oldOutline{parts.Declarations, parts.Hashes()}
			}
		}
	}
	return b, failure
}

// touches reports whether a path changed. A submodule stands for all within it.
func (b *Baseline) touches(name string) bool {
	for ; b != nil && name != "." && name != "/"; name = path.Dir(name) {
		if b.touched[name] {
			return true
		}
	}
	return false
}

// Redefines reports whether the definitions of steps may have changed.
func (b *Baseline) Redefines() bool {
	if b == nil {
		return false
	}
	for name := range b.touched {
		if name == "WORKSPACE" || name == "WORKSPACE.tq" || strings.HasSuffix(name, ".star") {
			return true
		}
	}
	return false
}

// differs reports whether the commit may have had something else than f.
func (b *Baseline) differs(f recording.File) bool {
	switch {
	case b == nil:
		return false
	case f.Read().Listing || f.Value == readset.Absent:
		return b.holding[f.Path] || b.touches(f.Path)
	case !b.touches(f.Path):
		return false
	case f.Aspect == recording.Declarations:
		return b.outlines[f.Path].declarations != f.Value
	case f.Aspect == recording.Header:
		return outline.Header(b.sources[f.Path]) != f.Value
	}
	return true
}

func (b *Baseline) lacks(f recording.Function) bool {
	return b.touches(f.File) && b.outlines[f.File].functions[f.Name] != f.Hash
}
