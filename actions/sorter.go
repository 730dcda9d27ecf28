package actions

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tq/tq/actions/internal/files"
)

// neverKeyed is the host paths whose content says nothing about a step, or moves by itself.
var neverKeyed = []string{
	"/proc", "/sys", "/dev", "/run", "/var/run", "/var/lock",
	"/etc/ld.so.cache", "/etc/resolv.conf", "/etc/hosts", "/etc/hostname", "/etc/mtab",
}

// maxDownloads is how many of a fetch's paths, the shallowest, must exist for it to count as done.
const maxDownloads = 4000

// A sorter turns the accesses of an observed step into its read set.
type sorter struct {
	*valuer
	trace *Trace

	reads     []Read
	stamps    []Read // tools' and the platform's files, which count on this machine only
	downloads []Read
	checked   []*Access // those whose path must not have moved

	search   searchDirs
	covered  map[string]bool // the links and files that a program's or a folder's own read stands for
	holders  map[string]bool // host folders that something was sought in
	found    map[string]bool // the folders that were there before the step
	installs []toolFolders
	skims    []string
}

type toolFolders struct {
	*install
	folders, packages, downloads, unkeyed []toolFolder
}

func (v *valuer) sort(trace *Trace) (*sorter, error) {
	s := &sorter{valuer: v, trace: trace, search: v.searchDirs(v.view.r), covered: map[string]bool{}, holders: map[string]bool{}, found: map[string]bool{v.root: true}}
	for _, link := range s.search.links {
		s.covered[link] = true
	}
	if !trace.Isolated {
		s.add(ReadHow, howInPlace)
	}
	if err := s.findTools(); err != nil {
		return nil, err
	}
	s.skims = s.skimmable()
	for i := range trace.Accesses {
		if dir, _ := split(trace.Accesses[i].Path); trace.Accesses[i].depends() {
			s.holders[dir] = true
			if trace.Accesses[i].Mode.IsDir() {
				s.found[trace.Accesses[i].Path] = true
			}
		}
	}
	for i := range trace.Accesses {
		access := &trace.Accesses[i]
		if path, inside := v.relative(access.Path); inside {
			s.sortWorkspace(access, path)
		} else {
			s.sortHost(access)
		}
	}
	slices.SortStableFunc(s.downloads, func(a, b Read) int { return depthOf(a.Path) - depthOf(b.Path) })
	return s, nil
}

func (s *sorter) add(kind ReadKind, path string) {
	s.reads = append(s.reads, Read{Kind: kind, Path: path})
}

// addAccess adds to reads what an access learned of a path.
func addAccess(reads []Read, kind ReadKind, path string, access *Access) []Read {
	reads = append(reads, Read{Kind: kind, Path: path})
	if access.Listed {
		reads = append(reads, Read{Kind: kind, Path: path, Listing: true})
	}
	return reads
}

// findTools keys the tools whose programs the step ran, under whatever path.
func (s *sorter) findTools() error {
	names := map[string]bool{}
	for _, access := range s.trace.Accesses {
		if access.Exists && (access.Ran || access.Passed && files.KindOf(access.Mode) == files.Link) {
			names[filepath.Base(access.Path)] = true
		}
	}
	ran := slices.Collect(maps.Keys(names))
	for _, tool := range s.Project.Tools {
		if !slices.ContainsFunc(ran, func(name string) bool { return matchesName(tool.Programs, name) }) {
			continue
		}
		in := s.install(s.view.r, tool)
		if in == nil {
			continue
		}
		if _, err := in.identity(s.ctx); err != nil {
			return err
		}
		folders := func(templates []string) []toolFolder { return in.folders(s.ctx, s.tree.Reader(), templates, s.covered) }
		s.installs = append(s.installs, toolFolders{in, folders(tool.Folders), folders(tool.Packages), folders(tool.Downloads), folders(tool.Unkeyed)})
		s.add(ReadTool, tool.Name)
	}
	return nil
}

func (s *sorter) sortWorkspace(access *Access, path string) {
	view := s.viewFor(!s.trace.Isolated)
	if view.private(path) || view.unkeyedAt(path) || s.owners().of(path) == s.step {
		return
	}
	if !access.depends() {
		// Within a folder that the step made, the folder's absence says it all.
		if dir, _ := split(access.Path); access.Wrote && s.found[dir] {
			s.add(readWritten, path)
		}
		return
	}
	s.sortProgram(access)
	// Such a folder comes and goes with what tq lays in it, which is no input.
	madeForUs := view.scaffolds(path) && (access.Mode.IsDir() || !access.Exists && access.Wrote) &&
		(!view.inPlace || !access.Exists || s.owners().outputs[s.step].reaches(path) || leadsToAny(path, view.mounts))
	if !madeForUs && path != "." {
		s.add(s.kindOfRead(access, path), path)
		s.checked = append(s.checked, access)
	}
	if access.Listed {
		s.reads = append(s.reads, Read{Kind: ReadFile, Path: path, Listing: true})
	}
}

// sortProgram keys a name that was sought in a folder of PATH, and reports whether that says all about the access.
func (s *sorter) sortProgram(access *Access) bool {
	paths, all := []string{access.Path}, true
	if !access.Exists && leadsToAny(access.Path, s.search.dirs) {
		paths = nil
		for _, rest := range access.Beyond {
			paths = append(paths, filepath.Join(access.Path, rest))
		}
	}
	for _, path := range paths {
		dir, name := split(path)
		if !slices.Contains(s.search.dirs, dir) || access.Mode.IsDir() {
			all = false
			continue
		}
		found := s.lookPath(s.view.r, name)
		if access.Exists && found.dir != dir {
			return false // reached by its path, or no program
		}
		s.add(ReadProgram, name)
		if access.Exists {
			s.covered[found.file] = true
			for _, link := range found.way {
				s.covered[link] = true
			}
		}
	}
	return all
}

func (s *sorter) sortHost(access *Access) {
	path := access.Path
	if s.outsideKey(path) || s.sortInTool(access) || !access.depends() || access.Wrote && !access.Denied && !access.Exists {
		return
	}
	dir, name := split(path)
	switch {
	case within(s.root, path):
	case s.covered[path] || s.sortProgram(access):
		if access.Exists {
			s.stampOnly(access)
		}
	case within(s.root, dir) && (!access.Exists || access.Mode.IsRegular()):
		s.add(ReadAbove, name)
		s.stampOnly(access) // it may have been sought by its absolute path
	case inSystemFolder(path) && !s.amongPackages(path):
		s.stampOnly(access)
	case access.Mode.IsDir() && !access.Listed && (s.holders[path] || !access.Looked || s.leadsToKnown(path)):
	case within(s.root, dir) && access.Mode.IsDir() && !access.Listed:
		s.add(ReadAbove, name)
	case access.Mode.IsDir() && slices.Contains(s.search.dirs, path):
		s.stampOnly(access)
	default:
		s.reads = addAccess(s.reads, ReadHost, path, access)
		s.checked = append(s.checked, access)
		// It may have been reached from the root, and another checkout has other neighbours.
		if near, _ := filepath.Rel(s.root, path); s.isNearby(path) {
			s.reads = addAccess(s.reads, ReadNearby, near, access)
		}
	}
}

func (s *sorter) stampOnly(access *Access) {
	if access.Listed || !access.Mode.IsDir() {
		s.stamps = addAccess(s.stamps, readStamp, access.Path, access)
		s.checked = append(s.checked, access)
	}
}

func (s *sorter) outsideKey(path string) bool {
	return withinAny(path, neverKeyed) || withinAny(path, s.before.unkeyed)
}

// sortInTool reports whether an access lies in the folders of a tool that the step ran.
func (s *sorter) sortInTool(access *Access) bool {
	path := access.Path
	holder := func(folders []toolFolder) (toolFolder, bool) {
		i := slices.IndexFunc(folders, func(f toolFolder) bool { return within(path, f.path) })
		if i < 0 {
			return toolFolder{}, false
		}
		return folders[i], true
	}
	for _, tool := range s.installs {
		if _, ok := holder(tool.unkeyed); ok {
			return true
		}
		if folder, ok := holder(tool.downloads); ok {
			if s.step.Network {
				s.downloads = append(s.downloads, Read{Kind: readDownload, Path: toolPath(tool.Name, folder, path)})
			} else if access.Looked && access.Exists && access.Mode.IsRegular() && !access.Wrote {
				s.stampOnly(access)
			}
			return true
		}
	}
	if !access.depends() {
		return false
	}
	for _, tool := range s.installs {
		folder, isPackage := holder(tool.packages)
		if !isPackage {
			folder, isPackage = holder(tool.folders)
			isPackage = isPackage && hasSegment(path[len(folder.path):], tool.Packages)
		}
		if isPackage {
			s.reads = addAccess(s.reads, ReadPackage, toolPath(tool.Name, folder, path), access)
			s.checked = append(s.checked, access)
			return true
		}
	}
	for _, tool := range s.installs {
		if _, ok := holder(tool.folders); ok {
			if !s.covered[path] {
				s.sortProgram(access)
			}
			s.stampOnly(access)
			return true
		}
	}
	return false
}

func hasSegment(path string, names []string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		if slices.Contains(names, segment) {
			return true
		}
	}
	return false
}

// amongPackages reports whether a path holds installed packages of a tool, though
// not of the install that PATH selects.
func (s *sorter) amongPackages(path string) bool {
	return slices.ContainsFunc(s.Project.Tools, func(tool *Tool) bool { return len(tool.Packages) > 0 && hasSegment(path, tool.Packages) })
}

// leadsToKnown reports whether a folder lies on the way to one whose location is not keyed.
func (s *sorter) leadsToKnown(dir string) bool {
	if leadsToAny(dir, s.search.dirs) || leadsToAny(dir, s.before.unkeyed) || leadsToAny(dir, s.trace.Private) {
		return true
	}
	return slices.ContainsFunc(s.installs, func(tool toolFolders) bool {
		return slices.ContainsFunc(slices.Concat(tool.folders, tool.packages, tool.downloads, tool.unkeyed), func(f toolFolder) bool { return within(f.path, dir) })
	})
}

// isNearby reports whether a host path shares a folder with the root.
func (s *sorter) isNearby(path string) bool {
	top, _, _ := strings.Cut(path[1:], "/")
	if depthOf(s.root) > 2 {
		return within(s.root, "/"+top)
	}
	return !slices.Contains([]string{"usr", "opt", "var", "home", "root", "nix", "snap", "srv", "mnt", "tmp"}, top)
}
