package checkout

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/git"
	"github.com/tq/tq/actions/internal/state"
	"github.com/tq/tq/internal/hostpath"
)

// findGitDir returns the folder that holds the repository whose top is dir, or "".
func findGitDir(r *files.Reader, dir string) string {
	if _, info, _ := r.Resolve(hostpath.Join(dir, ".git")); info.Kind == files.Dir {
		return hostpath.Join(dir, ".git")
	}
	return linkedFolder(r, dir, ".git", "gitdir:")
}

// linkedFolder reads a file in dir that names another folder, as in a linked work tree.
func linkedFolder(r *files.Reader, dir, name, label string) string {
	node, info, _ := r.Resolve(hostpath.Join(dir, name))
	if info.Kind != files.File {
		return ""
	}
	text, _ := r.Content(node, 4096)
	target := strings.TrimSpace(strings.TrimPrefix(string(text), label))
	if target == "" || hostpath.IsAbs(target) {
		return target
	}
	return hostpath.Join(dir, target)
}

// excludesFile returns the user's own ignore file. It starts git only when a setting could name
// that file, and has changed since the last run.
func excludesFile(r *files.Reader, repo git.Repo, env map[string]string, s *state.State, gitDir string) string {
	config := cmp.Or(env["XDG_CONFIG_HOME"], hostpath.Join(cmp.Or(env["HOME"], "/"), ".config"))
	var stamps string
	ask := false
	for _, path := range []string{"/etc/gitconfig", env["GIT_CONFIG_GLOBAL"], env["HOME"] + "/.gitconfig", config + "/git/config", gitDir + "/config"} {
		if node, info, _ := r.Resolve(path); info.Kind == files.File {
			stamps += fmt.Sprint(info.Stamp)
			text, _ := r.Content(node, 1<<20)
			lower := strings.ToLower(string(text))
			ask = ask || strings.Contains(lower, "excludesfile") || strings.Contains(lower, "[include")
		}
	}
	const note = "git excludes"
	file, known := strings.CutPrefix(s.Note(note), stamps+"=")
	if !ask {
		file = ""
	} else if !known {
		file = repo.ExcludesFile()
		s.SetNote(note, stamps+"="+file)
	}
	return cmp.Or(file, config+"/git/ignore")
}

// loadTracked returns the tracked paths. It starts git only when the index has changed.
func loadTracked(r *files.Reader, repo git.Repo, index *files.Node) (string, files.Deps) {
	info := r.Stat(index)
	if info.Kind != files.File {
		return "", r.Deps()
	}
	saved := derived(repo.Dir, "tracked", info.Stamp)
	list, known := saved.Load()
	if !known {
		var err error
		if list, err = repo.Tracked(); err == nil { // without git, the rules alone decide
			saved.Save(list)
		}
	}
	return list, r.Deps()
}
