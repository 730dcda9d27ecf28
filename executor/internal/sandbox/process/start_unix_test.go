//go:build unix

package process

import (
	"cmp"
	"os"
	"strings"
	"testing"
)

func TestFindReportsEachPathThatItTries(t *testing.T) {
	root := t.TempDir()
	t.Chdir(root) // this restores the folder that Find changes
	if err := cmp.Or(os.Mkdir("a", 0o755), os.Mkdir("b", 0o755), os.WriteFile("a/tool", nil, 0o644), os.WriteFile("b/tool", nil, 0o755)); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ name, dir, path, want, tried string }{
		{"tool", "", "none:a:" + root + "/b:later", "$/b/tool", "$ $/none/tool $/a/tool $/b/tool"},
		{"tool", "b", ":later", "./tool", "$/b $/b/./tool"},
		{"b/tool", "", "a", "b/tool", "$ $/b/tool"},
		{"tool", "", "a", "tool: permission denied", "$ $/a/tool"},
		{"tool", "", "", "tool: command not found", "$"},
		{"tool", "gone", "b", "cannot enter the folder gone: no such file or directory", "$/gone"},
	} {
		job := NewJob(Command{Args: []string{c.name}, Dir: c.dir, Env: []string{"PATH=overridden", "PATH=" + c.path}}, root, nil, nil)
		var tried []string
		got, err := job.Find(func(path string) { tried = append(tried, path) })
		if err != nil {
			got = err.Error()
		}
		if all := strings.ReplaceAll(got+", after "+strings.Join(tried, " "), root, "$"); all != c.want+", after "+c.tried {
			t.Errorf("%+v: got %s", c, all)
		}
	}
}
