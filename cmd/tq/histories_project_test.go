package main

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"

	"github.com/tq/tq/internal/paths"
)

// The names of a random project are few, so that histories come back to earlier
// trees and a name is now a file, now a folder or a link. Only outputs have digits.
var (
	historyNames    = []string{"a", "b", "x", "y.log"}
	historyContents = []string{"one\n", "two\n", "six\n", "seven\n", "bad\n", ""}
	historyRules    = []string{"*.log", "b", "/a", "b/", "a/x", "!x", "!y.log", "a/*", "**/b/x", "out", "*[0-9]*"}
	historyPatterns = []string{"**", "**/x", "[a]", "[b]", "a/*", "*/*.log", "*", "[x]", "a/**", "[ab]/b"}
)

// historyShell starts no process, and gathers in $r all that the step learns.
const historyShell = `r=
look() { if [ -d $1 ]; then r="$r d"; elif [ -e $1 ]; then r="$r f"; [ ! -x $1 ] || r="$r+x"; else r="$r -"; fi; }
show() { x=; if [ -f $1 ]; then read -r x <$1 || :; fi; r="$r [$x]"; }
link() { if [ -L $1 ]; then r="$r >$(readlink $1)"; fi; }
list() { for f in $1/*; do eval "case \${f##*/} in \\*|$UNSEEN) continue;; esac"; r="$r $f"; $2 $f; done; }
both() { look $1; show $1; }
deep() { both $1; if [ -d $1 ] && [ ! -L $1 ]; then list $1 deep; fi; }
need() { show $1; [ "$x" != bad ]; }
`

// historyMakefile trusts file times, and links whatever objects it finds.
const historyMakefile = `$(OUT)/linked: $(patsubst %,$(OUT)/%.o,$(subst /,-,$(wildcard $(SOURCES)))) | $(OUT)
	@r=; for o in $(OUT)/*.o; do x=; [ ! -f $$o ] || read -r x <$$o; r="$$r $$o=$$x"; done; echo "$$r" >$@
$(OUT):
	@mkdir -p $@
.SECONDEXPANSION:
$(OUT)/%.o: $$(subst -,/,$$*) | $(OUT)
	@x=; [ ! -f $< ] || read -r x <$<; [ "$$x" != bad ] && echo "$$x" >$@
`

// historyQuestions are for git. Those about the work tree keep away from outputs.
var historyQuestions = []string{
	"ls-files", "ls-files -s a x", "rev-parse HEAD", "rev-parse --show-cdup", "rev-list --count HEAD", "log -1 --format=%s -- a",
	"show HEAD:x", "diff --name-only HEAD -- b x y.log", "ls-files --others --exclude-standard b x y.log", "status --porcelain b x y.log",
}

// A historyStep is a step of a random project.
type historyStep struct {
	name, script, dir, unseen string

	auto    bool
	ignored bool           // git ignores its automatic outputs
	claim   string         // a glob for what it may write
	cache   string         // a folder
	stamp   string         // an ignored file that it writes beside its outputs
	outputs []string       // paths that hold, or lie among, its outputs; of several, it never writes the last
	reading string         // how a step that needs it reads them
	needs   []*historyStep // direct or not, in order
}

func (s *historyStep) claims(name string) bool {
	for above := range paths.Upwards(name) {
		if matches, _ := path.Match(s.claim, above); matches {
			return true
		}
	}
	return false
}

type historyDice struct{ *rand.Rand }

func (d historyDice) oneIn(n int) bool          { return d.IntN(n) == 0 }
func (d historyDice) of(texts ...string) string { return texts[d.IntN(len(texts))] }

func (d historyDice) path() string {
	switch name := d.of(historyNames...); d.IntN(7) {
	case 0, 1:
		return d.of("x", "y.log", name)
	case 2:
		return path.Join(d.of("a", "b"), d.of("a", "b"), name)
	default:
		return path.Join(d.of("a", "b"), name)
	}
}

// project draws steps whose results depend only on what tq promises to key, and returns their files.
// So a step that can see the outputs of one that it does not need passes over their names.
func (h *history) project(makePath string) map[string]string {
	files := map[string]string{
		"WORKSPACE": fmt.Sprintf("SHELL = %q\n", historyShell), "gen/.gitignore": h.of("", "[a-z]*\n"),
		"mk/Makefile": historyMakefile, "mk/.gitignore": "s*\n",
	}
	count, auto, widens := 2+h.IntN(2), -1, h.oneIn(3)
	if h.oneIn(3) {
		auto = h.IntN(count)
	}
	for i := range count {
		s := &historyStep{name: fmt.Sprint("s", i), auto: i == auto, ignored: files["gen/.gitignore"] != "", unseen: "mk"}
		homes := []string{".", "out", "out/deep", "a", "a", "a/b"}
		if !h.way.Isolated || auto >= 0 {
			homes = homes[:3]
		}
		if !h.way.Isolated || auto >= 0 || h.git {
			s.unseen = "*[0-9]*|out|gen|mk"
		}
		arguments, reading := h.drawNeeds(s)
		for range 1 + h.IntN(4) {
			reading = append(reading, h.read(s.auto))
		}
		if h.git && !h.oneIn(3) {
			reading = append(reading, fmt.Sprintf(`r="$r $(set -f; echo $(git %s 2>/dev/null))"`, h.of(historyQuestions...)))
		}
		if h.secret && h.oneIn(2) {
			arguments, reading = arguments+`, secrets = ["KEY"]`, append(reading, historyUseSecret)
		}
		work, writing, outputs := strings.Join(reading, "; "), "", ""
		switch kind := h.IntN(8); {
		case kind == 0 || s.auto && kind < 3:
			var building string
			outputs, building = s.build(h.historyDice, makePath)
			work, writing = work+"; "+building, fmt.Sprintf(`show mk/%[1]s/linked; echo "$r" >mk/%[1]s/prog`, s.name)
		case kind == 1:
			s.cache = "mk/" + s.name + ".kept"
			work = fmt.Sprintf(`if [ -f %[1]s/r ]; then IFS= read -r r <%[1]s/r; else %[2]s; mkdir -p %[1]s; echo "$r" >%[1]s/r; fi`, s.cache, work)
			outputs, writing = s.write(h.historyDice, h.of(s.cache, h.of(homes...)))
			writing = strings.ReplaceAll(writing, ">>", ">") // to name a cache is to say that the command can run over it again
			writing = strings.NewReplacer("ln -s", "ln -sf", "mkdir mk", "mkdir -p mk").Replace(writing)
		case kind == 2: // it remembers, in a file that it does not declare, that it has made its outputs
			s.stamp = "mk/" + s.name + ".stamp"
			outputs, writing = s.write(h.historyDice, h.of(homes...))
			writing = fmt.Sprintf("if [ ! -e %[1]s ]; then %[2]s; : >%[1]s; fi", s.stamp, writing)
		default:
			outputs, writing = s.write(h.historyDice, h.of(homes...))
		}
		s.script = strings.Join([]string{"echo log of $TQ_STEP", h.gate.Pause(), work, `echo "$r"`, h.gate.Pause(), writing}, "; ")
		if s.cache != "" {
			arguments += fmt.Sprintf(`, caches = ["//%s"]`, s.cache)
		}
		if widens {
			arguments += h.widen(s)
		}
		files["WORKSPACE"] += fmt.Sprintf("step(%q, cmd = SHELL + %q, env = {\"UNSEEN\": %q}, writable = [%q]%s)\n",
			s.name, s.script, s.unseen, h.gate.Dir, arguments+outputs)
		h.steps = append(h.steps, s)
	}
	return files
}

func (h *history) drawNeeds(s *historyStep) (arguments string, reading []string) {
	var direct []string
	for _, need := range h.steps {
		if h.oneIn(2) {
			direct, s.needs = append(direct, need.name), slices.Concat(s.needs, need.needs, []*historyStep{need})
		}
	}
	s.needs = slices.DeleteFunc(slices.Clone(h.steps), func(step *historyStep) bool { return !slices.Contains(s.needs, step) })
	for _, need := range s.needs {
		if !h.oneIn(4) {
			reading = append(reading, need.reading)
		}
	}
	return fmt.Sprintf(", needs = %q.split()", strings.Join(direct, " ")), reading
}

// widen draws the arguments that can show a step more than a clone has.
func (h *history) widen(s *historyStep) (arguments string) {
	if h.oneIn(2) {
		arguments += fmt.Sprintf(`, inputs = ["//%s", "%s", "%s", "!//mk"]`,
			h.of(historyPatterns...), h.of("//"+h.of(historyPatterns...), "!//"+h.path()), map[bool]string{true: "//gen", false: "!//gen"}[s.auto])
	}
	if h.oneIn(3) {
		arguments += fmt.Sprintf(`, visible = ["//%s"]`, h.of("a", "b", "**/*.log", h.path()))
	}
	if h.oneIn(10) {
		arguments, s.dir, s.script = arguments+`, dir = "b"`, "b", "cd ..; "+s.script
	}
	h.widened = h.widened || arguments != "" && h.way.Isolated
	return arguments
}

// build has the step run make, whose folder is found by tq, is declared, or is a cache.
func (s *historyStep) build(d historyDice, makePath string) (arguments, script string) {
	out := "mk/" + s.name
	s.claim, s.ignored, s.outputs, s.reading = out, true, []string{out, out + "/prog", out + "/linked", out + "/extra"}, "both "+out+"/prog"
	script = fmt.Sprintf("%s -r -f mk/Makefile OUT=%s SOURCES='x y.log %s %s'", makePath, out, d.path(), d.path())
	switch {
	case s.auto:
		s.outputs = []string{out + "/prog", out + "/extra"} // make would judge a file of the user's by its time
		return `, outputs = "auto"`, script
	case d.oneIn(2):
		s.cache, s.claim, s.outputs = out, out+"/prog", s.outputs[1:2]
	}
	return fmt.Sprintf(`, outputs = ["//%s"]`, s.claim), script
}

func (d historyDice) read(auto bool) string {
	folder := d.of("a", "b", "a/b", "b/a", ".")
	if auto && folder == "." {
		folder = "a" // the others' outputs arrive in the root
	}
	switch d.IntN(4) {
	case 0:
		return "list " + folder + " " + d.of(":", "look", "show", "deep")
	case 1:
		return d.of("look ", "link ", "need ", "look ") + d.of(d.path(), d.path(), "a", "b", "a/../x", "b/a/../x")
	}
	return d.of("show ", "both ") + d.path()
}

// write chooses the step's outputs, which have names and modes that depend on what it read.
func (s *historyStep) write(d historyDice, home string) (arguments, script string) {
	name, start := path.Join(home, s.name), "[ -d "+home+" ] || mkdir -p "+home+"; "
	switch kind := d.IntN(6); {
	case s.auto:
		s.claim, s.outputs = "gen/[a-z]*", []string{"gen/made", "gen/tidy", "gen/old", "gen/odd", "gen/sub/f", "gen/sub/extra"}
		s.reading = "both gen/made; both gen/tidy; look gen/old; both gen/odd; both gen/sub/f"
		return `, outputs = "auto"`, `echo "$r" >gen/made; ` + d.of(
			`x=; [ ! -f gen/tidy ] || read -r x <gen/tidy || :; case $x in tidy*) ;; *) echo "tidy $x" >gen/tidy;; esac`,
			`[ ! -e gen/old ] || rm -r gen/old`,
			`[ $((${#r} % 2)) = 0 ] || echo odd >>gen/odd`,
			`rm -rf gen/sub; mkdir gen/sub; echo ${#r} >gen/sub/f`,
			`mkdir -p gen/sub; : >gen/sub/f; list gen/sub show; echo "$r" >gen/made`)
	case kind == 0:
		s.reading = ":"
		return "", "[ $((${#r} % 5)) != 0 ]"
	case kind == 1:
		s.claim, s.outputs, s.reading = name+".*.g", []string{name + ".0.g", name + ".1.g", name + ".9.g"}, "for g in "+name+".*.g; do r=$r$g; show $g; done"
		return fmt.Sprintf(`, outputs = ["//%s.*.g"]`, name), start + `echo "$r" >` + name + `.$((${#r} % 2)).g`
	case kind == 2:
		s.claim, s.outputs, s.reading = name, []string{name, name + "/f", name + "/n", name + "/extra/f"}, "deep "+name
		return fmt.Sprintf(`, outputs = ["//%s"]`, name), fmt.Sprintf(`mkdir -p %[1]s/empty; echo "$r" >%[1]s/f; `+
			`case $((${#r} %% 4)) in 0) ln -s f %[1]s/n;; 1) mkdir %[1]s/n;; 2) : >%[1]s/n; chmod 755 %[1]s/f;; esac`, name)
	}
	s.claim, s.outputs, s.reading = name, []string{name}, "both "+name
	return fmt.Sprintf(`, outputs = ["//%s"]`, name), start + d.of(`echo "$r" >`, `echo "$r" >>`, `echo $((${#r} % 2)) >`) + name
}
