package actions

import (
	"cmp"
	"context"
	"crypto/sha256"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/wire"
)

// machineInstance holds, in the disk store, what is true of this machine alone.
const machineInstance = "tq-machine"

// An install is a tool as one PATH and one set of choosing files select it.
type install struct {
	*Tool
	cache     *Cache
	id        [32]byte
	dir, path string // where to ask it, and with which PATH
	binDir    string // the folder of PATH that holds it
	locations map[string]string

	located    answer
	wasLocated atomic.Bool
	version    answer
	private    answer // what Locate prints, with the settings for the network
	furnished  sync.Once
	furnishing *toolSettings
}

// writeTool digests a tool's definition and the user's variables that it depends on.
func (c *Cache) writeTool(out *wire.Writer, tool *Tool) {
	out.String(tool.Name)
	for _, list := range [...][]string{tool.Programs, tool.Version, tool.Locate, tool.ChosenBy, tool.Folders, tool.Packages, tool.Downloads, tool.Unkeyed, tool.When, tool.Visible, tool.Caches, tool.TimedCaches, tool.Skims, tool.NetworkEnv} {
		out.Strings(list)
	}
	writeMap(out, tool.Env)
	writeMap(out, tool.Flags)
	for _, location := range tool.Locations {
		out.Strings([]string{location.Name, location.Default, c.env[location.Name]})
	}
}

type installKey struct {
	tool      *Tool
	dir, path string
}

// install returns a tool as the step would find it, or nil if it is not installed.
func (a *Action) install(r *files.Reader, tool *Tool) *install {
	key := installKey{tool, a.choosingFolder(r, tool), a.searchPath()}
	in, basis, _ := share(a.Cache, key, func(r *files.Reader) (*install, files.Basis, error) {
		in := a.findInstall(r, key)
		return in, r.Basis().Compact(), nil
	})
	r.Rely(basis)
	return in
}

// choosingFolder returns the step's folder or, if that has no say in which install it
// gets, the nearest one above that may have. Most steps then share one finding.
func (a *Action) choosingFolder(r *files.Reader, tool *Tool) string {
	if a.searchKey("").dir != "" {
		return a.step.Dir
	}
	names, _, _ := share(a.Cache, tool, func(*files.Reader) ([]string, files.Basis, error) {
		return slices.DeleteFunc(a.newInstall(tool).choosers(), filepath.IsAbs), files.Basis{}, nil
	})
	for dir := range upwards(a.step.Dir) {
		node, reached := r.Find(a.top, dir)
		present := func(name string) bool {
			found, _ := r.Find(node, name)
			return r.Stat(found).Kind != files.Absent
		}
		if dir == "." || !reached || r.Stat(node).Kind != files.Dir || slices.ContainsFunc(names, present) {
			return dir
		}
	}
	return "."
}

func (a *Action) newInstall(tool *Tool) *install {
	in := &install{Tool: tool, cache: a.Cache, dir: filepath.Join(a.root, a.step.Dir), path: a.searchPath(), locations: map[string]string{}}
	for _, location := range in.Locations {
		fallback, _ := in.expand(context.Background(), location.Default)
		in.locations[location.Name] = cmp.Or(a.env[location.Name], fallback)
	}
	return in
}

// choosers returns the files that may select the tool's version.
func (in *install) choosers() (names []string) {
	for _, template := range in.ChosenBy {
		if name, ok := in.expand(context.Background(), template); ok {
			names = append(names, name)
		}
	}
	return names
}

func (a *Action) findInstall(r *files.Reader, key installKey) *install {
	in := a.newInstall(key.tool)
	id := &wire.Writer{}
	for _, name := range in.Programs {
		if strings.ContainsAny(name, "*?[") {
			continue
		}
		if found := a.lookPath(r, name); found.file != "" {
			in.binDir = cmp.Or(in.binDir, found.dir)
			id.String(found.file)
			writeStamp(id, found.stamp)
		}
	}
	if in.binDir == "" {
		return nil
	}
	a.writeTool(id, in.Tool)
	id.Strings([]string{key.path, a.env["HOME"]})
	for _, name := range in.choosers() {
		for dir := range upwards(filepath.Join(a.root, key.dir)) {
			path := name
			if !filepath.IsAbs(name) {
				path = join(dir, name)
			}
			if node, info, _ := r.Resolve(path); info.Kind != files.Absent {
				_, digest, _ := r.Hash(node)
				id.String(name)
				id.Hash(digest.Hash)
			}
			if path == name {
				break
			}
		}
	}
	in.id = sha256.Sum256(id.Data)
	same, _ := a.shared.LoadOrStore(in.id, in)
	return same.(*install)
}

func writeStamp(out *wire.Writer, s files.Stamp) {
	out.Int(s.Size)
	out.Int(s.Mtime)
	out.Int(s.Ctime)
}

// expand fills in a template, and is false if one of its names is empty.
func (in *install) expand(ctx context.Context, template string) (string, bool) {
	return in.expandWith(ctx, template, "")
}

func (in *install) expandWith(ctx context.Context, template, cacheDir string) (string, bool) {
	whole := template != ""
	text := os.Expand(template, func(name string) string {
		value, isLocation := in.locations[name]
		switch {
		case isLocation:
		case name == "HOME":
			value = in.cache.env["HOME"]
		case name == "CACHE":
			value = cacheDir
		case in.id != [32]byte{}:
			value = in.locate(ctx, name)
		}
		whole = whole && value != ""
		return value
	})
	if !whole {
		return "", false
	}
	return text, true
}

// locate returns one of the values that the tool's Locate prints.
func (in *install) locate(ctx context.Context, name string) string {
	if len(in.Locate) == 0 {
		return ""
	}
	text, _ := in.ask(ctx, &in.located, in.Locate, nil)
	in.wasLocated.Store(true)
	return valueIn(text, name)
}

// A toolFolder is a folder that a template of a tool stands for.
type toolFolder struct {
	template, path string
}

// folders returns the folders of templates, through any links, and adds the links to ways.
func (in *install) folders(ctx context.Context, r *files.Reader, templates []string, ways map[string]bool) []toolFolder {
	var found []toolFolder
	for _, template := range templates {
		path, ok := in.expand(ctx, template)
		if !ok || !filepath.IsAbs(path) {
			continue
		}
		paths := []string{filepath.Clean(path)}
		if strings.ContainsAny(template, "*?[") {
			paths, _ = filepath.Glob(path)
		}
		for _, path := range paths {
			end, info, links := r.Resolve(path)
			if info.Kind == files.Absent {
				path = realPath(path)
			} else {
				path = end.Path()
			}
			for _, link := range links {
				if ways != nil {
					ways[link.Path()] = true
				}
			}
			found = append(found, toolFolder{template, path})
		}
	}
	return found
}
