package launch

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// addToolCaches finds the folder behind each tool's $CACHE, and rids it of what the tool would wrongly trust.
func (s *Setup) addToolCaches(r Request) (err error) {
	name := "tools"
	if r.Secret {
		name += " of " + r.View.Grants.Step.Name
	}
	if s.ToolCache, err = r.Dirs.get(name, !r.Secret); err != nil {
		return err
	}
	s.generations = map[string]string{}
	for _, tool := range r.Tools.Tools() {
		if len(tool.Unhashed)+len(tool.Mirrors) == 0 || r.Tools.Install(r.View.Reader, tool) == nil {
			continue
		}
		if read := readset.Unhashed.Of(tool.Name); len(tool.Unhashed) > 0 {
			if read.Value, err = r.Today.Value(read, false); err != nil {
				return err
			}
			s.Inherited = readset.New(append(s.Inherited, read))
			if read.Value != readset.Absent {
				if s.generations[tool.Name], err = r.Dirs.get(name+" "+tool.Name+" "+read.Value, !r.Secret); err != nil {
					return err
				}
			}
		}
		for _, mirror := range tool.Mirrors {
			c := r.View.Grants.Layout.Checkout
			r.Dirs.prune(c.Tree.Reader(), hostpath.Join(s.cacheOf(tool), mirror, c.Root), c.Top, 0)
		}
	}
	return nil
}

func (s *Setup) cacheOf(tool *spec.Tool) string {
	return hostpath.Join(cmp.Or(s.generations[tool.Name], s.ToolCache), tool.Name)
}

// CacheOf returns the folder behind a tool's $CACHE, and the state of its unhashed files that the folder serves.
func (s *Setup) CacheOf(tool *spec.Tool) (dir, generation string) {
	read, _ := s.Inherited.Find(readset.Unhashed.Of(tool.Name))
	return s.cacheOf(tool), read.Value
}

// Generations returns the reads of the unhashed files that chose a tool's cache.
func (s *Setup) Generations() readset.Set {
	return slices.DeleteFunc(slices.Clone(s.Inherited), func(r readset.Read) bool { return r.Kind != readset.Unhashed || s.generations[r.Path] == "" })
}

// DropGeneration empties a tool's cache, into which the step may have put what it made of other files.
func (s *Setup) DropGeneration(tool string) {
	_ = fsutil.RemoveAll(hostpath.Join(s.generations[tool], tool))
}

// prune removes from a mirror the files whose sources have changed since they were made, whatever
// times those show. A file belongs to the sources that share its name up to the first dot.
// moved is when a folder above source was last renamed.
func (c *CacheDirs) prune(r *files.Reader, mirror string, source *files.Node, moved int64) {
	_, _ = c.pruned.GetLarge(r, mirror, func(r *files.Reader) (struct{}, error) {
		defer func() {
			below, _ := files.Deps{}.Below(source)
			r.DependOn(below)
		}()
		made, _ := os.ReadDir(mirror)
		if len(made) == 0 {
			return struct{}{}, nil
		}
		// A new entry sets both times of a folder, and a rename only one.
		if stamp := r.Stat(source).Stamp; stamp.Ctime != stamp.Mtime {
			moved = max(moved, stamp.Ctime)
		}
		changed := map[string]int64{}
		entries, _ := r.List(source)
		for _, entry := range entries {
			if _, info, _ := r.Resolve(entry.Node.Path()); entry.Kind != files.Dir {
				stem, _, _ := strings.Cut(entry.Node.Name(), ".")
				changed[stem] = max(changed[stem], moved, info.Stamp.Ctime, r.Stat(entry.Node).Stamp.Ctime)
			}
		}
		for _, entry := range made {
			path := hostpath.Join(mirror, entry.Name())
			stem, _, _ := strings.Cut(entry.Name(), ".")
			if child, info, _ := r.Resolve(paths.Join(source.Path(), entry.Name())); entry.IsDir() && info.Kind == files.Dir {
				c.prune(r, path, child, moved)
			} else if info, err := entry.Info(); entry.IsDir() || err != nil || changed[stem] == 0 || changed[stem] >= info.ModTime().UnixNano() {
				_ = os.RemoveAll(path)
			}
		}
		return struct{}{}, nil
	})
}
