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
	p := tqtest.New(t, nil)
	p.Needs("make")
	p.Env["PATH"] += ":" + filepath.Dir(tqtest.Binary(t))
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
				checked++
				if !strings.Contains(string(out), strings.TrimSpace(line)) {
					t.Fatalf("%s does not print %q:\n%s", command, line, out)
				}
			}
		}
	}
	if checked == 0 {
		t.Error("the page shows no output")
	}
}
