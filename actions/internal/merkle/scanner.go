package merkle

import (
	"fmt"
	"io/fs"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/paths"
)

// A Scanner turns what is on disk into entries of a tree. It refuses trees past tq's limits.
type Scanner struct {
	Reader *files.Reader
	// AllModes keeps all permissions, as outputs do. A key holds only the executable bit and
	// whether a file is private, since the rest follows each machine's umask.
	AllModes bool
	// Hash, if set, is called in place of Reader.Hash.
	Hash func(*files.Node) (files.Info, cas.Digest, error)

	count int
}

// A Filter says which entries of a folder a scan takes.
type Filter func(path string, entry files.Entry) bool

// Add adds what stands at a node, unless a tree cannot hold that. Of a folder's contents it takes what keep accepts.
func (s *Scanner) Add(b *Builder, node *files.Node, path string, keep Filter) error {
	entry, ok, err := s.entry(node, path, keep)
	if ok {
		b.Add(path, entry)
	}
	return err
}

// AddFolder adds a folder without its contents.
func (s *Scanner) AddFolder(b *Builder, info files.Info, path string) error {
	b.AddFolder(path, s.mode(info))
	return CheckDepth(path)
}

func (s *Scanner) entry(node *files.Node, path string, keep Filter) (entry cas.Entry, ok bool, err error) {
	s.count++
	if err := CheckCount(s.count, path); err != nil {
		return entry, false, err
	}
	hash := s.Hash
	if hash == nil {
		hash = s.Reader.Hash
	}
	info, digest, err := hash(node)
	if err != nil {
		return entry, false, err
	}
	switch info.Kind {
	case files.File:
		return cas.Entry{Name: node.Name(), Mode: s.mode(info), Digest: digest}, true, nil
	case files.Link:
		return cas.Entry{Name: node.Name(), Mode: fs.ModeSymlink, Target: info.Target}, true, nil
	case files.Dir:
		folder, err := s.Folder(node, path, s.mode(info), keep)
		if err != nil {
			return entry, false, err
		}
		return folder.AsEntry(node.Name()), true, nil
	}
	return entry, false, nil
}

// Folder returns the tree of the entries below a node that keep accepts.
func (s *Scanner) Folder(node *files.Node, path string, mode fs.FileMode, keep Filter) (*cas.Folder, error) {
	if err := CheckDepth(path); err != nil {
		return nil, err
	}
	listing, err := s.Reader.List(node)
	if err != nil {
		return nil, err
	}
	entries := make([]cas.Entry, 0, len(listing))
	for _, child := range listing {
		childPath := paths.Join(path, child.Node.Name())
		if keep == nil || !keep(childPath, child) {
			continue
		}
		entry, ok, err := s.entry(child.Node, childPath, keep)
		if err != nil {
			return nil, err
		}
		if ok {
			entries = append(entries, entry)
		}
	}
	return cas.NewFolder(entries, mode), nil
}

func (s *Scanner) mode(info files.Info) fs.FileMode {
	switch {
	case s.AllModes:
		return info.Stamp.Perm
	case info.Kind == files.File && files.IsPrivate(info.Stamp.Perm):
		return 0o600 | info.Stamp.Perm&0o100
	case info.Kind == files.Dir || info.Stamp.Perm&0o100 != 0:
		return cas.ExecutableMode
	}
	return cas.PlainMode
}

// AddMatches adds what keep accepts of all that a set of patterns matches below top, a folder that stands at the workspace path at.
func (s *Scanner) AddMatches(b *Builder, top *files.Node, at string, set pattern.Set, keep Filter) error {
	for _, p := range set.Include {
		start := p.Prefix()
		if paths.Within(at, start) {
			start = at
		}
		if below, inside := paths.Rel(at, start); inside {
			if node, reached := s.Reader.Find(top, below); reached {
				if err := s.search(b, node, start, p, set, keep); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (s *Scanner) search(b *Builder, node *files.Node, path string, p pattern.Pattern, set pattern.Set, keep Filter) error {
	if set.Excludes(path) || path == ".tq" || path == ".git" {
		return nil
	}
	if p.Covers(path) {
		if !keep(path, files.Entry{Node: node, Kind: s.Reader.Stat(node).Kind}) {
			return nil
		}
		return s.Add(b, node, path, func(path string, entry files.Entry) bool { return !set.Excludes(path) && keep(path, entry) })
	}
	entries, err := s.Reader.List(node)
	for _, child := range entries {
		childPath := paths.Join(path, child.Node.Name())
		if err == nil && (p.Covers(childPath) || child.Kind == files.Dir && p.Reaches(childPath)) {
			err = s.search(b, child.Node, childPath, p, set, keep)
		}
	}
	return err
}

// CheckDepth refuses a folder that lies deeper than a tree may go.
func CheckDepth(path string) error {
	if paths.Depth(path) <= cas.MaxTreeDepth {
		return nil
	}
	return fmt.Errorf("%.80s... lies more than %d folders deep, which is tq's limit; leave it out with a ! pattern", path, cas.MaxTreeDepth)
}

// CheckCount refuses more files than a tree may hold. path is the last of them.
func CheckCount(count int, path string) error {
	if count <= cas.MaxTreeFiles {
		return nil
	}
	return fmt.Errorf("more than %d files in one tree, which is tq's limit (at %s); leave some out with a ! pattern", cas.MaxTreeFiles, path)
}
