package outcomes

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tq/tq/executor/journal"
)

// maxRerun is the most tests that a printed command names.
const maxRerun = 50

// Rerun returns cmd narrowed to the failed tests, or nil if it knows no way. It
// knows go test, pytest and node --test, also inside sh -c. Where a runner
// cannot select exactly, the command runs a few tests more, never fewer.
func Rerun(format string, cmd []string, tests *journal.Tests) []string {
	if tests == nil {
		return nil
	}
	r := rerun{format: format, all: tests.Cases}
	for _, t := range tests.Cases {
		if t.Outcome == journal.TestFailed {
			if len(t.Name) > maxIdentifier { // cut short, so it would match nothing
				return nil
			}
			r.failed = append(r.failed, t)
		}
	}
	if len(r.failed) == 0 {
		return nil
	}
	if isShellCommand(cmd) {
		return rewriteScript(cmd, r.narrow)
	}
	return r.narrow(cmd)
}

type rerun struct {
	format      string
	all, failed []journal.Test
}

func (r rerun) narrow(cmd []string) []string {
	if len(cmd) == 0 {
		return nil
	}
	program := path.Base(cmd[0])
	switch {
	case r.format == "go" && program == "go" && len(cmd) > 1 && cmd[1] == "test":
		return r.goTest(cmd)
	case r.format == "junit" && isPytest(cmd):
		return r.pytest(cmd)
	case (r.format == "tap" || r.format == "junit") && program == "node" && slices.Contains(cmd, "--test"):
		return r.node(cmd)
	}
	return nil
}

func (r rerun) goTest(cmd []string) []string {
	if slices.ContainsFunc(cmd, isOpaque) { // it could be flags or packages
		return nil
	}
	flags, packages, rest := splitGoTest(cmd[2:])
	var failed []string
	for _, t := range r.failed {
		failed = append(failed, t.Suite)
	}
	failed = sortedSet(failed)
	if !slices.Contains(failed, "command-line-arguments") && failed[0] != "" {
		packages = failed
	}
	var filter []string
	if pattern := r.goPattern(); pattern != "" {
		filter = []string{"-run", pattern}
		flags = slices.DeleteFunc(flags, func(f []string) bool { return goFlagName(f[0]) == "run" })
	}
	flags = slices.DeleteFunc(flags, func(f []string) bool { return goFlagName(f[0]) == "json" })
	// An unknown flag ends go's list of packages, so they go first; -C must come before all.
	out := slices.Clone(cmd[:2])
	if len(flags) > 0 && goFlagName(flags[0][0]) == "C" {
		out, flags = append(out, flags[0]...), flags[1:]
	}
	return slices.Concat(out, packages, slices.Concat(flags...), filter, rest)
}

// goPattern selects the failed tests, or is empty where whole packages must run.
func (r rerun) goPattern() string {
	var exact, top []string
	for _, t := range r.failed {
		if t.Name == buildCase || t.Name == packageCase || strings.HasPrefix(t.Name, "Benchmark") {
			return ""
		}
		parts := strings.Split(t.Name, "/")
		for i, part := range parts {
			parts[i] = "^" + regexp.QuoteMeta(part) + "$"
		}
		top = append(top, parts[0])
		if t.Message != subtestFailed {
			exact = append(exact, strings.Join(parts, "/"))
		}
	}
	for _, patterns := range [][]string{sortedSet(exact), sortedSet(top)} {
		if 0 < len(patterns) && len(patterns) <= maxRerun {
			// go runs the first alternative that matches, and a parent sorts before its subtests.
			return strings.Join(patterns, "|")
		}
	}
	return ""
}

// splitGoTest splits the arguments of go test into flags (each with its value), packages, and what follows -args.
func splitGoTest(args []string) (flags [][]string, packages, rest []string) {
	const switches = " a n x v c race msan asan cover work json short failfast fullpath benchmem trimpath linkshared modcacherw buildvcs artifacts "
	for i := 0; i < len(args); i++ {
		arg := args[i]
		switch name := goFlagName(arg); {
		case name == "args" || arg == "--":
			return flags, packages, args[i:]
		case !strings.HasPrefix(arg, "-"):
			packages = append(packages, arg)
		case strings.Contains(arg, "=") || strings.Contains(switches, " "+name+" ") || i+1 == len(args) || isFlag(args[i+1]) && !strings.HasSuffix(name, "flags"):
			flags = append(flags, args[i:i+1])
		default:
			flags = append(flags, args[i:i+2])
			i++
		}
	}
	return flags, packages, nil
}

func isFlag(arg string) bool { return strings.HasPrefix(arg, "-") }

func goFlagName(arg string) string {
	if !isFlag(arg) {
		return ""
	}
	name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
	return strings.TrimPrefix(name, "test.")
}

func isPytest(cmd []string) bool {
	switch program := path.Base(cmd[0]); {
	case program == "pytest" || program == "py.test" || program == "pytest-3":
		return true
	case strings.HasPrefix(program, "python"):
		i := slices.Index(cmd, "-m")
		return i > 0 && i+1 < len(cmd) && cmd[i+1] == "pytest"
	case program == "uv" || program == "poetry" || program == "pipenv":
		return len(cmd) > 2 && cmd[1] == "run" && isPytest(cmd[2:])
	}
	return false
}

var pytestKeyword = lazyRegexp(`^[\w:+.\[\]-]+$`)

// pytest selects with -k: a report's dotted class names do not give the paths that test ids need.
func (r rerun) pytest(cmd []string) []string {
	if len(r.failed) > maxRerun {
		return nil
	}
	var terms []string
	for _, t := range r.failed {
		name, class := t.Name, t.Suite[strings.LastIndexByte(t.Suite, '.')+1:]
		if !pytestKeyword().MatchString(name) {
			name, _, _ = strings.Cut(name, "[")
		}
		if strings.HasPrefix(t.Message, "collection failure") || strings.HasPrefix(t.Message, "internal error") || !pytestKeyword().MatchString(name) {
			return nil
		}
		words := []string{name}
		if pytestKeyword().MatchString(class) {
			words = []string{class, name}
		}
		// A keyword matches any part of a name, ignoring case, so exclude longer names that did not fail.
		own := strings.ToLower(t.Suite + " " + t.Name)
		for _, other := range r.all {
			if other.Suite == t.Suite && other.Outcome != journal.TestFailed && len(words) < 8 && strings.Contains(other.Name, name) {
				if longer, _, _ := strings.Cut(other.Name, "["); !strings.Contains(own, strings.ToLower(longer)) && pytestKeyword().MatchString(longer) && !slices.Contains(words, "not "+longer) {
					words = append(words, "not "+longer)
				}
			}
		}
		terms = append(terms, strings.Join(words, " and "))
	}
	end := len(cmd)
	if i := slices.Index(cmd, "--"); i >= 0 {
		end = i
	}
	return slices.Concat(cmd[:end], []string{"-k", strings.Join(sortedSet(terms), " or ")}, cmd[end:])
}

var scriptFile = lazyRegexp(`\.[cm]?[jt]sx?$`)

func (r rerun) node(cmd []string) []string {
	var names []string
	for _, t := range r.failed {
		if t.Suite == "" && scriptFile().MatchString(t.Name) { // a file that failed outside its tests
			return nil
		}
		names = append(names, regexp.QuoteMeta(t.Name))
		// A subtest runs only inside its parent, which JUnit does not tell from a suite.
		if r.format == "junit" && t.Suite != "" {
			for parent := range strings.SplitSeq(t.Suite, suiteJoiner) {
				names = append(names, regexp.QuoteMeta(parent))
			}
		}
	}
	names = sortedSet(names)
	if len(names) > maxRerun {
		return nil
	}
	const flag = "--test-name-pattern"
	var out []string
	for i := 0; i < len(cmd); i++ {
		switch {
		case cmd[i] == flag:
			i++
		case strings.HasPrefix(cmd[i], flag+"="):
		case cmd[i] == "--test":
			out = append(out, cmd[i], flag+`=^\s*(`+strings.Join(names, "|")+`)\s*$`)
		default:
			out = append(out, cmd[i])
		}
	}
	return out
}

func sortedSet(list []string) []string {
	slices.Sort(list)
	return slices.Compact(list)
}
