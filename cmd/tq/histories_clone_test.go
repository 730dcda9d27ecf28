package main

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/paths"
)

// A historyTree is what tqtest.Tree gives. As a list of changes, it has "" for what was removed.
type historyTree map[string]string

const historyFolder = "drwxr-xr-x "

func (t historyTree) isDir(name string) bool  { return strings.HasPrefix(t[name], "d") }
func (t historyTree) isFile(name string) bool { return t[name] != "" && !t.isDir(name) }

// content leaves out the permissions.
func (t historyTree) content(name string) string {
	if t[name] == "" {
		return ""
	}
	return t[name][:1] + t[name][len(historyFolder):]
}

func (t historyTree) holdsAny(dir string) bool {
	for name, entry := range t {
		if entry != "" && strings.HasPrefix(name, dir+"/") {
			return true
		}
	}
	return false
}

func (t historyTree) changesTo(after historyTree) historyTree {
	changes := historyTree{}
	for _, tree := range []historyTree{t, after} {
		for name := range tree {
			if t[name] != after[name] {
				changes[name] = after[name]
			}
		}
	}
	return changes
}

func (h *history) tree(dir string) historyTree {
	tree := historyTree(tqtest.Tree(h.T, dir))
	for name := range tree {
		if tree.isDir(name) {
			tree[name] = historyFolder
		}
	}
	return tree
}

// files asks git which files a clone would have, and which of those it tracks.
func (h *history) files() (cloned, tracked map[string]bool) {
	args := []string{"ls-files", "-t", "--cached", "--others", "--exclude-standard"}
	if !h.git {
		args = slices.Insert(args, 0, "--git-dir=../empty.git", "--work-tree=.")
	}
	cloned, tracked = map[string]bool{}, map[string]bool{}
	for line := range strings.Lines(h.Must("git", args...)) {
		name := strings.TrimSpace(line[2:])
		cloned[name], tracked[name] = true, tracked[name] || line[0] != '?'
	}
	return cloned, tracked
}

// clone returns a fresh clone of today's tree. Where steps may see ignored files and empty folders, it has those too.
func (h *history) clone(tree historyTree) historyTree {
	cloned, tracked := h.files()
	h.tracked = tracked
	clone, seesIgnored := historyTree{}, !h.way.Isolated || h.widened
	for name, entry := range tree {
		made, step := h.made[name], h.owner(name)
		edited := made.content != tree.content(name)
		if made.output && (tracked[name] || edited && cloned[name]) {
			made.output = false
			h.made[name] = made
		}
		switch {
		case !cloned[name] && slices.ContainsFunc(slices.Collect(paths.Upwards(name)), func(dir string) bool { return h.built[dir] }):
		case h.inCache(name), !seesIgnored && (!cloned[name] || tree.isDir(name)):
		case step != nil && !step.auto && (!tracked[name] || name == step.claim || tree.isDir(name)):
		case step != nil && (made.output && !edited || h.way.Isolated && !cloned[name]): // no argument shows what is ignored there
		default:
			for above := range paths.Upwards(path.Dir(name)) {
				clone[above] = historyFolder
			}
			clone[name] = entry
		}
	}
	delete(clone, ".")
	return clone
}

// unpack writes a tree to an empty folder, with a copy of the repository.
func (h *history) unpack(tree historyTree) *tqtest.Project {
	p := &tqtest.Project{T: h.T, Dir: h.Dir + "-clone", Env: maps.Clone(h.Env)}
	tqtest.Check(h.T, os.RemoveAll(p.Dir))
	tqtest.Check(h.T, os.Mkdir(p.Dir, 0o777))
	for _, name := range slices.Sorted(maps.Keys(tree)) {
		switch entry, at := tree[name], p.Path(name); {
		case entry == "":
		case tree.isDir(name):
			tqtest.Check(h.T, os.Mkdir(at, 0o777))
		case entry[0] == 'L':
			tqtest.Check(h.T, os.Symlink(tree.content(name)[1:], at))
		default:
			tqtest.Check(h.T, os.WriteFile(at, []byte(tree.content(name)[1:]), 0o600))
			tqtest.Check(h.T, os.Chmod(at, map[bool]os.FileMode{false: 0o644, true: 0o755}[entry[3] == 'x']))
		}
	}
	if h.git {
		tqtest.Check(h.T, os.MkdirAll(p.Path(".git/refs/heads"), 0o777))
		p.Write(".git/objects/info/alternates", h.Path(".git/objects"))
		for _, name := range []string{"HEAD", "config", "index", "refs/heads/master"} {
			p.Write(filepath.Join(".git", name), h.Read(filepath.Join(".git", name)))
		}
	}
	return p
}

// expect returns how steps end in a clone, and what those that pass change there.
func (h *history) expect(clone historyTree, steps []*historyStep) (statuses map[string]journal.Status, changes historyTree) {
	if h.widened {
		return h.expectOfTq(clone, steps)
	}
	statuses, changes = map[string]journal.Status{}, historyTree{}
	wrote := map[*historyStep]historyTree{}
	for _, step := range steps {
		start := maps.Clone(clone)
		maps.DeleteFunc(start, func(name, _ string) bool { return h.made[name].output && step.claims(name) && start.isFile(name) })
		statuses[step.name] = journal.Pass
		for _, need := range step.needs {
			maps.Copy(start, wrote[need])
			if statuses[need.name] != journal.Pass {
				statuses[step.name] = journal.NotRun
			}
		}
		if statuses[step.name] == journal.NotRun {
			continue
		}
		if wrote[step] = h.runBare(step, start); wrote[step] == nil {
			statuses[step.name] = journal.Fail
		}
		maps.Copy(changes, wrote[step])
	}
	return statuses, changes
}

// runBare runs a step's command without tq. It returns the changes that count as outputs, or nil for a failure.
func (h *history) runBare(step *historyStep, start historyTree) historyTree {
	if step.dir != "" && !start.isDir(step.dir) {
		return nil
	}
	p := h.unpack(start)
	p.Env["TQ_STEP"], p.Env["UNSEEN"] = step.name, step.unseen
	if p.Exec("/bin/sh", "-ec", "umask 022; cd ./"+step.dir+"\n"+historyShell+step.script).Code != 0 {
		return nil
	}
	after := h.tree(p.Dir)
	if step.claim != "" && !step.auto && !slices.ContainsFunc(slices.Collect(maps.Keys(after)), step.claims) {
		return nil
	}
	changes := start.changesTo(after)
	maps.DeleteFunc(changes, func(name, _ string) bool { return !step.claims(name) && !paths.Within(step.claim, name) })
	return changes
}

// expectOfTq leaves it to a tq with no cache and no state which ignored files a step's arguments show.
func (h *history) expectOfTq(clone historyTree, steps []*historyStep) (map[string]journal.Status, historyTree) {
	p, args := h.unpack(clone), []string{"run", "--json", "--no-cache", "-j1"}
	p.Env["TQ_CACHE_DIR"], p.Env["GOMAXPROCS"] = h.Env["TQ_CACHE_DIR"]+"-clone", "1"
	delete(p.Env, "TQ_REMOTE")
	for _, step := range steps {
		args = append(args, step.name)
	}
	statuses := map[string]journal.Status{}
	for _, step := range p.Try(args...).Record(h.T).Steps {
		statuses[step.Name] = step.Status
	}
	return statuses, clone.changesTo(h.tree(p.Dir))
}
