package actions

import (
	"maps"
	"slices"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/cas"
)

// A movedError names something in a step's key that changed while it ran.
type movedError string

func (e movedError) Error() string { return string(e) + " changed while the step ran" }

// check returns a movedError unless each path is as the step found it, and has been since it began.
func (s *sorter) check() error {
	for _, access := range s.checked {
		name, inside := s.relative(access.Path)
		var node *files.Node
		if inside {
			_, node, _ = s.viewFor(!s.trace.Isolated).seen(name)
		} else {
			name, node = access.Path, s.hostNode(access.Path)
		}
		info := files.Info{Kind: files.Absent}
		if node != nil {
			info = s.view.r.Stat(node)
		}
		if access.Unstable || !s.changedInPlace(access, inside) && !s.stands(access, info) {
			return movedError(name)
		}
	}
	return nil
}

// changedInPlace reports whether the step itself has done away with what it found.
func (s *sorter) changedInPlace(access *Access, inside bool) bool {
	return inside && access.Wrote && !s.trace.Isolated && (!access.Exists || !access.Mode.IsRegular() || access.SHA256 != nil)
}

func (s *sorter) stands(access *Access, info files.Info) bool {
	switch {
	case !access.Exists:
		return info.Kind == files.Absent || info.Kind == files.Other && info.Stamp == files.Stamp{}
	case info.Kind != files.KindOf(access.Mode):
		return false
	case info.Kind == files.File && (info.Stamp.Ctime != access.ChangeTime || info.Stamp.Size != access.Size):
		return false
	case info.Kind == files.File && uint32(info.Stamp.Inode) != uint32(access.Inode):
		return false // a folder was swapped for one whose files were written in the same tick
	}
	return info.Target == access.Target && !changedSince(info, s.before.tick)
}

// values returns the read set, and the stamps that count on this machine.
func (s *sorter) values() (reads, stamps readSet, err error) {
	if err := s.check(); err != nil {
		return nil, nil, err
	}
	if err := s.takeFromObserver(); err != nil {
		return nil, nil, err
	}
	if reads, err = s.revalue(newReadSet(s.reads)); err != nil {
		return nil, nil, err
	}
	fetched := 0
	for _, read := range s.downloads {
		if read.Value, _ = s.value(read, false); read.Value == valuePresent {
			if reads, fetched = append(reads, read), fetched+1; fetched == maxDownloads {
				break
			}
		}
	}
	if stamps, err = s.revalue(newReadSet(s.stamps)); err != nil {
		return nil, nil, err
	}
	// A file may have moved between the first check and its hashing.
	return newReadSet(reads), stamps, s.check()
}

// takeFromObserver settles the values that only the observer can vouch for:
// listings, and what a step in place has since changed.
func (s *sorter) takeFromObserver() error {
	raw := !s.trace.Isolated
	view := s.viewFor(raw)
	for i := range s.trace.Accesses {
		access := &s.trace.Accesses[i]
		path, inside := s.relative(access.Path)
		if !inside {
			continue
		}
		if s.changedInPlace(access, inside) {
			kind, digest := files.Absent, cas.Digest{Size: access.Size}
			if access.Exists {
				kind = files.KindOf(access.Mode)
			}
			if access.SHA256 != nil {
				digest.Hash = *access.SHA256
			}
			s.known[valuedRead{Read{Kind: ReadFile, Path: path}, raw}] = s.valueOf(kind, access.Mode, digest, access.Target)
		}
		if !access.Listed || view.private(path) || view.unkeyedAt(path) || s.owners().of(path) == s.step {
			continue
		}
		read, saw := Read{Kind: ReadFile, Path: path, Listing: true}, view.observedListing(path, access)
		if raw {
			s.known[valuedRead{read, raw}] = saw
		} else if now, err := s.value(read, raw); err != nil {
			return err
		} else if now != saw || access.Unstable {
			return movedError("the list of files in " + path)
		}
	}
	return nil
}

// observedListing leaves out of what the step listed the names that no lookup would count.
func (v *view) observedListing(dir string, access *Access) string {
	var names listing
	for _, name := range slices.Sorted(maps.Keys(access.Entries)) {
		path, kind := join(dir, name), files.KindOf(access.Entries[name])
		if !v.listed(path) {
			continue
		}
		if v.inPlace && !v.everything && v.owners.of(path) != nil || kind == files.Dir && v.scaffolds(path) {
			if in, node, _, reached := v.locate(path); !reached || !v.shows(in, node, path, v.r.Stat(node).Kind) {
				continue
			}
		}
		names.add(name, kind)
	}
	return names.String()
}
