package gotest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tq/tq/actions/spec"
)

func TestGoCommand(t *testing.T) {
	for script, want := range map[string]string{
		"go test": "[.] [] []",
		"go test -json ./a --race -tags x,y -short ./b/...": "[./a ./b/...] [-race=true -tags=x,y] [-test.short=true]",
		"go test -test.timeout 5s -coverprofile c.out ./a":  "[./a] [] [-test.timeout=5s]",
		"go test -run A/b":     "chooses among subtests",
		"go test -run +":       "error parsing regexp",
		"go test -bench . ./a": "the flag -bench",
		"go test ./a -update":  "the flag -update",
		"go test a_test.go":    "names files",
	} {
		c, err := parseCommand(spec.NewStep("s", []string{"sh", "-ec", script}))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(c.patterns, c.build, c.binary[2:])
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", script, got, want)
		}
	}
}

func TestGoCommandSelects(t *testing.T) {
	step := spec.NewStep("s", []string{"go", "test", "-run", "A|B"})
	step.Env = map[string]string{"GOFLAGS": "-skip=Slow"}
	c, err := parseCommand(step)
	if err != nil {
		t.Fatal(err)
	}
	for test, want := range map[string]bool{"TestA": true, "TestC": false, "TestASlow": false, "BenchmarkA": false} {
		if c.selects(test) != want {
			t.Errorf("%s: want %t", test, want)
		}
	}
}

func TestOnlyPlainGoTestFits(t *testing.T) {
	for script, want := range map[string]bool{"go test ./...": true, "go test && go vet": false, "go test $PACKAGES": false, "go vet ./...": false} {
		if Fits(spec.NewStep("s", []string{"sh", "-ec", script})) != want {
			t.Errorf("%s: want %t", script, want)
		}
	}
}
