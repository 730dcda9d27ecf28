package traces

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tq/tq/actions/spec"
)

// A goCommand is a go test command line, taken apart.
type goCommand struct {
	program   string
	patterns  []string
	build     []string // flags for go list and go test -c
	vet       []string
	binary    []string // flags for the test binary
	run, skip *regexp.Regexp
}

var errNoTests = errors.New("it is neither a plain go test command nor a step of a suite()")

// goWords returns the words of a step that runs go test and nothing else.
func goWords(step *spec.Step) []string {
	words := step.Cmd
	if len(words) == 3 && words[0] == "sh" && words[1] == "-ec" {
		script := strings.TrimSpace(words[2])
		if strings.ContainsAny(script, "\n|&;<>()$`\\\"'*?[#~") {
			return nil
		}
		words = strings.Fields(script)
	}
	if len(words) < 2 || filepath.Base(words[0]) != "go" || words[1] != "test" {
		return nil
	}
	return words
}

func parseGoCommand(step *spec.Step) (*goCommand, error) {
	words := goWords(step)
	if words == nil {
		return nil, errNoTests
	}
	c := &goCommand{program: words[0], binary: []string{"-test.paniconexit0", "-test.timeout=10m"}}
	for args := slices.Concat(strings.Fields(step.Env["GOFLAGS"]), words[2:]); len(args) > 0; args = args[1:] {
		if !strings.HasPrefix(args[0], "-") {
			if strings.HasSuffix(args[0], ".go") {
				return nil, errors.New("it names files and not packages")
			}
			c.patterns = append(c.patterns, args[0])
			continue
		}
		name, value, hasValue := strings.Cut(strings.TrimPrefix(strings.TrimLeft(args[0], "-"), "test."), "=")
		switch name {
		case "race", "msan", "asan", "trimpath", "buildvcs", "modcacherw", "short", "failfast", "fullpath", "json", "v", "cover":
			if !hasValue {
				value = "true"
			}
		default:
			if !hasValue && len(args) > 1 {
				args = args[1:]
				value = args[0]
			}
		}
		if err := c.take(name, value); err != nil {
			return nil, err
		}
	}
	if len(c.patterns) == 0 {
		c.patterns = []string{"."}
	}
	return c, nil
}

func (c *goCommand) take(name, value string) (err error) {
	flag := "-" + name + "=" + value
	switch name {
	case "race", "msan", "asan", "trimpath", "buildvcs", "modcacherw", "tags", "ldflags", "gcflags", "asmflags", "mod", "modfile", "p", "pgo":
		c.build = append(c.build, flag)
	case "vet":
		c.vet = []string{flag}
	case "short", "failfast", "fullpath", "timeout", "count", "cpu", "parallel", "shuffle":
		c.binary = append(c.binary, "-test."+flag[1:])
	case "json", "v", "cover", "covermode", "coverpkg", "coverprofile": // a trace sets these itself
	case "run", "skip":
		if strings.Contains(value, "/") {
			return fmt.Errorf("%s chooses among subtests, and a trace is of a whole test", flag)
		}
		if into := map[string]**regexp.Regexp{"run": &c.run, "skip": &c.skip}[name]; value != "" {
			*into, err = regexp.Compile(value)
		}
	default:
		return fmt.Errorf("tq cannot trace go test with the flag -%s", name)
	}
	return err
}

func (c *goCommand) selects(test string) bool {
	return !strings.HasPrefix(test, "Benchmark") && (c.run == nil || c.run.MatchString(test)) && (c.skip == nil || !c.skip.MatchString(test))
}

func (c *goCommand) compile(binary, importPath string, flags ...string) []string {
	return slices.Concat([]string{c.program, "test", "-c", "-o", binary}, c.build, c.vet, flags, []string{importPath})
}
