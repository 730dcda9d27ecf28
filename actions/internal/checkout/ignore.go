package checkout

import (
	"cmp"
	"sort"
	"strings"
	"sync"

	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/git"
	"github.com/tq/tq/actions/internal/state"
	"github.com/tq/tq/internal/paths"
)

const maxIgnoreFile = 16 << 20

// Ignore knows what git ignores and tracks. With no repository, the workspace's .gitignore files still count.
type Ignore struct {
	prefix     string // from the repository's top to the root: "" or ending in "/"
	outer      *Rules // those from outside the workspace
	deps       files.Deps
	repository git.Repository
	index      *files.Node // nil with no repository

	tracked func() (list string, deps files.Deps) // sorted paths, each ended by NUL
	parsed  sync.Map                              // git.Rules by ruleFile
}

// Rules is the ignore files that apply in a folder, nearest first.
type Rules struct {
	rules git.Rules
	cut   int // the length of the file's folder in a path from the repository's top
	next  *Rules
}

type ruleFile struct {
	node  *files.Node
	stamp files.Stamp
}

func (c *Rules) match(path string, isDir bool) bool {
	for ; c != nil; c = c.next {
		if ignored, decided := c.rules.Match(path[c.cut:], isDir); decided {
			return ignored
		}
	}
	return false
}

func loadIgnore(repo git.Repo, env map[string]string, s *state.State) *Ignore {
	g, r := &Ignore{}, s.Tree.Reader()
	for dir := range paths.Upwards(repo.Dir) {
		gitDir := findGitDir(r, dir)
		if gitDir == "" {
			continue
		}
		common := cmp.Or(linkedFolder(r, gitDir, "commondir", ""), gitDir)
		// Git finds the repository even from a folder that it ignores.
		g.repository = git.Repository{Top: dir, GitDir: fsutil.RealPath(gitDir), Common: fsutil.RealPath(common)}
		if g.loadOuter(r, dir, repo.Dir, excludesFile(r, repo, env, s, common), hostpath.Join(common, "info/exclude")) {
			// The index changes often, so only the answers that use it depend on it.
			g.index, _, _ = s.Tree.Reader().Resolve(hostpath.Join(gitDir, "index"))
		}
		break
	}
	g.deps = r.Deps().Compact()
	g.tracked = sync.OnceValues(func() (string, files.Deps) { return loadTracked(s.Tree.Reader(), repo, g.index) })
	return g
}

// loadOuter takes the rules that apply above the root. It is false if they ignore the whole
// workspace, which then counts as having no repository.
func (g *Ignore) loadOuter(r *files.Reader, top, root string, global ...string) bool {
	var rules *Rules
	add := func(path string, cut int) {
		if node, info, _ := r.Resolve(path); info.Kind == files.File {
			rules = g.extend(r, rules, node, cut)
		}
	}
	for _, path := range global {
		add(path, 0)
	}
	prefix := ""
	for name := range strings.FieldsFuncSeq(root[len(top):], func(r rune) bool { return r == '/' }) {
		add(hostpath.Join(top, prefix, ".gitignore"), len(prefix))
		if rules.match(prefix+name, true) {
			return false
		}
		prefix += name + "/"
	}
	g.prefix, g.outer = prefix, rules
	return true
}

// RulesIn returns the rules for a workspace folder, given those of the folder above it. For the root, above is not used.
func (g *Ignore) RulesIn(r *files.Reader, above *Rules, dir *files.Node, path string) *Rules {
	if path == "." {
		r.DependOn(g.deps)
		return g.extend(r, g.outer, dir.Child(".gitignore"), len(g.prefix))
	}
	return g.extend(r, above, dir.Child(".gitignore"), len(g.prefix)+len(path)+1)
}

// Repository returns the one that holds the workspace, and makes r depend on that.
func (g *Ignore) Repository(r *files.Reader) git.Repository {
	r.DependOn(g.deps)
	return g.repository
}

// HoldsWorkspace reports whether there is a repository that does not ignore the whole workspace.
func (g *Ignore) HoldsWorkspace() bool { return g.index != nil }

// Matches reports whether the rules of its folder ignore a workspace path.
func (g *Ignore) Matches(rules *Rules, path string, isDir bool) bool {
	return rules != nil && rules.match(g.prefix+path, isDir)
}

// extend puts the rules of a file, if it is one, before outer.
func (g *Ignore) extend(r *files.Reader, outer *Rules, file *files.Node, cut int) *Rules {
	info := r.Stat(file)
	if info.Kind != files.File {
		return outer
	}
	id := ruleFile{file, info.Stamp}
	rules, ok := g.parsed.Load(id)
	if !ok {
		text, _ := r.Content(file, maxIgnoreFile) // as for git, one that cannot be read has no rules
		rules, _ = g.parsed.LoadOrStore(id, git.ParseRules(string(text)))
	}
	return &Rules{rules.(git.Rules), cut, outer}
}

// Tracks reports whether git tracks a file, or anything in a folder.
func (g *Ignore) Tracks(r *files.Reader, path string, isDir bool) bool {
	if g.index == nil {
		return false
	}
	list, deps := g.tracked()
	r.DependOn(deps)
	want := path + "\x00"
	if isDir {
		want = path + "/"
	}
	from := func(offset int) string { return list[strings.LastIndexByte(list[:offset], 0)+1:] }
	offset := sort.Search(len(list), func(offset int) bool { return from(offset) >= want })
	return strings.HasPrefix(from(offset), want)
}
