package snapshot

import (
	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/fingerprint"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/cause"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/paths"
)

// A verifier compares what the observer saw with what is on disk after the run.
type verifier struct {
	f     *fingerprint.Fingerprinter
	trace *access.Trace
	tick  int64 // when the run began
}

// unchanged fails unless each path is as the step found it, and has been since the run began.
func (v verifier) unchanged(accesses []*access.Access) error {
	seen := v.f.ViewFor(!v.trace.Isolated)
	for _, a := range accesses {
		var node *files.Node
		name, inside := seen.Grants.Layout.Checkout.Rel(a.Path)
		if inside {
			node, _ = seen.Find(name)
		} else {
			name, node = a.Path, seen.Reader.Locate(a.Path)
		}
		info := files.Info{Kind: files.Absent}
		if node != nil {
			info = seen.Reader.Stat(node)
		}
		if a.Unstable || info.Unsettled && fsutil.OpenForWriting(node.Path()) || (!inside || !v.changedByStep(a)) && !v.same(a, info) {
			return cause.FileChanged.Of(name)
		}
	}
	return nil
}

// changedByStep reports whether a step in place has itself replaced what it found at a workspace path.
func (v verifier) changedByStep(a *access.Access) bool {
	return a.Did(access.Write) && !v.trace.Isolated && (!a.Exists || !a.Mode.IsRegular() || a.SHA256 != nil)
}

func (v verifier) same(a *access.Access, now files.Info) bool {
	switch {
	case !a.Exists:
		return now.Kind == files.Absent || now.Kind == files.Other && now.Stamp == files.Stamp{}
	case now.Kind != files.KindOf(a.Mode):
		return false
	case now.Kind == files.File && (now.Stamp.Ctime != a.ChangeTime || now.Stamp.Size != a.Size):
		return false
	case now.Kind == files.File && uint32(now.Stamp.Inode) != uint32(a.Inode):
		return false // a folder was swapped for one whose files were written in the same tick
	}
	return now.Target == a.Target && !now.ChangedSince(v.tick)
}

// takeFromObserver deals with the values that only the observer knows: those of listings,
// and of what a step in place has since changed.
func (v verifier) takeFromObserver() error {
	inPlace := !v.trace.Isolated
	seen := v.f.ViewFor(inPlace)
	layout := seen.Grants.Layout
	for i := range v.trace.Accesses {
		a := &v.trace.Accesses[i]
		path, inside := layout.Checkout.Rel(a.Path)
		if inside && v.changedByStep(a) {
			v.f.Assume(readset.Read{Kind: readset.File, Path: path, Value: valueBefore(layout.Checkout.Root, a)})
		}
		if !inside || !a.Did(access.List) || layout.Private(path) || view.InGitFolder(path) || seen.Unkeyed(path) || seen.Owner(path) == seen.Grants.Step {
			continue
		}
		var names readset.Listing
		for _, entry := range a.Entries {
			if kind := files.KindOf(entry.Type); seen.CountsAsListed(paths.Join(path, entry.Name), kind) {
				names.Add(entry.Name, kind)
			}
		}
		read := readset.Read{Kind: readset.File, Path: path, Listing: true, Value: names.String()}
		if inPlace {
			v.f.Assume(read)
		} else if now, err := v.f.Value(read, false); err != nil {
			return err
		} else if now != read.Value || a.Unstable {
			return cause.ListingChanged.Of(path)
		}
	}
	return nil
}

func valueBefore(root string, a *access.Access) string {
	if !a.Exists {
		return readset.Absent
	}
	digest := cas.Digest{Size: a.Size}
	if a.SHA256 != nil {
		digest.Hash = *a.SHA256
	}
	return fingerprint.ValueIn(root, files.KindOf(a.Mode), a.Mode, digest, a.Target)
}
