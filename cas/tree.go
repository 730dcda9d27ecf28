package cas

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/proto"
)

// The largest tree that tq handles.
const (
	MaxTreeFiles = 2_000_000
	MaxTreeDepth = 256
)

// ParseTree reads a Tree message from an untrusted source. It checks that names are distinct single
// segments, and that the tree is within the limits once repeated folders are expanded.
func ParseTree(data []byte) (*Folder, error) {
	root, err := parseTree(data)
	if err != nil {
		return nil, fmt.Errorf("tree is %w: %w", ErrDamaged, err)
	}
	return root.folder, nil
}

func parseTree(data []byte) (parsedFolder, error) {
	var tree repb.Tree
	if err := proto.Unmarshal(data, &tree); err != nil {
		return parsedFolder{}, err
	}
	parser := treeParser{messages: map[Digest]*repb.Directory{}, parsed: map[Digest]parsedFolder{}}
	for _, child := range tree.GetChildren() {
		encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(child)
		if err != nil {
			return parsedFolder{}, err
		}
		parser.messages[Sum(encoded)] = child
	}
	return parser.folder(tree.GetRoot(), 0)
}

type treeParser struct {
	messages map[Digest]*repb.Directory
	parsed   map[Digest]parsedFolder
}

// A parsedFolder carries its expanded size. A small message that repeats folders can expand
// exponentially, so the size is summed while parsing instead of by a walk.
type parsedFolder struct {
	folder        *Folder
	count, height int
}

func (p *treeParser) folder(message *repb.Directory, depth int) (parsedFolder, error) {
	var out parsedFolder
	var entries []Entry
	for _, file := range message.GetFiles() {
		digest, err := FromProto(file.GetDigest())
		if err != nil {
			return out, err
		}
		mode := PlainMode
		if file.GetIsExecutable() {
			mode = ExecutableMode
		}
		entries = append(entries, Entry{Name: file.GetName(), Mode: permissions(file.GetNodeProperties(), mode), Digest: digest})
	}
	for _, link := range message.GetSymlinks() {
		if link.GetTarget() == "" || strings.ContainsRune(link.GetTarget(), 0) {
			return out, fmt.Errorf("link %q has no usable target", link.GetName())
		}
		entries = append(entries, Entry{Name: link.GetName(), Mode: fs.ModeSymlink, Target: link.GetTarget()})
	}
	for _, node := range message.GetDirectories() {
		child, err := p.child(node, depth+1)
		if err != nil {
			return out, err
		}
		out.count, out.height = out.count+child.count, max(out.height, child.height+1)
		entries = append(entries, child.folder.AsEntry(node.GetName()))
	}
	out.count += len(entries)
	if out.count > MaxTreeFiles {
		return out, fmt.Errorf("it holds more than %d files", MaxTreeFiles)
	}
	out.folder = NewFolder(entries, permissions(message.GetNodeProperties(), FolderMode))
	sorted := out.folder.entries
	for i, entry := range sorted {
		name := entry.Name
		if name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\x00") || i > 0 && name == sorted[i-1].Name {
			return out, fmt.Errorf("the name %q is repeated, or is not one segment", name)
		}
	}
	return out, nil
}

func (p *treeParser) child(node *repb.DirectoryNode, depth int) (parsedFolder, error) {
	digest, err := FromProto(node.GetDigest())
	if err != nil {
		return parsedFolder{}, err
	}
	child, done := p.parsed[digest]
	if depth+child.height > MaxTreeDepth {
		return child, fmt.Errorf("it is more than %d folders deep", MaxTreeDepth)
	}
	if done {
		return child, nil
	}
	message, ok := p.messages[digest]
	if !ok && digest != Sum(nil) {
		return child, errors.New("it lacks a folder that it names")
	}
	if child, err = p.folder(message, depth); err == nil {
		p.parsed[digest] = child
	}
	return child, err
}

func permissions(properties *repb.NodeProperties, defaultMode fs.FileMode) fs.FileMode {
	if mode := properties.GetUnixMode(); mode != nil {
		return fs.FileMode(mode.GetValue()).Perm()
	}
	return defaultMode
}
