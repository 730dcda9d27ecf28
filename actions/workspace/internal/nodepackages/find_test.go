package nodepackages

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/tq/tq/internal/fsutil"
)

// newTree writes files. A content of "-> TARGET" makes a link.
func newTree(t *testing.T, files map[string]string) Tree {
	t.Helper()
	root := filepath.Join(fsutil.RealPath(t.TempDir()), "root")
	for name, text := range files {
		file := filepath.Join(root, name)
		err := os.MkdirAll(filepath.Dir(file), 0o777)
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			err = cmp.Or(err, os.Symlink(target, file))
		} else {
			err = cmp.Or(err, os.WriteFile(file, []byte(text), 0o666))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	disk := os.DirFS(root)
	return Tree{
		Root: root,
		Read: func(file string) ([]byte, error) { return fs.ReadFile(disk, file) },
		Glob: func(patterns []string) (found []string, err error) {
			err = fs.WalkDir(disk, ".", func(file string, _ fs.DirEntry, err error) error {
				if slices.ContainsFunc(patterns, func(p string) bool { return doublestar.MatchUnvalidated(p, file) }) {
					found = append(found, file)
				}
				return err
			})
			return found, err
		},
	}
}

// find returns the packages of a sample project with those patterns. The manager yarn4 is Yarn with a .yarnrc.yml.
func find(t *testing.T, manager, patterns string) (string, error) {
	t.Helper()
	list, err := json.Marshal(strings.Fields(patterns))
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{
		"package.json": `{"workspaces": ` + string(list) + "}", "pnpm-workspace.yaml": "packages: " + string(list),
		"links/x": "-> ../.hidden/x", "links/dangling": "-> nothing", "linked": "-> apps", "away": "-> ../outside", "yaml/a/package.yaml": "",
	}
	for folder := range strings.FieldsSeq("libs/new libs/old libs/older libs/.dot libs/old/sub libs/new/node_modules/x apps/a1 apps/é .hidden/x ../outside") {
		files[folder+"/package.json"] = "{}"
	}
	if manager == "yarn4" {
		files[".yarnrc.yml"] = ""
	}
	folders, err := Find(newTree(t, files), ".", strings.TrimSuffix(manager, "4"))
	return strings.Join(folders, " "), err
}

// The values are what npm 11, pnpm 10, Yarn 1 and Yarn 4 list for such patterns.
func TestPatterns(t *testing.T) {
	const all = "npm pnpm yarn yarn4"
	for _, tc := range []struct{ managers, patterns, want string }{
		{all, "", "."},
		{all, "nothing/*", "."},
		{all, "./libs/*/", "libs/new libs/old libs/older"},
		{all, "libs/**", "libs/new libs/old libs/old/sub libs/older"},
		{all, "libs/.* .hidden/*", ".hidden/x libs/.dot"},
		{all, "{libs/new,apps/?}", "apps/é libs/new"},
		{all, "libs/@(new|old) apps/a+([0-9])", "apps/a1 libs/new libs/old"},
		{all, "libs/../apps/a*", "apps/a1"},
		{all, "links/*", ".hidden/x"},
		{all, "linked/* apps/a1", "apps/a1 apps/é"},
		{"npm yarn", "libs/!(old)", "libs/new libs/older"},
		{"pnpm", "libs/!(old)", "libs/.dot libs/new"},
		{"yarn4", "libs/!(old)", "libs/.dot libs/new libs/older"},
		{"npm pnpm yarn4", "libs/* !libs/old", "libs/new libs/older"},
		{"yarn", "libs/* !libs/old", "libs/new libs/old libs/older"},
		{"npm", "libs/* !libs/old libs/old", "libs/new libs/old libs/older"},
		{"pnpm yarn4", "libs/* !libs/old libs/old", "libs/new libs/older"},
		{"npm pnpm", "libs/** !libs/old", "libs/new libs/old/sub libs/older"},
		{"yarn4", "libs/** !libs/old", "libs/new libs/older"},
		{"npm", `/libs/new apps\a{1..2}`, "apps/a1 libs/new"},
		{"npm yarn", ". libs/new", ". libs/new"},
	} {
		for manager := range strings.FieldsSeq(tc.managers) {
			if got, err := find(t, manager, tc.patterns); got != tc.want || err != nil {
				t.Errorf("%s, %s: got %q, %v; want %q", manager, tc.patterns, got, err, tc.want)
			}
		}
	}
}

func TestWhatCannotBeFoundIsAnError(t *testing.T) {
	for patterns, want := range map[string]string{
		"libs/(new|old)":   `pnpm-workspace.yaml: the pattern "libs/(new|old)": tq matches parentheses`,
		"libs/!(old)*":     "only at the end of a name",
		"apps/[[:alpha:]]": "[:class:]",
		"apps/a{1..2}":     "a range in braces",
		"../outside":       "leads out of the folder",
		"away":             "a link leads the package away out of",
		"yaml/*":           "cannot read the package yaml/a/package.yaml",

		strings.Repeat("{a,b}", 30): "too many choices",
	} {
		if got, err := find(t, "pnpm", patterns); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, %v; want %q", patterns, got, err, want)
		}
	}
}

func TestWhereThePatternsAre(t *testing.T) {
	for _, tc := range []struct{ manager, file, text, want string }{
		{"npm", "package.json", `{"workspaces": {"packages": ["a"]}}`, "web/a"},
		{"yarn", "package.json", `{"workspaces": ["a"], "packageManager": "yarn@1.22.0"}`, "web/a"},
		{"yarn", "package.json", `{"workspaces": ["a"], "packageManager": "yarn@4.0.0"}`, "web/a web/a/b"},
		{"pnpm", "pnpm-workspace.yaml", "x: &list\n  - a\n  - ../shared\npackages: *list", "shared web/a"},
		{"pnpm", "pnpm-workspace.yaml", "catalog: {}", "web"},
	} {
		tree := newTree(t, map[string]string{
			"web/" + tc.file: tc.text, "web/a/package.json": `{"workspaces": ["b"]}`, "web/a/b/package.json": "{}", "shared/package.json": "{}",
		})
		if got, err := Find(tree, "web", tc.manager); strings.Join(got, " ") != tc.want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", tc.text, got, err, tc.want)
		}
	}
}

func FuzzPattern(f *testing.F) {
	for _, seed := range []string{"libs/!(old)", "!**/{a,b/c}/[x-z]+(1|2)", "../a{1..3}"} {
		f.Add(seed, "libs/new")
	}
	f.Fuzz(func(t *testing.T, text, folder string) {
		if !fs.ValidPath(folder) || len(text) > 200 || len(folder) > 200 {
			t.Skip()
		}
		for d := npm; d <= yarnModern; d++ {
			r, err := parseRules(d, ".", []string{text})
			if err != nil || folder == "." || !r.takes(folder) {
				continue
			}
			lists := func(g glob) bool { return doublestar.MatchUnvalidated(g.widen()+"/x", folder+"/x") }
			if !slices.ContainsFunc(r.include, lists) {
				t.Errorf("%q takes %q, which its wider pattern does not list", text, folder)
			}
		}
	})
}
