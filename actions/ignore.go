package actions

import (
	"cmp"
	"fmt"
	"path/filepath"
	"sort"
	"strings"
	"sync"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/git"
)

const maxIgnoreFile = 16 << 20

// An ignorer knows what git ignores in a checkout. With no repository, the
// workspace's .gitignore files still count.
type ignorer struct {
	*Checkout
	prefix string     // from the repository's top to the root: "" or ending in "/"
	outer  *ruleChain // the rules from outside the workspace
	basis  files.Basis
	index  *files.Node // nil with no repository

	tracked func() trackedPaths
	parsed  sync.Map // by ruleFile
}

// A ruleChain is the ignore files that apply in a folder, nearest first.
type ruleChain struct {
	rules git.Rules
	cut   int // the length of the file's folder in a path from the repository's top
	next  *ruleChain
}

func (c *ruleChain) ignores(path string, isDir bool) bool {
	for ; c != nil; c = c.next {
		if ignored, decided := c.rules.Match(path[c.cut:], isDir); decided {
			return ignored
		}
	}
	return false
}

type ruleFile struct {
	node  *files.Node
	stamp files.Stamp
}

func newIgnorer(c *Checkout) *ignorer {
	g, r := &ignorer{Checkout: c}, c.tree.Reader()
	g.tracked = sync.OnceValue(g.loadTracked)
	for dir := range upwards(c.root) {
		if gitDir := findGitDir(r, dir); gitDir != "" {
			g.adopt(r, dir, gitDir)
			break
		}
	}
	g.basis = r.Basis().Compact()
	return g
}

// adopt takes the rules of the repository at top, unless they ignore the whole workspace.
func (g *ignorer) adopt(r *files.Reader, top, gitDir string) {
	common := gitDir
	if other := linkedFolder(r, gitDir, "commondir", ""); other != "" {
		common = other
	}
	chain := g.extendWith(r, nil, g.excludesFile(r, common), 0)
	chain = g.extendWith(r, chain, filepath.Join(common, "info/exclude"), 0)
	prefix := ""
	for name := range strings.SplitSeq(g.root[len(top):], "/") {
		if name == "" {
			continue
		}
		chain = g.extendWith(r, chain, filepath.Join(top, prefix, ".gitignore"), len(prefix))
		if chain.ignores(prefix+name, true) {
			return
		}
		prefix += name + "/"
	}
	g.prefix, g.outer = prefix, chain
	// The index moves often, so only answers that use it rest on it.
	g.index, _, _ = g.tree.Reader().Resolve(filepath.Join(gitDir, "index"))
}

func findGitDir(r *files.Reader, dir string) string {
	if _, info, _ := r.Resolve(filepath.Join(dir, ".git")); info.Kind == files.Dir {
		return filepath.Join(dir, ".git")
	}
	return linkedFolder(r, dir, ".git", "gitdir:")
}

// linkedFolder reads a file in dir that names another folder, as in a linked work tree.
func linkedFolder(r *files.Reader, dir, name, label string) string {
	node, info, _ := r.Resolve(filepath.Join(dir, name))
	if info.Kind != files.File {
		return ""
	}
	text, _ := r.Content(node, 4096)
	target := strings.TrimSpace(strings.TrimPrefix(string(text), label))
	if target == "" || filepath.IsAbs(target) {
		return target
	}
	return filepath.Join(dir, target)
}

// excludesFile returns the user's own ignore file, and asks git only when its settings have moved.
func (g *ignorer) excludesFile(r *files.Reader, gitDir string) string {
	config := cmp.Or(g.env["XDG_CONFIG_HOME"], filepath.Join("/", g.env["HOME"], ".config"))
	var stamps string
	ask := false
	for _, path := range []string{"/etc/gitconfig", g.env["GIT_CONFIG_GLOBAL"], g.env["HOME"] + "/.gitconfig", config + "/git/config", gitDir + "/config"} {
		if node, info, _ := r.Resolve(path); info.Kind == files.File {
			stamps += fmt.Sprint(info.Stamp)
			text, _ := r.Content(node, 1<<20)
			lower := strings.ToLower(string(text))
			ask = ask || strings.Contains(lower, "excludesfile") || strings.Contains(lower, "[include")
		}
	}
	const note = "git excludes"
	file, known := strings.CutPrefix(g.Note(note), stamps+"=")
	if !ask {
		file = ""
	} else if !known {
		file = g.repo().ExcludesFile()
		g.SetNote(note, stamps+"="+file)
	}
	return cmp.Or(file, config+"/git/ignore")
}

func (g *ignorer) extendWith(r *files.Reader, chain *ruleChain, path string, cut int) *ruleChain {
	if node, info, _ := r.Resolve(path); info.Kind == files.File {
		return g.extend(r, chain, node, cut)
	}
	return chain
}

// extend puts the rules of a file, if it is one, before chain.
func (g *ignorer) extend(r *files.Reader, chain *ruleChain, file *files.Node, cut int) *ruleChain {
	info := r.Stat(file)
	if info.Kind != files.File {
		return chain
	}
	id := ruleFile{file, info.Stamp}
	rules, ok := g.parsed.Load(id)
	if !ok {
		text, _ := r.Content(file, maxIgnoreFile) // as for git, one that cannot be read has no rules
		rules, _ = g.parsed.LoadOrStore(id, git.ParseRules(string(text)))
	}
	return &ruleChain{rules.(git.Rules), cut, chain}
}

// trackedPaths is sorted paths, each ended by NUL.
type trackedPaths struct {
	list  string
	basis files.Basis
}

// tracks reports whether git tracks a file, or anything in a folder.
func (g *ignorer) tracks(r *files.Reader, path string, isDir bool) bool {
	if g.index == nil {
		return false
	}
	tracked := g.tracked()
	r.Rely(tracked.basis)
	want := path + "\x00"
	if isDir {
		want = path + "/"
	}
	from := func(offset int) string { return tracked.list[strings.LastIndexByte(tracked.list[:offset], 0)+1:] }
	offset := sort.Search(len(tracked.list), func(offset int) bool { return from(offset) >= want })
	return strings.HasPrefix(from(offset), want)
}

// loadTracked asks git only when the index has moved.
func (g *ignorer) loadTracked() trackedPaths {
	r := g.tree.Reader()
	info := r.Stat(g.index)
	spare := g.spare("tracked", info.Stamp)
	list, known := spare.Load()
	if !known && info.Kind == files.File {
		var err error
		if list, err = g.repo().Tracked(); err == nil { // without git, the rules alone decide
			spare.Keep(list)
		}
	} else if !known {
		list = ""
	}
	return trackedPaths{list, r.Basis()}
}
