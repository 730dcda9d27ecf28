// Package toolchain says which programs and tools are installed, where, and at what version.
// It knows nothing of keys.
package toolchain

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tq/tq/actions/internal/checkout"
	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/wire"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// A Host is this machine's tools during one run. It is safe for concurrent use.
type Host struct {
	tools []*spec.Tool
	user  user

	paths    files.Shared[searchKey, SearchPath]
	programs files.Shared[searchKey, Program]
	choosers files.Shared[*spec.Tool, []string]
	installs files.Shared[installKey, *Install]
	byID     sync.Map // so that steps which find the same install ask it once
}

type searchKey struct{ path, dir, name string }

type installKey struct {
	tool      *spec.Tool
	path, dir string
}

// NewHost returns a host that keeps the tools' answers in store.
func NewHost(c *checkout.Checkout, tools []*spec.Tool, store cas.Results, run Runner) *Host {
	return &Host{tools: tools, user: user{c, store, run}}
}

// A Finder finds programs and tools as one step would.
type Finder struct {
	Host *Host
	Path string // the step's PATH
	Dir  string // its folder in the workspace
}

// Tools returns the project's tools, installed or not.
func (f Finder) Tools() []*spec.Tool { return f.Host.tools }

// key leaves the step's folder out unless a folder of PATH is relative, so that steps share what they find.
func (f Finder) key(name string) searchKey {
	if hostpath.ListsRelative(f.Path) {
		return searchKey{f.Path, f.Dir, name}
	}
	return searchKey{path: f.Path, name: name}
}

// SearchPath resolves the step's PATH.
func (f Finder) SearchPath(r *files.Reader) SearchPath {
	found, _ := f.Host.paths.Get(r, f.key(""), func(r *files.Reader) (SearchPath, error) {
		return resolvePath(r, f.Path, hostpath.Join(f.Host.user.checkout.Root, f.Dir)), nil
	})
	return found
}

// Program seeks a name in PATH.
func (f Finder) Program(r *files.Reader, name string) Program {
	found, _ := f.Host.programs.Get(r, f.key(name), func(r *files.Reader) (Program, error) { return f.SearchPath(r).find(r, name), nil })
	return found
}

// ToolOf returns the tool whose own program this is, or nil. A program of the same
// name in another folder than the tool's may be of another version.
func (f Finder) ToolOf(r *files.Reader, p Program) *Install {
	for _, tool := range f.Host.tools {
		if paths.MatchesName(tool.Programs, p.Name) {
			if in := f.Install(r, tool); in != nil && in.binDir == p.Dir {
				return in
			}
		}
	}
	return nil
}

// Wraps reports whether a tool's program is a script that lies outside the folders which the tools have
// located, and so may add anything to a command.
func (f Finder) Wraps(ctx context.Context, r *files.Reader, p Program, of *Install) bool {
	holds := func(in *Install) bool {
		return in != nil && slices.ContainsFunc(in.Folders(ctx, r, in.Tool.Folders), func(folder Folder) bool { return paths.Within(p.File, folder.Path) })
	}
	if OfSystem(p.File) || len(of.Tool.Locate) == 0 {
		return false
	}
	if start, _ := r.Content(p.Node, 2); string(start) != "#!" || holds(of) {
		return false
	}
	return !slices.ContainsFunc(f.Host.tools, func(tool *spec.Tool) bool { return holds(f.Install(r, tool)) })
}

// Named is Install for the tool of a name.
func (f Finder) Named(r *files.Reader, name string) *Install {
	if i := slices.IndexFunc(f.Host.tools, func(t *spec.Tool) bool { return t.Name == name }); i >= 0 {
		return f.Install(r, f.Host.tools[i])
	}
	return nil
}

// Install returns a tool as the step would find it, or nil if it is not installed.
func (f Finder) Install(r *files.Reader, tool *spec.Tool) *Install {
	key := installKey{tool, f.Path, f.choosingFolder(r, tool)}
	in, _ := f.Host.installs.Get(r, key, func(r *files.Reader) (*Install, error) { return f.findInstall(r, key), nil })
	return in
}

// choosingFolder returns the nearest folder, from the step's upwards, that has a file which
// could select the tool's version. Most steps get the same one, and so share one install.
func (f Finder) choosingFolder(r *files.Reader, tool *spec.Tool) string {
	if f.key("").dir != "" {
		return f.Dir
	}
	names, _ := f.Host.choosers.Get(r, tool, func(*files.Reader) ([]string, error) {
		return slices.DeleteFunc(newInstall(tool, f.Host.user, f.Dir, f.Path).choosers(), hostpath.IsAbs), nil
	})
	for dir := range paths.Upwards(f.Dir) {
		node, reached := r.Find(f.Host.user.checkout.Top, dir)
		present := func(name string) bool {
			first, _, _ := strings.Cut(name, "/") // it may be a link
			return r.KindAt(node, first) != files.Absent
		}
		if dir == "." || !reached || r.Stat(node).Kind != files.Dir || slices.ContainsFunc(names, present) {
			return dir
		}
	}
	return "."
}

// findInstall identifies an install by its programs' stamps, its definition and the files that choose its version.
func (f Finder) findInstall(r *files.Reader, key installKey) *Install {
	c, id := f.Host.user.checkout, &wire.Writer{}
	in := newInstall(key.tool, f.Host.user, f.Dir, f.Path)
	for _, name := range key.tool.Programs {
		if isGlob(name) {
			continue
		}
		if found := f.Program(r, name); found.File != "" {
			in.binDir = cmp.Or(in.binDir, found.Dir)
			id.String(found.File)
			writeStamp(id, found.Stamp)
		}
	}
	if in.binDir == "" {
		return nil
	}
	WriteDefinition(id, key.tool, c.Env)
	id.Strings([]string{key.path, c.Env["HOME"]})
	for _, name := range in.choosers() {
		candidates := []string{name}
		if !hostpath.IsAbs(name) {
			candidates = nil
			for dir := range paths.Upwards(hostpath.Join(c.Root, key.dir)) {
				candidates = append(candidates, paths.Join(dir, name))
			}
		}
		for _, path := range candidates {
			if node, info, _ := r.Resolve(path); info.Kind != files.Absent {
				_, digest, _ := r.Hash(node)
				id.String(name)
				id.Hash(digest.Hash)
			}
		}
	}
	in.id = sha256.Sum256(id.Data)
	same, _ := f.Host.byID.LoadOrStore(in.id, in)
	return same.(*Install)
}

// A Version is what an installed tool says of itself.
type Version struct {
	Name, Version string
	Err           error
}

// Versions asks all the installed tools at once.
func (f Finder) Versions(ctx context.Context) []Version {
	versions := make([]Version, len(f.Host.tools))
	var asked sync.WaitGroup
	for i, tool := range f.Host.tools {
		if in := f.Install(f.Host.user.checkout.Tree.Reader(), tool); in != nil {
			versions[i].Name = tool.Name
			asked.Go(func() { versions[i].Version, versions[i].Err = in.version(ctx) })
		}
	}
	asked.Wait()
	return slices.DeleteFunc(versions, func(v Version) bool { return v.Name == "" })
}

// CheckLocated fails if a tool that runs does not say where it lies. An unobserved step may have used any of them.
func (f Finder) CheckLocated(ctx context.Context) error {
	for _, v := range f.Versions(ctx) {
		if errors.Is(v.Err, ErrNotLocated) {
			return fmt.Errorf("tool %s: %w", v.Name, v.Err)
		}
	}
	return nil
}

// WriteDefinition writes a tool's definition, and the user's variables that it depends on, for a digest.
func WriteDefinition(out *wire.Writer, t *spec.Tool, env map[string]string) {
	out.String(t.Name)
	for _, list := range [...][]string{
		t.Programs, t.Version, t.Locate, t.ChosenBy, t.Folders, t.Packages, t.Downloads, t.Unkeyed,
		t.When, t.Visible, t.Caches, t.Leaves, t.Unhashed, t.Mirrors, t.Skims, t.NetworkEnv, t.Ignores, t.HoldsRoot,
	} {
		out.Strings(list)
	}
	out.Map(t.Env)
	out.Map(t.Flags)
	out.Map(t.GitOptions)
	for _, location := range t.Locations {
		out.Strings([]string{location.Name, location.Default, env[location.Name]})
	}
}
