package cas_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"testing"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"pgregory.net/rapid"

	"github.com/tq/tq/cas"
)

func encode(message proto.Message) []byte {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		panic(err)
	}
	return data
}

// drawFolder returns a folder, and the message that the protocol has for it.
func drawFolder(t *rapid.T, depth int) (*cas.Folder, *repb.Directory) {
	perms := rapid.SampledFrom([]fs.FileMode{0o644, 0o755, 0o600, 0o555, 0o011, 0})
	properties := func(perm, usual fs.FileMode) *repb.NodeProperties {
		if perm == usual {
			return nil
		}
		return &repb.NodeProperties{UnixMode: wrapperspb.UInt32(uint32(perm))}
	}
	names := rapid.SliceOfNDistinct(rapid.StringMatching(`[ab é-]{1,3}|x{200}`), 0, 5, rapid.ID).Draw(t, "names")
	var entries []cas.Entry
	message := &repb.Directory{}
	for _, name := range slices.Sorted(slices.Values(names)) {
		switch kind := rapid.IntRange(0, 2).Draw(t, "kind"); {
		case kind == 0:
			entries = append(entries, cas.Entry{Name: name, Mode: fs.ModeSymlink, Target: "../" + name})
			message.Symlinks = append(message.Symlinks, &repb.SymlinkNode{Name: name, Target: "../" + name})
		case kind == 1 && depth > 0:
			folder, child := drawFolder(t, depth-1)
			entries = append(entries, folder.AsEntry(name))
			message.Directories = append(message.Directories, &repb.DirectoryNode{Name: name, Digest: cas.Sum(encode(child)).Proto()})
		default:
			perm, digest := perms.Draw(t, "mode"), cas.Sum(make([]byte, rapid.IntRange(0, 300).Draw(t, "size")))
			file := &repb.FileNode{Name: name, Digest: digest.Proto(), NodeProperties: properties(perm, 0o644)}
			if perm&0o100 != 0 {
				file.IsExecutable, file.NodeProperties = true, properties(perm, 0o755)
			}
			entries, message.Files = append(entries, cas.Entry{Name: name, Mode: perm, Digest: digest}), append(message.Files, file)
		}
	}
	slices.Reverse(entries)
	perm := perms.Draw(t, "folder mode")
	message.NodeProperties = properties(perm, 0o755)
	return cas.NewFolder(entries, perm), message
}

func TestFolderIsEncodedAsTheProtocolSays(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		folder, message := drawFolder(t, 3)
		if folder.Digest() != cas.Sum(encode(message)) {
			t.Fatalf("the digest is not that of %v", message)
		}
		var tree repb.Tree
		if err := proto.Unmarshal(folder.Tree(), &tree); err != nil || !bytes.Equal(encode(&tree), folder.Tree()) {
			t.Fatalf("the tree is not canonical: %v", err)
		}
		if back, err := cas.ParseTree(folder.Tree()); err != nil || back.Digest() != folder.Digest() {
			t.Fatalf("the tree does not come back: %v", err)
		}
	})
}

func TestMergeKeepsBothAndPrefersTheOther(t *testing.T) {
	folder := func(entries ...cas.Entry) *cas.Folder { return cas.NewFolder(entries, cas.FolderMode) }
	link := func(name, target string) cas.Entry {
		return cas.Entry{Name: name, Mode: fs.ModeSymlink, Target: target}
	}
	mine := folder(link("a", "mine"), folder(link("x", "mine"), link("y", "mine")).AsEntry("d"), folder(link("x", "mine")).AsEntry("e"))
	other := folder(folder(link("y", "other")).AsEntry("d"), link("e", "other"))
	var got []string
	for path, entry := range mine.Merge(other).Merge(nil).All() {
		got = append(got, path+"="+entry.Target)
	}
	if want := []string{"a=mine", "d=", "d/x=mine", "d/y=other", "e=other"}; !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

// nested returns a tree of the given depth, in which each folder holds the next one width times.
func nested(depth, width int) []byte {
	tree := &repb.Tree{Root: &repb.Directory{}}
	for range depth {
		above := &repb.Directory{}
		for i := range width {
			above.Directories = append(above.Directories, &repb.DirectoryNode{Name: fmt.Sprint(i), Digest: cas.Sum(encode(tree.GetRoot())).Proto()})
		}
		tree.Root, tree.Children = above, append(tree.Children, tree.GetRoot())
	}
	return encode(tree)
}

func badTrees() map[string][]byte {
	empty := cas.Sum(nil).Proto()
	root := func(d *repb.Directory) []byte { return encode(&repb.Tree{Root: d}) }
	trees := map[string][]byte{
		"no message":       []byte("\xff\xff"),
		"too deep":         nested(cas.MaxTreeDepth+1, 1),
		"huge unfolded":    nested(100, 2),
		"no digest":        root(&repb.Directory{Files: []*repb.FileNode{{Name: "a"}}}),
		"negative size":    root(&repb.Directory{Files: []*repb.FileNode{{Name: "a", Digest: &repb.Digest{Hash: empty.GetHash(), SizeBytes: -1}}}}),
		"no target":        root(&repb.Directory{Symlinks: []*repb.SymlinkNode{{Name: "a"}}}),
		"a missing folder": root(&repb.Directory{Directories: []*repb.DirectoryNode{{Name: "a", Digest: cas.Sum([]byte("x")).Proto()}}}),
		"a link and a folder of one name": root(&repb.Directory{
			Symlinks: []*repb.SymlinkNode{{Name: "a", Target: ".."}}, Directories: []*repb.DirectoryNode{{Name: "a", Digest: empty}},
		}),
	}
	for _, name := range []string{"", ".", "..", "a/b", "/a", "a\x00"} {
		trees[fmt.Sprintf("the name %q", name)] = root(&repb.Directory{Files: []*repb.FileNode{{Name: name, Digest: empty}}})
	}
	return trees
}

func TestParseTreeRefusesBadTrees(t *testing.T) {
	for name, tree := range badTrees() {
		if _, err := cas.ParseTree(tree); !errors.Is(err, cas.ErrDamaged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := cas.ParseTree(nested(cas.MaxTreeDepth, 1)); err != nil {
		t.Errorf("at the limit: %v", err)
	}
}

func FuzzParseTree(f *testing.F) {
	f.Add(nested(3, 2))
	for _, tree := range badTrees() {
		f.Add(tree)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		folder, err := cas.ParseTree(data)
		if err != nil {
			return
		}
		for path := range folder.All() {
			if !fs.ValidPath(path) {
				t.Fatalf("it holds the path %q", path)
			}
		}
		if back, err := cas.ParseTree(folder.Tree()); err != nil || back.Digest() != folder.Digest() {
			t.Fatalf("the tree does not come back: %v", err)
		}
	})
}
