package workspace

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tq/tq/actions/spec"
)

// loadSuite loads a WORKSPACE in which every pattern matches tests.
func loadSuite(tests []string, seed string, files map[string]string) (*spec.Project, error) {
	return Load("/root/WORKSPACE.tq", Options{
		Shuffle: seed,
		Glob:    func([]string) ([]string, error) { return slices.Sorted(slices.Values(tests)), nil },
		Read: func(path string) ([]byte, error) {
			if text, ok := files[path]; ok {
				return []byte(text), nil
			}
			return nil, fs.ErrNotExist
		},
	})
}

func TestSuiteRunsEveryFileOnceUnderItsOwnCommand(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tests := rapid.SliceOfNDistinct(rapid.StringMatching(`(t/)?[a-d*]{1,4}`), 1, 80, rapid.ID).Draw(t, "tests")
		files := map[string]string{"list": "", "known": "", "WORKSPACE.tq": fmt.Sprintf(
			`suite("s", files = ["**"], cmd = ["isolated"], shared_cmd = ["shared"], shared = "list", expectations = "known", chunk = %d)`, rapid.IntRange(1, 9).Draw(t, "chunk"))}
		var want, got []string
		for _, test := range tests {
			runner := rapid.SampledFrom([]string{"isolated", "shared"}).Draw(t, "runner")
			if want = append(want, runner+" "+test); runner == "shared" {
				files["list"] += test + "\n"
			}
			files["known"] += rapid.SampledFrom([]string{"#", "#", "FAIL ", "TIMEOUT "}).Draw(t, "kind") + test + "\n"
		}
		project, err := loadSuite(tests, rapid.SampledFrom([]string{"", "7"}).Draw(t, "seed"), files)
		if err != nil {
			t.Fatal(err)
		}
		for _, step := range project.Steps {
			for _, test := range step.Cmd[1:] {
				got = append(got, step.Cmd[0]+" "+test)
			}
		}
		slices.Sort(want)
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestSuiteMistakes(t *testing.T) {
	for arguments, want := range map[string]string{
		`cmd = "x"`:                                        "it has no files",
		`files = ["a"]`:                                    "it has no command",
		`files = ["a", "b"], cmd = "x"`:                    "there is no file b",
		`files = ["a"], cmd = "x | tee log"`:               `write "$@"`,
		`files = ["a"], cmd = "x", chunks = 3`:             `did you mean "chunk"`,
		`files = ["a"], cmd = "x", chunk = 0`:              "from 1 to",
		`files = ["a"], cmd = "x", outputs = ["o"]`:        "cannot have outputs",
		`files = ["a"], cmd = "x", shared = "list"`:        "shared needs shared_cmd",
		`files = ["a"], cmd = "x", test_budget = "1s"`:     "need test_report",
		`files = ["a"], cmd = "x", expectations = "known"`: "known:1: it names a test, and the suite has no test_report",
	} {
		_, err := loadSuite([]string{"a"}, "", map[string]string{"WORKSPACE.tq": `suite("s", ` + arguments + ")", "known": "FAIL a :: x"})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", arguments, err, want)
		}
	}
}
