package actions

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/cas"
)

// A stat counts as a read of the content, since a program with a cache of its own looks
// at nothing else. This file has the one exception: documents that a tool stats only
// because it scans their folder.

// skimmable returns the names whose stat says nothing of their content in this run.
func (s *sorter) skimmable() []string {
	var globs []string
	for _, tool := range s.installs {
		globs = append(globs, tool.Skims...)
	}
	if len(globs) == 0 || s.step.AutoOutputs || slices.ContainsFunc(s.trace.Accesses, s.mayHoldFileTimes) {
		return nil
	}
	return globs
}

// mayHoldFileTimes reports whether the step found a file that an earlier run may have
// left, from which it could tell without opening a document that it is unchanged.
func (s *sorter) mayHoldFileTimes(access Access) bool {
	if !access.Looked || !access.Exists || !access.Mode.IsRegular() {
		return false
	}
	path, inside := s.relative(access.Path)
	if !inside {
		return slices.ContainsFunc(s.step.Writable, func(dir string) bool { return within(access.Path, s.hostPath(dir)) })
	}
	if inGitFolder(path) || s.view.private(path) {
		return false
	}
	if s.trace.Isolated {
		return s.view.unkeyedAt(path) && !withinAny(path, s.view.tools.all(s.view).timed)
	}
	_, shown, _ := s.view.seen(path) // in place, any litter may be a cache
	return shown == nil || s.view.unkeyedAt(path)
}

// kindOfRead says how a workspace path enters the key.
func (s *sorter) kindOfRead(access *Access, path string) ReadKind {
	if access.Opened || access.Wrote || !access.Exists || !access.Mode.IsRegular() || !matchesName(s.skims, lastName(path)) {
		return ReadFile
	}
	if _, err := os.Lstat(s.openedMark(path)); !os.IsNotExist(err) {
		return ReadFile
	}
	return readSkimmed
}

// markOpened remembers the documents that a run opened, whether or not it passed. A tool's
// own cache may stand in for them next time, so the marks lie and go with that cache.
func (a *Action) markOpened(trace *Trace) {
	var globs []string
	for _, tool := range a.Project.Tools {
		globs = append(globs, tool.Skims...)
	}
	slices.Sort(globs)
	globs = slices.Compact(globs)
	for _, access := range trace.Accesses {
		if path, inside := a.relative(access.Path); inside && access.Opened && access.Exists && matchesName(globs, lastName(path)) {
			mark := a.openedMark(path)
			// Where no mark can be written, no tool could write its cache.
			_ = os.MkdirAll(filepath.Dir(mark), 0o777)
			_ = os.WriteFile(mark, nil, 0o666)
		}
	}
}

func (a *Action) openedMark(path string) string {
	dir, _ := a.cacheFolder(toolCaches) // held since the launch
	return filepath.Join(dir, ".opened", cas.Sum([]byte(a.root+"\x00"+a.step.Name+"\x00"+path)).Hex())
}

// skimmed is the value of a workspace path, less the content of a file.
func (v *valuer) skimmed(view *view, path string) (string, error) {
	_, node, instead := view.seen(path)
	if node == nil {
		return instead, nil
	}
	info := view.r.Stat(node)
	if info.Kind != files.File {
		return v.ofNode(node, false)
	}
	kind := valueFile
	if info.Stamp.Perm&0o100 != 0 {
		kind = valueExecutable
	}
	if info.Stamp.Size == 0 {
		return kind + "empty", nil
	}
	return kind + "not empty", nil
}
