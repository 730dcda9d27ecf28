package actions

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/wire"
	"github.com/tq/tq/cas"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// machineInstance holds, in the disk store, what is true of this machine alone.
const machineInstance = "tq-machine"

// answerLife bounds the harm of a version manager whose choice tq cannot see.
const answerLife = 24 * time.Hour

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

type answer struct {
	once sync.Once
	text string
	err  error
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

// withheld stands in Locate's answer for a setting for the network, which may hold a password.
const withheld = "(withheld)"

func (in *install) withhold(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if name, value, _ := strings.Cut(line, "="); matchesName(in.NetworkEnv, name) && strings.TrimSpace(value) != "" {
			line = name + "=" + withheld + "\n"
		}
		kept.WriteString(line)
	}
	return kept.String()
}

// networkSettings returns the variables for a step with network.
func (in *install) networkSettings(ctx context.Context, s *toolSettings) (map[string]string, error) {
	env := maps.Clone(s.networkEnv)
	for _, name := range s.withheld {
		in.private.once.Do(func() { in.private.text, in.private.err = in.cache.Ask(ctx, in.dir, in.path, in.Locate) })
		if in.private.err != nil {
			return nil, fmt.Errorf("tool %s does not tell its settings for the network: %w", in.Name, in.private.err)
		}
		env[name] = valueIn(in.private.text, name)
	}
	return env, nil
}

func valueIn(text, name string) string {
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, name+"="); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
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

// identity is what a step that ran the tool is keyed by: its version, and what tq sets for it.
func (in *install) identity(ctx context.Context) (string, error) {
	version, err := in.askVersion(ctx)
	if err != nil {
		return "", fmt.Errorf("tool %s does not tell its version: %w", in.Name, err)
	}
	settings := &wire.Writer{}
	writeMap(settings, in.Env)
	writeMap(settings, in.Flags)
	return fmt.Sprintf("%s (settings %.8s)", version, cas.Sum(settings.Data).Hex()), nil
}

// A ToolVersion is what an installed tool says of itself.
type ToolVersion struct {
	Name, Version string
	Err           error
}

// Tools asks the tools that the step would find for their versions.
func (a *Action) Tools(ctx context.Context) []ToolVersion {
	versions := make([]ToolVersion, len(a.Project.Tools))
	var asked sync.WaitGroup
	for i, tool := range a.Project.Tools {
		if in := a.install(a.tree.Reader(), tool); in != nil {
			versions[i].Name = tool.Name
			asked.Go(func() { versions[i].Version, versions[i].Err = in.askVersion(ctx) })
		}
	}
	asked.Wait()
	return slices.DeleteFunc(versions, func(v ToolVersion) bool { return v.Name == "" })
}

func (in *install) askVersion(ctx context.Context) (string, error) {
	// A version manager's shim stays as it is when the toolchain behind it is replaced.
	version, err := in.ask(ctx, &in.version, in.Version, func(id *wire.Writer) {
		r := in.cache.tree.Reader()
		for _, folder := range in.folders(ctx, r, in.Folders, nil) {
			for _, name := range in.Programs {
				if _, info, _ := r.Resolve(filepath.Join(folder.path, "bin", name)); info.Kind == files.File {
					writeStamp(id, info.Stamp)
				}
			}
		}
	})
	return strings.Join(strings.Fields(version), " "), err
}

// ask runs one of the tool's commands, unless the store has its answer.
func (in *install) ask(ctx context.Context, a *answer, args []string, more func(*wire.Writer)) (string, error) {
	a.once.Do(func() {
		id := &wire.Writer{Data: slices.Clone(in.id[:])}
		id.Strings(args)
		if more != nil {
			more(id)
		}
		store, key := in.cache.Store, keyOf(id.Data)
		if kept, err := store.GetResult(ctx, machineInstance, key); err == nil {
			if age := time.Since(kept.GetExecutionMetadata().GetWorkerCompletedTimestamp().AsTime()); age >= 0 && age < answerLife {
				a.text = string(kept.GetStdoutRaw())
				return
			}
		}
		if a.text, a.err = in.cache.Ask(ctx, in.dir, in.path, args); a.err == nil {
			a.text = in.withhold(a.text)
			_ = store.PutResult(ctx, machineInstance, key, &repb.ActionResult{ // it can be asked again
				StdoutRaw:         []byte(a.text),
				ExecutionMetadata: &repb.ExecutedActionMetadata{WorkerCompletedTimestamp: timestamppb.Now()},
			})
		}
	})
	return a.text, a.err
}
