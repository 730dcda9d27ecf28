package traces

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
		"go test && go vet":    "neither a plain go test",
		"go test $PACKAGES":    "neither a plain go test",
		"go vet ./...":         "neither a plain go test",
	} {
		c, err := parseGoCommand(spec.NewStep("s", []string{"sh", "-ec", script}))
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
	c, err := parseGoCommand(step)
	if err != nil {
		t.Fatal(err)
	}
	for test, want := range map[string]bool{"TestA": true, "TestC": false, "TestASlow": false, "BenchmarkA": false} {
		if c.selects(test) != want {
			t.Errorf("%s: want %t", test, want)
		}
	}
}

// Whatever decodes can be read without a panic.
func FuzzDecode(f *testing.F) {
	f.Add(`{"step":"s","groups":[{"files":[{"path":"a"}],"tests":[{"name":"T","files":[0]}]}]}`)
	f.Add(`{"step":"s","groups":[{"tests":[{"name":"T","functions":[-1]}]}]}`)
	f.Add(`{"step":"s","groups":[{"setup":{"files":[0]}}]}`)
	f.Add(`{"step":"s","groups":[null]}`)
	f.Fuzz(func(t *testing.T, data string) {
		r, err := decode([]byte(data))
		if err != nil {
			return
		}
		if c := r.Census(); c.Complete+len(c.Incomplete) != c.Traced {
			t.Errorf("the counts do not add up: %+v", c)
		}
		for _, g := range r.Groups {
			for _, trace := range append(g.Tests, g.Build, g.Setup) {
				g.files(trace)
				g.functions(trace)
			}
		}
	})
}
