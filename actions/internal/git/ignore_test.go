package git

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

var trickyRules = []string{
	"a", "/a", "a/", "a/b", "/a/b/", "*.log", "*", "*/", "/*", "a/*", "a/**", "a/**/", "**/b", "a/**/x.log", "**", "**/", "/**", "a**", "a/**b", "**.log", "***/b", "a/***",
	"?", "??", "[ab]", "[!a]", "[^a]", "[a-c]", "[c-a]", "[]a]", "[!]a]", "[a-]", "[", "[a", "[[:alpha:]]", "[[:digit:]a]", "[![:digit:]]", "[[:punct:]]", "[[:graph:]]", "[[:nonsense:]]", `[\]]`, "a[!x]b",
	"{a,b}", `\{a,b\}`, "{*", "#c", `\#c`, `\!d`, "e ", `e\ `, `e\  `, `f\\ `, " a", `a\`, `\a`, "é", "[é]", "A", "/", "a//b", "./a", "a\r", "a\t",
}

// ignores applies the rules as a walk does: nothing comes back from an ignored folder.
func ignores(rules Rules, name string, isDir bool) bool {
	if dir := path.Dir(name); dir != "." && ignores(rules, dir, true) {
		return true
	}
	ignored, _ := rules.Match(name, isDir)
	return ignored
}

func TestRulesAgreeWithGit(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	names := []string{"a/b/x.log", "a/b/a", "a/ab", "a/x.log", "b", "c/a/b", "x.log", "1", "]", "-", "[", "{a,b}", "#c", "!d", "e", "e ", `f\`, " a", "é"}
	var texts []string
	for _, rule := range trickyRules {
		texts = append(texts, rule+"\n")
	}
	texts = append(texts, "\uFEFFb\r\n\r\nx.log")
	random := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		var text string
		for i := range 4 {
			text += strings.Repeat("!", i%2) + trickyRules[random.IntN(22)] + "\n"
		}
		texts = append(texts, text)
	}
	// Each file of rules has a folder of its own, so that one call judges them all.
	root, asked := t.TempDir(), ""
	for i, text := range texts {
		dir := filepath.Join(root, fmt.Sprint(i))
		if err := os.Mkdir(dir, 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(dir+"/.gitignore", []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		for _, name := range names {
			asked += fmt.Sprintf("%d/%s\x00", i, name)
		}
	}
	cmd := exec.Command("sh", "-ec", "git init -q; git -c core.ignoreCase=false check-ignore -z --stdin")
	cmd.Dir, cmd.Stdin, cmd.Env = root, strings.NewReader(asked), []string{"PATH=" + os.Getenv("PATH"), "HOME=" + root, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	for i, text := range texts {
		for _, name := range names {
			want := strings.Contains("\x00"+string(out), fmt.Sprintf("\x00%d/%s\x00", i, name))
			if got := ignores(ParseRules(text), name, false); got != want {
				t.Errorf("%q ignores %q: got %v, git says %v", text, name, got, want)
			}
		}
	}
}

func FuzzParseRules(f *testing.F) {
	for _, rule := range trickyRules {
		f.Add(rule, "a/b")
	}
	f.Fuzz(func(t *testing.T, text, name string) {
		if ignored, decided := ParseRules(text+"\n!*\n").Match(name, true); ignored || !decided {
			t.Fatalf("the last rule does not decide for %q", name)
		}
		if ignored, decided := ParseRules(text).Match(name, true); ignored && !decided {
			t.Fatalf("%q is ignored by no rule", name)
		}
	})
}
