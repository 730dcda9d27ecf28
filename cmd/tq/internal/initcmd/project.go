package initcmd

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/internal/fsutil"
)

// A project is the folder that gets a WORKSPACE.
type project struct {
	dir   string
	files []string // sorted; none from hidden folders or installed packages
	err   error    // the first error that text met
}

func openProject(dir string) (*project, error) {
	p := &project{dir: dir}
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case path == ".":
			return err
		case !entry.IsDir():
			p.files = append(p.files, path)
		case err != nil || entry.Name()[0] == '.' || entry.Name() == "node_modules":
			return fs.SkipDir
		}
		return nil
	})
	slices.Sort(p.files)
	return p, err
}

func (p *project) has(path string) bool {
	_, err := os.Lstat(filepath.Join(p.dir, path))
	return err == nil
}

func (p *project) text(path string) string {
	data, err := os.ReadFile(filepath.Join(p.dir, path))
	if p.err == nil {
		p.err = err
	}
	return strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")
}

func (p *project) glob(patterns ...string) (files []string) {
	for _, file := range p.files {
		taken, excluded := false, false
		for _, pattern := range patterns {
			if pattern, exclude := strings.CutPrefix(pattern, "!"); doublestar.MatchUnvalidated(pattern, file) {
				taken, excluded = true, excluded || exclude
			}
		}
		if taken && !excluded {
			files = append(files, file)
		}
	}
	return files
}

// load loads source as if it were the project's file of that name.
func (p *project) load(name, source string) (*spec.Project, error) {
	root := fsutil.RealPath(p.dir)
	return workspace.Load(filepath.Join(root, name), workspace.Options{
		Glob: actions.OpenCheckout(root, os.Environ()).Glob,
		Read: func(path string) ([]byte, error) {
			if path == name {
				return []byte(source), nil
			}
			return os.ReadFile(filepath.Join(p.dir, path))
		},
	})
}

// defaultBranch returns the branch that origin's HEAD names, or "" if git knows none.
func (p *project) defaultBranch() string {
	out, _ := exec.Command("git", "-C", p.dir, "symbolic-ref", "refs/remotes/origin/HEAD").Output()
	return strings.TrimPrefix(strings.TrimSpace(string(out)), "refs/remotes/origin/")
}
