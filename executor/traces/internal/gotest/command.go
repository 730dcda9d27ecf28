package gotest

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/traces/internal/subject"
)

// A command is a go test command line, taken apart.
type command struct {
	program   string
	others    []string // the words after "test", but for the patterns
	patterns  []string
	build     []string // flags for go list and go test -c
	vet       []string
	binary    []string // flags for the test binary
	run, skip *regexp.Regexp
}

// Fits reports whether a step runs go test and nothing else.
func Fits(step *spec.Step) bool {
	words := subject.Words(step)
	return len(words) >= 2 && filepath.Base(words[0]) == "go" && words[1] == "test"
}

func parseCommand(step *spec.Step) (*command, error) {
	words := subject.Words(step)
	c := &command{program: words[0], binary: []string{"-test.paniconexit0", "-test.timeout=10m"}}
	for args := slices.Concat(strings.Fields(step.Env["GOFLAGS"]), words[2:]); len(args) > 0; args = args[1:] {
		if !strings.HasPrefix(args[0], "-") {
			if strings.HasSuffix(args[0], ".go") {
				return nil, errors.New("it names files and not packages")
			}
			c.patterns = append(c.patterns, args[0])
			continue
		}
		flag := args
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
		if len(flag) <= len(words[2:]) {
			c.others = append(c.others, flag[:len(flag)-len(args)+1]...)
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

func (c *command) take(name, value string) (err error) {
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

func (c *command) selects(test string) bool {
	return !strings.HasPrefix(test, "Benchmark") && (c.run == nil || c.run.MatchString(test)) && (c.skip == nil || !c.skip.MatchString(test))
}

func (c *command) compile(binary, importPath string, flags ...string) []string {
	return slices.Concat([]string{c.program, "test", "-c", "-o", binary}, c.build, c.vet, flags, []string{importPath})
}
