package main

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

// room makes real folders of all that lies above a path, and returns its host path.
func (h *history) room(name string) string {
	if dir := path.Dir(name); dir != "." {
		if info, err := os.Lstat(h.room(dir)); err != nil || !info.IsDir() {
			tqtest.Check(h.T, os.RemoveAll(h.Path(dir)))
			tqtest.Check(h.T, os.Mkdir(h.Path(dir), 0o777))
		}
	}
	return h.Path(name)
}

// put writes a file over whatever is there. One that was a file mostly keeps its inode and its mtime.
func (h *history) put(name, content string) {
	at, mode, mtime, how := h.room(name), fs.FileMode(0o644), time.Time{}, h.of("write", "write", "write -now", "save", "save -old")
	h.tell("%s %s %q", how, name, content)
	if info, err := os.Lstat(at); err == nil && info.Mode().IsRegular() {
		mode, mtime = info.Mode(), info.ModTime()
	} else {
		tqtest.Check(h.T, os.RemoveAll(at))
	}
	if strings.HasPrefix(how, "save") {
		at = h.Path("../home/saved")
	}
	tqtest.Check(h.T, cmp.Or(os.WriteFile(at, []byte(content), mode), os.Chmod(at, mode)))
	// Git itself misses an edit that keeps the size and the mtime, within the second in which it last looked.
	if how == "save -old" || h.git {
		mtime = time.Unix(1e9-int64(len(h.told)), 0)
	}
	if how != "write -now" {
		tqtest.Check(h.T, os.Chtimes(at, time.Time{}, mtime))
	}
	tqtest.Check(h.T, os.Rename(at, h.Path(name)))
}

// source returns a path that exists and is no output, or else "".
func (h *history) source(onlyFiles bool) string {
	tree := tqtest.Tree(h.T, h.Dir)
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(tree)), func(name string) bool {
		return strings.ContainsAny(name, "0123456789W") || strings.HasPrefix(name, "gen") || strings.HasPrefix(name, "out") || strings.HasPrefix(name, "mk") ||
			onlyFiles && tree[name][0] != '-'
	})
	if len(names) == 0 {
		return ""
	}
	return h.of(names...)
}

func (h *history) remove(name string) {
	h.tell("rm -r %s", name)
	tqtest.Check(h.T, os.RemoveAll(h.room(name)))
}

func (h *history) rename(from, to string) {
	h.tell("mv %s %s", from, to)
	tqtest.Check(h.T, os.Rename(h.Path(from), h.room(to)))
}

func (h *history) flipMode(name string) {
	info, err := os.Lstat(h.Path(name))
	tqtest.Check(h.T, err)
	mode := fs.FileMode(0o755)
	if info.Mode()&0o100 != 0 {
		mode = 0o644
	}
	h.tell("chmod %o %s", mode, name)
	tqtest.Check(h.T, os.Chmod(h.Path(name), mode))
}

func (h *history) change() {
	some, file, other := h.source(false), h.source(true), h.path()
	switch kind := h.IntN(18); {
	case kind < 2 && file != "" && path.Base(file) != ".gitignore":
		h.put(file, h.of(historyContents...))
	case kind == 2 && file != "":
		h.flipMode(file)
	case kind == 3 && some != "":
		h.remove(some)
	case kind == 4 && some != "" && !strings.HasPrefix(other+"/", some+"/") && !strings.HasPrefix(some, other+"/") && !h.holdsOutputs(some):
		h.remove(other)
		h.rename(some, other)
	case kind == 5 || kind == 6:
		h.link(other)
	case kind == 7:
		h.remove(other)
		h.tell("mkdir %s", other)
		tqtest.Check(h.T, os.Mkdir(h.Path(other), 0o777))
	case kind == 8 || kind == 9:
		h.put(h.of(".gitignore", ".gitignore", "a/.gitignore"), h.of(historyRules...)+"\n"+h.of(historyRules...)+"\n")
	case kind == 10 || kind == 11:
		h.spoilOutput()
	case kind >= 12 && kind < 16 && h.git:
		h.shell(h.of("git add -A", "git add -f a b x y.log || :", "git rm -rqf --cached --ignore-unmatch a", "git rm -rqf --cached --ignore-unmatch . :!gen",
			historyCommit, "git add -A; "+historyCommit, "git reset -q --soft HEAD~ || :"))
	case kind >= 15 && h.secret:
		h.rotate(h.IntN(3))
	default:
		h.put(other, h.of(historyContents...))
	}
}

const historyCommit = "git -c maintenance.auto=false commit -q --allow-empty -m change"

func (h *history) shell(command string) {
	h.tell("%s", command)
	h.Shell(command)
}

func (h *history) holdsOutputs(name string) bool {
	return slices.ContainsFunc(h.steps, func(s *historyStep) bool { return strings.HasPrefix(s.claim, name+"/") })
}

// link makes one that stays in the workspace, wherever it is moved to. No step writes through one.
func (h *history) link(name string) {
	if h.holdsOutputs(name) {
		return
	}
	target := h.of(h.of(historyNames...), h.path())
	if strings.Contains(name, "/") && h.oneIn(2) {
		target = "../" + target
	}
	h.remove(name)
	h.tell("ln -s %s %s", target, name)
	tqtest.Check(h.T, os.Symlink(target, h.Path(name)))
}

func (h *history) spoilOutput() {
	step := h.steps[h.IntN(len(h.steps))]
	if len(step.outputs) == 0 {
		return
	}
	name := h.of(step.outputs...)
	info, err := os.Lstat(h.Path(name))
	switch kind := h.IntN(3); {
	case kind == 0 && err == nil:
		h.remove(name)
	case kind == 1 && err == nil && info.Mode().IsRegular() && !step.auto: // a step that rewrites a file leaves its mode
		h.flipMode(name)
	default:
		h.put(name, fmt.Sprintf("junk %d.\n", len(h.told)))
	}
}

// changeNothingKeyed reports whether every step that passed must now be CACHED.
func (h *history) changeNothingKeyed(last *historyRun) bool {
	step := h.steps[h.IntN(len(h.steps))]
	switch file := h.source(true); {
	case h.oneIn(3) && !slices.ContainsFunc(h.steps, func(s *historyStep) bool { return !last.passed(s) }):
		h.remove(".tq")
		clear(h.built)
		for name, made := range h.made {
			h.made[name] = historyMade{content: made.content}
		}
		for _, s := range h.steps { // in place, nothing would now tell these ignored files from the user's
			if !h.way.Isolated && s.stamp != "" {
				h.remove(s.stamp)
			} else if !h.way.Isolated && s.auto && strings.HasPrefix(s.claim, "mk") {
				h.remove(s.claim)
			}
		}
		return !slices.ContainsFunc(h.steps, func(s *historyStep) bool { return s.auto || s.stamp != "" }) // whose files are now the user's
	case file != "" && h.oneIn(2):
		h.put(file, h.Read(file))
	case len(step.outputs) > 0 && last.after[step.outputs[0]] != "":
		h.remove(step.outputs[0])
		return last.clone[step.outputs[0]] == "" && !h.tracked[step.outputs[0]] && h.made[step.outputs[0]].output
	}
	return true
}

// changeForNow makes a change that the result takes back.
func (h *history) changeForNow(mayAdd bool) (undo func()) {
	some, file, other := h.source(false), h.source(true), h.path()
	_, taken := os.Lstat(h.Path(other))
	above, err := os.Lstat(h.Path(path.Dir(other)))
	switch kind := h.IntN(7); {
	case kind == 5 && h.git:
		h.shell(historyCommit)
		return func() { h.shell("git reset -q --soft HEAD~") }
	case kind == 6 && h.git:
		h.shell("cp .git/index ../home/index; git rm -rqf --cached --ignore-unmatch b x y.log")
		return func() { h.shell("mv ../home/index .git/index") }
	case kind == 0 && file != "":
		h.flipMode(file)
		return func() { h.flipMode(file) }
	case kind == 1 && some != "" && !h.holdsOutputs(some):
		away := fmt.Sprint("../home/", len(h.told))
		h.rename(some, away)
		return func() { h.rename(away, some) }
	case (kind == 2 || file == "") && mayAdd && taken != nil && err == nil && above.IsDir():
		h.put(other, "new\n")
		return func() { h.remove(other) }
	case file == "":
		return func() {}
	}
	content := h.Read(file)
	h.put(file, h.of(historyContents...))
	return func() { h.put(file, content) }
}
