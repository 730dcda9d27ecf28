package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

// Each line that the page shows under a command must be in what the command prints.
func TestGettingStartedIsTrue(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/getting-started.md")
	if err != nil {
		t.Fatal(err)
	}
	p := langsProject(t, "make", nil)
	p.Must("rm", "-r", ".git", "README.md")
	p.Must("sh", "-ec", `mkdir ../bin; ln -s "$0" ../bin/tq`, tqtest.Binary(t))
	p.Env["PATH"] += string(filepath.ListSeparator) + p.Path("../bin")
	checked := 0
	for _, block := range regexp.MustCompile("(?s)```(sh|console)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		if block[1] == "sh" {
			p.Must("sh", "-ec", block[2])
			continue
		}
		for _, part := range strings.Split("\n"+block[2], "\n$ ")[1:] {
			command, shown, _ := strings.Cut(part, "\n")
			out, err := p.Command("sh", "-c", command).CombinedOutput()
			if (err != nil) != strings.Contains(shown, "FAIL") {
				t.Fatalf("%s: %v\n%s", command, err, out)
			}
			for line := range strings.Lines(shown) {
				if checked++; !strings.Contains(string(out), strings.TrimSpace(line)) {
					t.Fatalf("%s does not print %q:\n%s", command, line, out)
				}
			}
		}
	}
	if checked == 0 {
		t.Error("the page shows no output")
	}
}

func TestInitFetchesNoPytestThatIsThere(t *testing.T) {
	t.Parallel()
	p := langsProject(t, "/usr/bin/python3", map[string]string{
		"pyproject.toml":  "[project]\nname = 'p'\n[dependency-groups]\ntests = ['pytest']\n",
		"src/p.py":        "ONE = 1\n",
		"tests/test_p.py": "import p\n\ndef test_one():\n    assert p.ONE == 1\n",
	})
	if p.Command("/usr/bin/python3", "-c", "import pytest, tomllib").Run() != nil {
		t.Skip("pytest is not installed, or Python is older than 3.11")
	}
	p.Env["PIP_NO_INDEX"] = "1"
	p.TQ(0, "init")
	p.Run("install=PASS test=PASS")
}
