package main

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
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

// A historyStep is a step of a random project.
type historyStep struct {
	name    string
	auto    bool
	outputs []string // paths that hold, or lie among, its outputs
	reading string   // how a step that needs it reads them
	needs   []*historyStep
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

// historyWorkspace returns steps whose results depend only on what tq promises to
// key. So a step that can see the outputs of one that it does not need, in place or
// with automatic outputs, passes over their names; and an automatic step is idempotent.
func historyWorkspace(d historyDice, way tqtest.Way, gate *tqtest.Gate) (steps []*historyStep, text string) {
	count, auto := 2+d.IntN(2), -1
	if d.oneIn(4) {
		auto = d.IntN(count)
	}
	for i := range count {
		s := &historyStep{name: fmt.Sprint("s", i), auto: i == auto}
		var script, needs []string
		for _, need := range steps {
			if d.oneIn(2) {
				s.needs, needs = append(s.needs, need), append(needs, need.name)
				for _, maker := range append([]*historyStep{need}, need.needs...) {
					if !d.oneIn(3) {
						script = append(script, maker.reading)
					}
				}
			}
		}
		for range 1 + d.IntN(4) {
			script = append(script, d.read(s.auto))
		}
		script = slices.Concat([]string{gate.Pause()}, script, []string{gate.Pause()})
		unseen, homes := ".", []string{".", "out", "out/deep", "a", "a", "a/b"}
		if !way.Isolated || auto >= 0 {
			unseen, homes = "*[0-9]*|out|gen", homes[:3]
		}
		arguments, writing := s.write(d, d.of(homes...))
		if d.oneIn(3) {
			arguments += fmt.Sprintf(`, inputs = ["//%s", "%s", "%s"]`,
				d.of(historyPatterns...), d.of("//"+d.of(historyPatterns...), "!//"+d.path()), map[bool]string{true: "//gen", false: "!//gen"}[s.auto])
		}
		if d.oneIn(6) {
			arguments += fmt.Sprintf(`, visible = ["//%s"]`, d.of("a", "b", "**/*.log", d.path()))
		}
		if d.oneIn(20) {
			arguments, script = arguments+`, dir = "b"`, slices.Insert(script, 0, "cd ..")
		}
		text += fmt.Sprintf("step(%q, cmd = SHELL + %q, needs = %q.split(), env = {\"UNSEEN\": %q}, writable = [%q]%s)\n",
			s.name, strings.Join(append(script, writing), "; "), strings.Join(needs, " "), unseen, gate.Dir, arguments)
		steps = append(steps, s)
	}
	return steps, fmt.Sprintf("SHELL = %q\n%s", historyShell, text)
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
		s.outputs, s.reading = []string{"gen/made", "gen/tidy", "gen/old", "gen/sub/f", "gen/sub/extra"}, "both gen/made; both gen/tidy; look gen/old; both gen/sub/f"
		return `, outputs = "auto"`, `echo "$r" >gen/made; ` + d.of(
			`x=; [ ! -f gen/tidy ] || read -r x <gen/tidy || :; case $x in tidy*) ;; *) echo "tidy $x" >gen/tidy;; esac`,
			`[ ! -e gen/old ] || rm -r gen/old`,
			`rm -rf gen/sub; mkdir gen/sub; echo ${#r} >gen/sub/f`,
			`mkdir -p gen/sub; : >gen/sub/f; list gen/sub show; echo "$r" >gen/made`)
	case kind == 0:
		s.reading = ":"
		return "", "[ $((${#r} % 5)) != 0 ]"
	case kind == 1:
		s.outputs, s.reading = []string{name + ".0.g", name + ".1.g", name + ".9.g"}, "for g in "+name+".*.g; do r=$r$g; show $g; done"
		return fmt.Sprintf(`, outputs = ["//%s.*.g"]`, name), start + `echo "$r" >` + name + `.$((${#r} % 2)).g`
	case kind == 2:
		s.outputs, s.reading = []string{name, name + "/f", name + "/n", name + "/extra/f"}, "deep "+name
		return fmt.Sprintf(`, outputs = ["//%s"]`, name), fmt.Sprintf(`mkdir -p %[1]s/empty; echo "$r" >%[1]s/f; `+
			`case $((${#r} %% 4)) in 0) ln -s f %[1]s/n;; 1) mkdir %[1]s/n;; 2) : >%[1]s/n; chmod 755 %[1]s/f;; esac`, name)
	}
	s.outputs, s.reading = []string{name}, "both "+name
	return fmt.Sprintf(`, outputs = ["//%s"]`, name), start + d.of(`echo "$r" >`, `echo "$r" >>`, `echo $((${#r} % 2)) >`) + name
}
