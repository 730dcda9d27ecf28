package actions

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/tq/tq/actions/internal/files"
)

// platformPrograms are known by the platform where a system folder holds them:
// the shells, the POSIX utilities, and their usual company in coreutils.
const platformPrograms = " sh bash dash [ ar awk base64 basename bc cat chgrp chmod chown cksum cmp comm cp csplit cut" +
	" date dd df diff dirname du echo ed egrep env expand expr false fgrep file find fold getconf grep head hostname iconv id" +
	" install join kill link ln locale logname ls m4 make md5sum mkdir mkfifo mktemp mv nice nl nm nohup nproc od paste patch" +
	" pathchk pr printenv printf ps pwd readlink realpath rm rmdir sed seq sha1sum sha256sum sha512sum shuf sleep sort split" +
	" stat strings strip stty sync tac tail tee test time timeout touch tput tr true truncate tsort tty uname unexpand uniq" +
	" unlink wc which whoami xargs yes "

func isPlatformProgram(name string) bool {
	return !strings.Contains(name, " ") && strings.Contains(platformPrograms, " "+name+" ")
}

// inSystemFolder reports whether a host path is known by the platform.
func inSystemFolder(path string) bool {
	first, _, _ := strings.Cut(path[1:], "/")
	switch first {
	case "usr":
		return !within(path, "/usr/local")
	case "bin", "sbin", "lib", "lib32", "lib64", "libx32", "etc":
		return true
	}
	return false
}

// searchDirs is a PATH, resolved.
type searchDirs struct {
	dirs  []string
	links []string
}

type searchKey struct{ path, dir, name string }

func (a *Action) searchKey(name string) searchKey {
	key := searchKey{path: a.searchPath(), name: name}
	// Steps share what they find, unless a folder of PATH is relative.
	if strings.Count(":"+key.path, ":/") <= strings.Count(key.path, ":") {
		key.dir = a.step.Dir
	}
	return key
}

func (a *Action) searchDirs(r *files.Reader) searchDirs {
	key := a.searchKey("")
	found, basis, _ := share(a.Cache, key, func(r *files.Reader) (searchDirs, files.Basis, error) {
		var found searchDirs
		for _, dir := range strings.Split(key.path, ":") {
			if !filepath.IsAbs(dir) {
				dir = filepath.Join(a.root, key.dir, dir)
			}
			end, info, links := r.Resolve(dir)
			if dir = filepath.Clean(dir); info.Kind == files.Dir {
				dir = end.Path()
			} else {
				dir = realPath(dir)
			}
			if !slices.Contains(found.dirs, dir) {
				found.dirs = append(found.dirs, dir)
			}
			for _, link := range links {
				found.links = append(found.links, link.Path())
			}
		}
		return found, r.Basis().Compact(), nil
	})
	r.Rely(basis)
	return found
}

// A program is where a name leads in PATH. The zero one is not there.
type program struct {
	dir   string
	file  string
	node  *files.Node
	stamp files.Stamp
	way   []string // the links that lead to file
}

func (a *Action) lookPath(r *files.Reader, name string) program {
	found, basis, _ := share(a.Cache, a.searchKey(name), func(r *files.Reader) (program, files.Basis, error) {
		for _, dir := range a.searchDirs(r).dirs {
			end, info, links := r.Resolve(join(dir, name))
			if info.Kind != files.File || info.Stamp.Perm&0o111 == 0 {
				continue
			}
			found := program{dir: dir, file: end.Path(), node: end, stamp: info.Stamp}
			for _, link := range links {
				found.way = append(found.way, link.Path())
			}
			return found, r.Basis().Compact(), nil
		}
		return program{}, r.Basis().Compact(), nil
	})
	r.Rely(basis)
	return found
}

// toolOf returns the tool whose own program a name in PATH is, or nil. A program of
// that name in another folder than the tool's may be of another version.
func (a *Action) toolOf(r *files.Reader, name string, found program) *install {
	for _, tool := range a.Project.Tools {
		if !matchesName(tool.Programs, name) {
			continue
		}
		if in := a.install(r, tool); in != nil && in.binDir == found.dir {
			return in
		}
	}
	return nil
}
