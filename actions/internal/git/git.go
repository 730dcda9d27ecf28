// Package git knows what git tracks and ignores. It asks the git program for what
// only git can know, and leaves the caching of that to its caller.
package git

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"slices"
	"strings"

	"github.com/tq/tq/internal/hostpath"
)

// A Repo is a folder within a work tree.
type Repo struct {
	Dir string
	Env []string
}

func (r Repo) run(args ...string) (string, error) {
	// A checkout that another user owns is usual in containers, and tq runs its commands anyway.
	cmd := exec.Command("git", append([]string{"-c", "safe.directory=*", "--no-optional-locks"}, args...)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = r.Dir, &stderr
	// A git hook's variables would aim a command at another index.
	cmd.Env = slices.DeleteFunc(slices.Clone(r.Env), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return name == "GIT_DIR" || name == "GIT_INDEX_FILE" || name == "GIT_WORK_TREE"
	})
	out, err := cmd.Output()
	if err != nil && stderr.Len() > 0 {
		err = errors.New(strings.TrimSpace(stderr.String()))
	}
	if err != nil {
		return "", fmt.Errorf("git %s: %w", args[0], err)
	}
	return string(out), nil
}

// Tracked returns the tracked paths below Dir, each ended by NUL.
func (r Repo) Tracked() (string, error) {
	return r.run("ls-files", "-z", "--cached", "--recurse-submodules")
}

// ExcludesFile returns the user's own ignore file, or "" if git is not told of one.
func (r Repo) ExcludesFile() string {
	out, _ := r.run("config", "--path", "--get", "core.excludesFile") // fails when unset
	return strings.TrimSpace(out)
}

// Head returns the commit that is checked out, or "" if there is none.
func (r Repo) Head() string {
	out, _ := r.run("rev-parse", "--verify", "--quiet", "HEAD")
	return strings.TrimSpace(out)
}

// MergeBase returns where HEAD parted from the first of refs that exists.
func (r Repo) MergeBase(refs []string) (string, error) {
	if _, err := r.run("rev-parse", "--git-dir"); err != nil {
		return "", err
	}
	for _, ref := range refs {
		commit, err := r.run("rev-parse", "--verify", "--quiet", "--end-of-options", ref+"^{commit}")
		if err != nil {
			continue
		}
		base, err := r.run("merge-base", "HEAD", strings.TrimSpace(commit))
		if err != nil {
			return "", fmt.Errorf("HEAD shares no commit with %s; in a shallow clone, fetch more history", ref)
		}
		return strings.TrimSpace(base), nil
	}
	return "", fmt.Errorf("git knows no %s; fetch it, or name another with --changed=REF", strings.Join(refs, " or "))
}

// Top returns the path from Dir to the top of the work tree.
func (r Repo) Top() (string, error) {
	up, err := r.run("rev-parse", "--show-cdup")
	return hostpath.Clean(strings.TrimSpace(up)), err
}

// Changed returns the paths of the whole work tree, relative to Dir, that differ from a commit,
// uncommitted work included. The value is true for those that were added or removed.
func (r Repo) Changed(commit string) (map[string]bool, error) {
	up, err := r.Top()
	if err != nil {
		return nil, err
	}
	top := Repo{hostpath.Join(r.Dir, up), r.Env}
	diff, err := top.run("diff", "-z", "--name-status", "--no-renames", commit, "--")
	if err != nil {
		return nil, err
	}
	untracked, err := top.run("ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return nil, err
	}
	changed := map[string]bool{}
	add := func(path string, addedOrRemoved bool) {
		path, _ = hostpath.Rel(r.Dir, hostpath.Join(top.Dir, path)) // both are absolute
		changed[path] = addedOrRemoved
	}
	for fields := strings.Split(diff, "\x00"); len(fields) >= 2; fields = fields[2:] {
		add(fields[1], fields[0] != "M")
	}
	for path := range strings.SplitSeq(untracked, "\x00") {
		if path != "" {
			add(path, true)
		}
	}
	return changed, nil
}

// FileAt returns what a path, relative to Dir, held in a commit. If nothing, its error is fs.ErrNotExist.
func (r Repo) FileAt(commit, path string) ([]byte, error) {
	entry, err := r.run("--literal-pathspecs", "ls-tree", commit, "--", path)
	fields := strings.Fields(entry)
	switch {
	case err != nil:
		return nil, err
	case len(fields) < 3:
		return nil, fs.ErrNotExist
	case !strings.HasPrefix(fields[0], "100"):
		return nil, fmt.Errorf("%s was no plain file in %s", path, commit)
	}
	text, err := r.run("cat-file", "blob", fields[2])
	return []byte(text), err
}
