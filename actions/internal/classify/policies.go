package classify

import (
	"context"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"

	"github.com/tq/tq/actions/internal/toolchain"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/paths"
)

// A classifier holds the policies that the table of rules names, and collects what they decide.
type classifier struct {
	Input
	ctx  context.Context
	root string
	seen *view.View // as the step found things: in place or isolated
	out  Reads

	path     toolchain.SearchPath
	installs []*toolchain.Install // the tools that the step ran
	skims    []string
	git      gitUse
	times    timeUse
	err      error

	covered   map[string]bool // links and files for which the read of a program or a tool stands
	toolRoots []string
	searched  map[string]bool // folders in which the step sought something
	existed   map[string]bool // folders that were there before the step
}

type toolFolder struct {
	toolchain.Folder
	tool *spec.Tool
}

func (f toolFolder) pathOf(a *access.Access) string {
	return readset.InTool(f.tool.Name, f.Template, strings.TrimPrefix(a.Path[len(f.Path):], "/"))
}

func newClassifier(ctx context.Context, in Input) *classifier {
	root := in.View.Grants.Layout.Checkout.Root
	c := &classifier{
		Input: in, ctx: ctx, root: root, seen: in.View, path: in.Tools.SearchPath(in.View.Reader),
		covered: map[string]bool{}, searched: map[string]bool{}, existed: map[string]bool{root: true},
	}
	c.cover(c.path.Links...)
	if !in.Trace.Isolated {
		c.seen = in.View.InPlace()
		c.key(readset.How.Of(readset.InPlace))
	}
	for i := range in.Trace.Accesses {
		if a := &in.Trace.Accesses[i]; a.Did(access.Depends) {
			c.searched[paths.Dir(a.Path)] = true
			if a.Mode.IsDir() {
				c.existed[a.Path] = true
			}
		}
	}
	return c
}

func (c *classifier) key(read readset.Read) { c.out.Keyed = append(c.out.Keyed, read) }

func (c *classifier) cover(paths ...string) {
	for _, path := range paths {
		c.covered[path] = true
	}
}

// record adds to reads what an access learned of its path, under the given name.
func (c *classifier) record(reads *[]readset.Read, kind readset.Kind, path string, a *access.Access) {
	*reads = append(*reads, kind.Of(path))
	if a.Did(access.List) {
		*reads = append(*reads, kind.ListingOf(path))
	}
	c.out.Checked = append(c.out.Checked, a)
}

// stamp keeps an access out of the key, but reruns the step on this machine if the file changes.
func (c *classifier) stamp(a *access.Access) {
	if a.Did(access.List) || !a.Mode.IsDir() {
		c.record(&c.out.Stamps, readset.Stamp, a.Path, a)
	}
}

// findTools keys the tools whose programs the step ran, under whatever path.
func (c *classifier) findTools() error {
	names := map[string]bool{}
	for _, a := range c.Trace.Accesses {
		if a.Exists && (a.Did(access.Exec) || a.Did(access.Traverse) && a.Mode.Type() == fs.ModeSymlink) {
			names[paths.Base(a.Path)] = true
		}
	}
	ran := slices.Collect(maps.Keys(names))
	for _, tool := range c.Tools.Tools() {
		if !slices.ContainsFunc(ran, func(name string) bool { return paths.MatchesName(tool.Programs, name) }) && !c.openedLocation(tool) {
			continue
		}
		if in := c.Tools.Install(c.View.Reader, tool); in != nil {
			if _, err := in.Identity(c.ctx); err != nil {
				return err
			}
			c.installs = append(c.installs, in)
			c.key(readset.Tool.Of(tool.Name))
		}
	}
	return nil
}

// openedLocation reports whether the step read a file in a folder that the user has named for a tool.
func (c *classifier) openedLocation(tool *spec.Tool) bool {
	for _, location := range tool.Locations {
		if dir := c.View.Grants.Layout.Checkout.Env[location.Name]; hostpath.IsAbs(dir) {
			dir = fsutil.RealPath(hostpath.Clean(dir))
			if slices.ContainsFunc(c.Trace.Accesses, func(a access.Access) bool { return a.Exists && a.Did(access.Open) && paths.Within(a.Path, dir) }) {
				return true
			}
		}
	}
	return false
}

// toolFolders resolves one list of templates for each tool that the step ran.
func (c *classifier) toolFolders(templates func(*spec.Tool) []string) (all []toolFolder) {
	r := c.View.Grants.Layout.Checkout.Tree.Reader()
	for _, in := range c.installs {
		for _, folder := range in.Folders(c.ctx, r, templates(in.Tool)) {
			c.cover(folder.Links...)
			all, c.toolRoots = append(all, toolFolder{folder, in.Tool}), append(c.toolRoots, folder.Path)
		}
	}
	return all
}

// workspacePath keys a path relative to the root, unless it is a cache's or the step's own output.
func (c *classifier) workspacePath(a *access.Access) {
	g := c.View.Grants
	path, _ := paths.Rel(c.root, a.Path)
	if g.Layout.Private(path) || c.seen.Unkeyed(path) {
		return
	}
	if g.Layout.Owners.Of(path) == g.Step && c.seen.Owner(path) == g.Step {
		// Its old outputs are out of its sight, but git may come to track a file among them.
		// Within an output folder that the step made, the absence of that folder says it all.
		if top := g.Layout.Owners.Of(paths.Dir(path)) != g.Step; !a.Exists && (top || a.Did(access.Depends) && c.existed[paths.Dir(a.Path)]) {
			c.key(readset.File.Of(path))
		}
		return
	}
	if !a.Did(access.Depends) {
		// Within a folder that the step made, the absence of that folder says it all.
		if a.Did(access.Write) && c.existed[paths.Dir(a.Path)] {
			c.key(readset.Written.Of(path))
		}
		return
	}
	c.program(a)
	// Such a folder comes and goes with the caches and outputs that tq puts in it, which are no inputs.
	madeByTq := c.seen.MadeByTq(path) && (a.Mode.IsDir() || !a.Exists && a.Did(access.Write)) &&
		(c.Trace.Isolated || !a.Exists || g.Outputs().Reaches(path) || paths.HoldsAny(path, g.Mounts))
	if !madeByTq && path != "." {
		kind := readset.File
		if !a.Did(access.Open|access.Write) && a.Exists && a.Mode.IsRegular() && c.skimmed(a, path) {
			kind = readset.Skimmed
		} else {
			c.noteTimes(a, path)
		}
		c.key(kind.Of(path))
		c.out.Checked = append(c.out.Checked, a)
	}
	if a.Did(access.List) {
		c.key(readset.File.ListingOf(path))
	}
}

// download leaves a tool's downloads out of the key, as a lock file pins them. A step that
// fetches them is done only while they are there.
func (c *classifier) download(a *access.Access, f toolFolder) {
	if step := c.View.Grants.Step; step.Network && step.TestReport != "" && !c.View.Grants.Layout.Needed(step) {
		return // it fetches only for its own tests
	} else if step.Network {
		c.out.Downloads = append(c.out.Downloads, readset.Download.Of(f.pathOf(a)))
	} else if a.Did(access.Look) && a.Exists && a.Mode.IsRegular() && !a.Did(access.Write) {
		c.stamp(a)
	}
}

// installedPackage keys a file by its content and its place within the tool.
func (c *classifier) installedPackage(a *access.Access, f toolFolder) {
	if a.Did(access.Depends) {
		c.record(&c.out.Keyed, readset.Package, f.pathOf(a), a)
	}
}

// toolFile lets the tool's version stand for a file, unless that lies in a folder of packages.
func (c *classifier) toolFile(a *access.Access, f toolFolder) {
	if paths.HasName(a.Path[len(f.Path):], f.tool.Packages...) {
		c.installedPackage(a, f)
	} else if a.Did(access.Depends) {
		if !c.covered[a.Path] {
			c.program(a)
		}
		c.stamp(a)
	}
}

// systemPath lets the platform stand for a file, unless that is an installed package of some tool.
func (c *classifier) systemPath(a *access.Access) {
	if slices.ContainsFunc(c.Tools.Tools(), func(t *spec.Tool) bool { return len(t.Packages) > 0 && paths.HasName(a.Path, t.Packages...) }) {
		c.hostPath(a)
	} else if !c.foundBySearch(a) {
		c.stamp(a)
	}
}

// hostPath keys a file by its absolute path and content.
func (c *classifier) hostPath(a *access.Access) {
	if c.foundBySearch(a) {
		return
	}
	dir, name := paths.Split(a.Path)
	unlisted := a.Mode.IsDir() && !a.Did(access.List)
	switch {
	case unlisted && (c.searched[a.Path] || !a.Did(access.Look) || c.leadsToUnkeyedPlace(a.Path)):
	case unlisted && paths.Within(c.root, dir):
		c.key(readset.Above.Of(name))
	case a.Mode.IsDir() && slices.Contains(c.path.Dirs, a.Path):
		c.stamp(a)
	default:
		c.record(&c.out.Keyed, readset.Host, a.Path, a)
		// It may have been reached from the root, and another checkout has other neighbours.
		if near, _ := hostpath.Rel(c.root, a.Path); isNearby(c.root, a.Path) {
			c.record(&c.out.Keyed, readset.Nearby, near, a)
		}
	}
}

// foundBySearch deals with the host paths that say nothing, and with those that programs find by a
// search and not by their absolute path: in PATH, or upwards from the root. It is false for any other.
func (c *classifier) foundBySearch(a *access.Access) bool {
	dir, name := paths.Split(a.Path)
	switch {
	case !a.Did(access.Depends) || a.Did(access.Write) && !a.Did(access.Denied) && !a.Exists:
	case paths.Within(c.root, a.Path):
		c.folderAbove(a)
	case c.covered[a.Path] || c.program(a):
		if a.Exists {
			c.stamp(a)
		}
	case paths.Within(c.root, dir) && (!a.Exists || a.Mode.IsRegular()):
		c.key(readset.Above.Of(name))
		c.stamp(a) // it may have been sought by its absolute path after all
	default:
		return false
	}
	return true
}

// folderAbove keys the listing of a folder above the root if a clone has that folder. Any other differs between machines.
func (c *classifier) folderAbove(a *access.Access) {
	top := c.View.Grants.Layout.Checkout.Repository().Top
	switch near, _ := hostpath.Rel(c.root, a.Path); {
	case !a.Did(access.List) || slices.Contains(c.Trace.Private, a.Path):
	case top != "" && paths.Within(a.Path, top):
		c.key(readset.Nearby.ListingOf(near))
	case !c.keySought(a):
		c.out.Stamps = append(c.out.Stamps, readset.Stamp.ListingOf(a.Path))
	}
}

// keySought keys the names that a folder above the root was listed for. It is false if those of some lister are not known.
func (c *classifier) keySought(a *access.Access) bool {
	for _, use := range a.Uses {
		if use.Ops&access.List == 0 {
			continue
		}
		var names []string
		for _, tool := range c.Tools.Tools() {
			if use.Call >= 0 {
				names = append(names, tool.Seeks[paths.Base(c.Trace.Calls[use.Call].Program)]...)
			}
		}
		if names == nil {
			return false
		}
		for _, name := range names {
			c.key(readset.Above.Of(name))
		}
	}
	return true
}

// program keys a name that was sought in a folder of PATH, and reports whether that says all about the access.
func (c *classifier) program(a *access.Access) bool {
	sought, all := []string{a.Path}, true
	if !a.Exists && paths.HoldsAny(a.Path, c.path.Dirs) {
		sought = nil
		for _, rest := range a.Beyond {
			sought = append(sought, hostpath.Join(a.Path, rest))
		}
	}
	for _, path := range sought {
		dir, name := paths.Split(path)
		if !slices.Contains(c.path.Dirs, dir) || a.Mode.IsDir() {
			all = false
			continue
		}
		found := c.Tools.Program(c.View.Reader, name)
		if a.Exists && found.Dir != dir {
			return false // it was reached by its path, or is no program
		}
		c.key(readset.Program.Of(name))
		if a.Exists {
			c.cover(found.File)
			c.cover(found.Links...)
		}
	}
	return all
}

// leadsToUnkeyedPlace reports whether a folder lies on the way to one whose location is not in the key.
func (c *classifier) leadsToUnkeyedPlace(dir string) bool {
	return paths.HoldsAny(dir, c.path.Dirs) || paths.HoldsAny(dir, c.Unkeyed) || paths.HoldsAny(dir, c.Trace.Private) || paths.HoldsAny(dir, c.toolRoots)
}

// isNearby reports whether a host path shares a top folder with the root.
func isNearby(root, path string) bool {
	top, _, _ := strings.Cut(path[1:], "/")
	if paths.Depth(root) > 2 {
		return paths.Within(root, "/"+top)
	}
	return !slices.Contains([]string{"usr", "opt", "var", "home", "root", "nix", "snap", "srv", "mnt", "tmp"}, top)
}
