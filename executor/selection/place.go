package selection

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// A place is a folder, from the root.
type place struct {
	dir   string
	named bool // it is a package's
}

// findPlace takes a package's name, a folder from here or from the root, or a package's name without its scope.
func findPlace(project *spec.Project, here, text string) (place, error) {
	var names []string
	var unscoped []place
	for _, p := range project.Packages {
		if p.Name == text {
			return place{p.Dir, true}, nil
		}
		if names = append(names, p.Name); paths.Base(p.Name) == text {
			unscoped = append(unscoped, place{p.Dir, true})
		}
	}
	for _, path := range []string{hostpath.Join(here, text), hostpath.Join(project.Root, text), text} {
		if info, err := os.Stat(path); err == nil && info.IsDir() && hostpath.IsAbs(path) {
			if dir, inside := paths.Rel(project.Root, fsutil.RealPath(path)); inside {
				return place{dir, slices.ContainsFunc(project.Packages, func(p spec.Package) bool { return p.Dir == dir })}, nil
			}
		}
	}
	if len(slices.Compact(unscoped)) == 1 {
		return unscoped[0], nil
	}
	return place{}, workspace.Unknown("package or folder", text, names, "give a folder of the workspace, or the whole name of a package")
}

// liesIn goes by a step's folder. One that runs in the root may be for a folder by its name, as test/FOLDER is, or by its files.
func liesIn(step *spec.Step, dirs []string) bool {
	_, rest, _ := strings.Cut(step.Name, "/")
	return paths.WithinAny(step.Dir, dirs) || step.Dir == "." && rest != "" && paths.WithinAny(rest, dirs) ||
		step.Chunk != nil && slices.ContainsFunc(step.Chunk.Files, func(file string) bool { return paths.WithinAny(file, dirs) })
}

// byPlace applies --in and --dependents to the steps that names and tags have selected.
func byPlace(w *session.Session, steps []*spec.Step, s Selection, c *Choice) ([]*spec.Step, error) {
	here, err := hostpath.Abs(w.Options.Dir)
	var dirs []string
	for _, text := range s.In {
		found, findErr := findPlace(w.Project, here, text)
		dirs, err = append(dirs, found.dir), cmp.Or(err, findErr)
	}
	if err != nil {
		return nil, err
	}
	if s.Dependents {
		dirs = withUsers(w.Project.Packages, dirs)
	}
	taken := map[*spec.Step]bool{}
	if len(dirs) == 0 {
		for _, step := range steps {
			taken[step] = true
		}
		steps = slices.DeleteFunc(slices.Clone(w.Project.Steps), func(step *spec.Step) bool { return !taken[step] && outOfMode(w.Mode, step) })
	}
	needsTaken := func(needs []*spec.Step) bool {
		return s.Dependents && slices.ContainsFunc(needs, func(need *spec.Step) bool { return taken[need] })
	}
	for _, step := range withNeeds(w.Project.Steps) {
		taken[step] = taken[step] || liesIn(step, dirs) || needsTaken(step.Needs)
	}
	steps = slices.DeleteFunc(steps, func(step *spec.Step) bool { return !taken[step] })
	c.Services = slices.DeleteFunc(c.Services, func(n *spec.NamedService) bool {
		return len(dirs) > 0 && !paths.WithinAny(n.Services[len(n.Services)-1].Dir, dirs) && !needsTaken(n.Needs)
	})
	if len(steps)+len(c.Services) == 0 {
		return nil, errors.New("no step that is selected lies in " + strings.Join(s.In, " or ") + "; tq list --in shows those that do")
	}
	return steps, nil
}

// withUsers adds the folders of the packages that use those in dirs, directly or not.
func withUsers(packages []spec.Package, dirs []string) []string {
	users, seen := map[string][]spec.Package{}, map[string]bool{}
	var queue []spec.Package
	for _, p := range packages {
		for _, used := range p.Uses {
			users[used] = append(users[used], p)
		}
		if paths.WithinAny(p.Dir, dirs) {
			queue = append(queue, p)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		if p := queue[0]; !seen[p.Name] {
			seen[p.Name], dirs, queue = true, append(dirs, p.Dir), append(queue, users[p.Name]...)
		}
	}
	return dirs
}
