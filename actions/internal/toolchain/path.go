package toolchain

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/internal/command"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// platformPrograms are the shells, the POSIX utilities, and their usual company in coreutils.
const platformPrograms = " sh bash dash [ ar awk base64 basename bc cat chgrp chmod chown cksum cmp comm cp csplit cut" +
	" date dd df diff dirname du echo ed egrep env expand expr false fgrep file find fold getconf git grep head hostname iconv id" +
	" install join kill link ln locale logname ls m4 make md5sum mkdir mkfifo mktemp mv nice nl nm nohup nproc od paste patch" +
	" pathchk pr printenv printf ps pwd readlink realpath rm rmdir sed seq sha1sum sha256sum sha512sum shuf sleep sort split" +
	" stat strings strip stty sync tac tail tee test time timeout touch tput tr true truncate tsort tty uname unexpand uniq" +
	" unlink wc which whoami xargs yes "

// SystemFolders hold the operating system's own files, apart from LocalFolder. A key
// knows those by the platform, and not by their content.
var SystemFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc"}

// LocalFolder holds what was installed beside the operating system.
const LocalFolder = "/usr/local"

// OfSystem reports whether a path is one of the operating system's own.
func OfSystem(path string) bool {
	if hostpath.HasVolumes {
		return paths.Within(strings.ToUpper(path), strings.ToUpper(hostpath.Slashed(cmp.Or(os.Getenv("SystemRoot"), "C:/Windows"))))
	}
	return paths.WithinAny(path, SystemFolders) && !paths.Within(path, LocalFolder)
}

// A Program is where a name leads in PATH. With no File, it is not there.
type Program struct {
	Name  string
	Dir   string // the folder of PATH
	File  string // after following links
	Node  *files.Node
	Stamp files.Stamp
	Links []string // on the way to File
}

// OfPlatform reports whether the program is one that all machines of an operating system have alike.
// Windows has none of its own, so there the name decides.
func (p Program) OfPlatform() bool {
	return (hostpath.HasVolumes || OfSystem(p.File)) && !strings.Contains(p.Name, " ") && strings.Contains(platformPrograms, " "+p.Name+" ")
}

// A SearchPath is a value of PATH, with its folders resolved.
type SearchPath struct {
	Dirs  []string
	Links []string // on the way to those
}

// resolvePath resolves a value of PATH for a command that starts in dir.
func resolvePath(r *files.Reader, value, dir string) (found SearchPath) {
	for _, entry := range hostpath.SplitList(value) {
		if !hostpath.IsAbs(entry) {
			entry = hostpath.Join(dir, entry)
		}
		real, links := resolve(r, entry)
		if !slices.Contains(found.Dirs, real) {
			found.Dirs = append(found.Dirs, real)
		}
		found.Links = append(found.Links, links...)
	}
	return found
}

func (s SearchPath) find(r *files.Reader, name string) Program {
	for _, dir := range s.Dirs {
		for _, file := range command.FilesFor(name) {
			end, info, links := r.Resolve(paths.Join(dir, file))
			if info.Kind == files.File && command.MayRun(info.Stamp.Perm) {
				return Program{name, dir, end.Path(), end, info.Stamp, pathsOf(links)}
			}
		}
	}
	return Program{Name: name}
}

// resolve follows the links in as much of a path as exists, and returns those too.
func resolve(r *files.Reader, path string) (real string, links []string) {
	end, info, nodes := r.Resolve(path)
	if info.Kind == files.Absent {
		return fsutil.RealPath(hostpath.Clean(path)), pathsOf(nodes)
	}
	return end.Path(), pathsOf(nodes)
}

func pathsOf(nodes []*files.Node) (all []string) {
	for _, node := range nodes {
		all = append(all, node.Path())
	}
	return all
}
