package git

import (
	"strings"
	"testing"

	"al.essio.dev/pkg/shellescape"
)

func TestOnlyReadOnlyCommandsAreQuestions(t *testing.T) {
	for line, want := range map[string]bool{
		"ls-files -z *.sh": true, "rev-parse --short=8 HEAD": true, "describe --tags --always --dirty": true,
		"-c log.showsignature=false log -1 --format=%H:%ct": true, "-C sub status --porcelain -uno": true,
		"diff --name-only main...HEAD -- src": true, "branch --show-current": true, "tag --points-at HEAD": true,
		"config --get remote.origin.url": true, "symbolic-ref --short HEAD": true,

		"": false, "commit -m x": false, "branch new": false, "branch -D main": false, "tag v1": false, "config user.name x": false,
		"config --global core.x": false, "symbolic-ref HEAD refs/heads/x": false, "remote remove origin": false,
		"log --output=file": false, "log --out=file": false, "diff --ext-diff": false, "show --textconv": false,
		"diff --no-index a b": false, "diff /etc/passwd a": false, "diff ../a b": false, "log --format=%GS": false,
		"-c core.fsmonitor=program status": false, "-c alias.status=x status": false, "--exec-path=x status": false,
		"-C .. status": false, "-C /tmp status": false, "-C .git status": false, "cat-file --batch": false, "diff -Ofile": false,
	} {
		if q, got := Parse(shellescape.QuoteCommand(strings.Fields(line))); got != want {
			t.Errorf("git %s: is a question = %v", line, got)
		} else if again, _ := Parse(q.String()); got && again.String() != q.String() {
			t.Errorf("git %s comes back as %s", line, again)
		}
	}
}

func TestParseExpandsNothing(t *testing.T) {
	for _, text := range []string{"status; touch x", "log $(touch x)", "log `touch x`", "log $HOME", "ls-files *", "log {a,b}"} {
		if q, ok := Parse(text); ok {
			t.Errorf("%s is taken for git %s", text, q)
		}
	}
}
