package main

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/proto"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/internal/remotetest"
)

// A remoteForger rewrites the results on a mock, with no check of what it writes.
type remoteForger struct {
	*remotetest.Server
	t        *testing.T
	children []*repb.Directory
}

func (f *remoteForger) encode(message proto.Message) []byte {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		f.t.Fatal(err)
	}
	return data
}

func (f *remoteForger) file(name string) *repb.FileNode {
	return &repb.FileNode{Name: name, Digest: f.AddBlob([]byte("forged\n")).Proto()}
}

func (f *remoteForger) folder(name string, entries ...any) *repb.DirectoryNode {
	folder := f.directory(entries)
	f.children = append(f.children, folder)
	return &repb.DirectoryNode{Name: name, Digest: cas.Sum(f.encode(folder)).Proto()}
}

func (f *remoteForger) directory(entries []any) *repb.Directory {
	folder := &repb.Directory{}
	for _, entry := range entries {
		switch entry := entry.(type) {
		case *repb.FileNode:
			folder.Files = append(folder.Files, entry)
		case *repb.SymlinkNode:
			folder.Symlinks = append(folder.Symlinks, entry)
		case *repb.DirectoryNode:
			folder.Directories = append(folder.Directories, entry)
		}
	}
	return folder
}

// doubled returns a folder that unfolds to 2^times copies of a file.
func (f *remoteForger) doubled(name string, times int, file *repb.FileNode) *repb.DirectoryNode {
	node := f.folder(name, file)
	for range times {
		node = f.folder(name, node, &repb.DirectoryNode{Name: "twin", Digest: node.GetDigest()})
	}
	return node
}

// edit changes the pass of a step.
func (f *remoteForger) edit(step string, change func(*repb.ActionResult)) {
	for key, result := range f.Results() {
		if len(result.GetOutputDirectories()) > 0 && bytes.Contains(f.encode(result), fmt.Appendf(nil, `"step":%q`, step)) {
			change(result)
			f.SetResult(key, result)
			return
		}
	}
	f.t.Fatalf("the mock has no pass of %s", step)
}

func (f *remoteForger) setTree(step string, root ...any) {
	tree := f.AddBlob(f.encode(&repb.Tree{Root: f.directory(root), Children: f.children}))
	f.edit(step, func(result *repb.ActionResult) { result.OutputDirectories[0].TreeDigest = tree.Proto() })
	f.children = nil
}

func (f *remoteForger) setRemoved(step, path string) {
	f.edit(step, func(result *repb.ActionResult) {
		result.OutputFiles = append(result.OutputFiles, &repb.OutputFile{Path: ".tq/removed", Digest: f.AddBlob([]byte(path)).Proto()})
	})
}

// wantUnharmed fails unless a checkout is as master's is, and the folder beside it is untouched.
func wantUnharmed(t *testing.T, p, master *tqtest.Project) {
	t.Helper()
	p.Must("diff", "-r", "--no-dereference", "-x", ".tq", master.Dir, ".")
	if got := p.Must("sh", "-c", "cd ../beside; ls -A; cat victim; ls -A ..; ls -A ../project/.tq"); !strings.HasPrefix(got, "victim\nmine\n") ||
		strings.Contains(got, "planted") || strings.Contains(got, "displaced") {
		t.Errorf("a forged result wrote or moved a file:\n%s", got)
	}
}

func TestRemoteHostileResults(t *testing.T) {
	t.Parallel()
	f := &remoteForger{Server: remotetest.Start(t, remotetest.Config{}), t: t}
	laptop := remoteMachine(t, f.Address, "", map[string]string{"../beside/victim": "mine\n"})
	beside := laptop.Path("../beside")
	// Each step makes out/STEP/f, which holds its name and, for a large one, enough to be streamed.
	const padding = 200_000
	content := func(step string) []byte {
		if strings.HasPrefix(step, "large") {
			return append([]byte(step+"\n"), make([]byte, padding)...)
		}
		return []byte(step + "\n")
	}
	within := func(step string, entries ...any) { f.setTree(step, f.folder("out", f.folder(step, entries...))) }
	besides := func(step string, entry any) { f.setTree(step, f.folder("out", f.folder(step, f.file("f"))), entry) }
	flipped := func(step string) { f.SetBlob(cas.Sum(content(step)), bytes.ToUpper(content(step))) }
	overlong := func(step string) { f.SetBlob(cas.Sum(content(step)), append(content(step), make([]byte, 2<<20)...)) }
	forgeries := map[string]func(step string){
		"dot-dot":  func(step string) { besides(step, f.folder("..", f.file("planted"))) },
		"slashes":  func(step string) { within(step, f.file("../../../beside/planted")) },
		"absolute": func(step string) { within(step, f.file(filepath.Join(beside, "planted"))) },
		"source":   func(step string) { besides(step, f.file("WORKSPACE")) },
		"git":      func(step string) { besides(step, f.folder(".git", f.file("planted"))) },
		"state":    func(step string) { besides(step, f.folder(".tq", f.file("planted"))) },
		"others": func(step string) {
			f.setTree(step, f.folder("out", f.folder(step, f.file("f")), f.folder("honest", f.file("planted"))))
		},
		"link-above": func(step string) { f.setTree(step, &repb.SymlinkNode{Name: "out", Target: beside}) },
		"link-and-folder": func(step string) {
			within(step, &repb.SymlinkNode{Name: "f", Target: beside}, f.folder("f", f.file("planted")))
		},
		"no-output": func(step string) { f.setTree(step) },
		"removal":   func(step string) { f.setRemoved(step, "WORKSPACE") },
		"endless":   func(step string) { within(step, f.doubled("f", 60, f.file("f"))) },
		"deep": func(step string) {
			node := f.folder("f", f.file("f"))
			for range cas.MaxTreeDepth {
				node = f.folder("f", node)
			}
			within(step, node)
		},
		"vast": func(step string) {
			within(step, &repb.FileNode{Name: "f", Digest: cas.Digest{Size: 1 << 62}.Proto()})
		},
		"repeated": func(step string) { // 64 MiB from one blob, for a store of 32
			within(step, f.doubled("f", 6, &repb.FileNode{Name: "f", Digest: f.AddBlob(make([]byte, 1<<20)).Proto()}))
		},
		"flipped": flipped, "large-flipped": flipped, "overlong": overlong, "large-overlong": overlong,
	}
	workspace, want := "", "honest=CACHED"
	for _, step := range append(slices.Sorted(maps.Keys(forgeries)), "honest") {
		workspace += fmt.Sprintf("step(%[1]q, cmd = 'mkdir -p out/%[1]s; (echo %[1]s; head -c %[2]d /dev/zero) > out/%[1]s/f', outputs = ['out/%[1]s'])\n",
			step, len(content(step))-len(step)-1)
	}
	master := remoteMachine(t, f.Address, "master", map[string]string{"WORKSPACE": workspace})
	master.TQ(0, "run")
	for step, forge := range forgeries {
		forge(step)
		want += " " + step + "=PASS"
	}
	laptop.Write("WORKSPACE", workspace)
	laptop.Env["TQ_CACHE_SIZE"] = "32MiB"
	for _, step := range []string{"dot-dot", "link-and-folder", "large-flipped"} {
		laptop.TQ(2, "cas", "get", "--remote", step, "copy")
	}
	wantRemoteWarnings(t, laptop.Run(want), 1)
	wantUnharmed(t, laptop, master)
}

func TestRemoteHostileAutomaticOutputs(t *testing.T) {
	t.Parallel()
	f := &remoteForger{Server: remotetest.Start(t, remotetest.Config{}), t: t}
	files := map[string]string{"../beside/victim": "mine\n", "WORKSPACE": `
step("auto", cmd = "echo made > made", outputs = "auto")
step("other", cmd = "echo other > other", outputs = ["other"])
`}
	master := remoteMachine(t, f.Address, "master", files)
	master.Run("auto=PASS", "auto")
	honest := f.Results()
	for name, forge := range map[string]func(beside string){
		"git":              func(string) { f.setTree("auto", f.folder(".git", f.folder("hooks", f.file("planted")))) },
		"another's output": func(string) { f.setTree("auto", f.file("other")) },
		"removal above":    func(string) { f.setRemoved("auto", "../beside/victim") },
		"absolute removal": func(beside string) { f.setRemoved("auto", beside) },
	} {
		t.Log(name)
		laptop := remoteMachine(t, f.Address, "", files)
		for key, result := range honest {
			f.SetResult(key, result)
		}
		forge(laptop.Path("../beside"))
		tqtest.Contains(t, laptop.Run("auto=PASS", "auto").Stdout, "its result was damaged")
		wantUnharmed(t, laptop, master)
	}
}

// An output may be a link to anywhere, as in a Python environment. Nothing is then written through it.
func TestRemoteLinkOutOfTheTree(t *testing.T) {
	t.Parallel()
	for _, sandbox := range []string{"", "in-place"} {
		f := &remoteForger{Server: remotetest.Start(t, remotetest.Config{}), t: t}
		files := map[string]string{"../beside/victim": "mine\n", "WORKSPACE": `step("a", cmd = "mkdir -p out; echo made > out/victim", outputs = ["out"])`}
		master, laptop := remoteMachine(t, f.Address, "master", files), remoteMachine(t, f.Address, "", files)
		laptop.Env["TQ_SANDBOX"] = sandbox
		master.Run("a=PASS")
		f.setTree("a", &repb.SymlinkNode{Name: "out", Target: laptop.Path("../beside")})
		laptop.Run("a=CACHED")
		if _, err := os.Readlink(laptop.Path("out")); err != nil {
			t.Fatal(err)
		}
		laptop.Run("a=PASS", "--rerun")
		wantUnharmed(t, laptop, master)
	}
}
