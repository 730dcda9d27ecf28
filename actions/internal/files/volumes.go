package files

import (
	"strings"

	"github.com/tq/tq/internal/hostpath"
)

// On Windows each drive or share is a child of the tree's top, with a name such as "C:".

func isVolume(name string) bool { return hostpath.HasVolumes && hostpath.Volume(name) == name }

// below returns the path of a name in a folder whose path ends in "/".
func below(dir, name string) string {
	if dir == "/" && isVolume(name) {
		return name + "/"
	}
	return dir + name
}

// Start returns the node from which an absolute path leads, and the rest of the path.
func (r *Reader) Start(path string) (*Node, string) {
	path = hostpath.Slashed(path)
	top, volume := r.tree.top, hostpath.Volume(path)
	if volume != "" {
		top = top.Child(volume)
		r.Stat(top)
	}
	return top, strings.TrimPrefix(path[len(volume):], "/")
}
