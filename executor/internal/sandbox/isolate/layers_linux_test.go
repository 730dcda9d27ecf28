package isolate

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write makes files that hold their own path, and folders for the paths that end in a slash.
func write(t *testing.T, root string, paths ...string) {
	t.Helper()
	for _, path := range paths {
		dir, name := filepath.Split(root + "/" + path)
		check(t, os.MkdirAll(dir, 0o755))
		if name != "" {
			check(t, os.WriteFile(dir+name, []byte(path), 0o644))
		}
	}
}

// holds compares a tree with a list of its paths, in which folders end in a slash.
func holds(t *testing.T, root, want string) {
	t.Helper()
	var paths []string
	check(t, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			path += "/"
		}
		paths = append(paths, path)
		return err
	}))
	if got := strings.Join(paths[1:], " "); got != want {
		t.Errorf("%s holds %q, want %q", filepath.Base(root), got, want)
	}
}

// testLayers uses a regular file for a whiteout, which works on any file system and with no privilege.
func testLayers(t *testing.T, files ...string) (o *overlayLayers, dir string) {
	root, dir := t.TempDir(), t.TempDir()
	write(t, root, files...)
	write(t, dir, "whiteout", "mask/", "hide/", "points/")
	open := func(path string) int {
		fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
		check(t, err)
		t.Cleanup(func() { unix.Close(fd) })
		return fd
	}
	newLayer := func(name string) *layer {
		return &layer{
			fd: open(dir + "/" + name), workspace: open(root), templateDir: open(dir),
			whiteouts: map[string]string{}, missing: map[string]map[string]struct{}{}, folders: map[string]bool{},
		}
	}
	return &overlayLayers{root: root, points: dir + "/points", hide: newLayer("hide"), mask: newLayer("mask")}, dir
}

func TestEachCommandAdjustsTheMask(t *testing.T) {
	o, dir := testLayers(t, "src/a", "src/gen/a.o", "out/app", "out/lib/x", "out/lib/y")
	check(t, o.setMask([]string{"src/gen/a.o", "out", "out/app", "src/a/below-a-file"}))
	for _, c := range []struct{ unhide, hide, maskLayer, hideLayer string }{
		{"", "", "out src/ src/gen/ src/gen/a.o", ""},
		{"src", "", "out", ""},
		{"out", "out/lib/x src/a", "src/ src/gen/ src/gen/a.o", "out/ out/lib/ out/lib/x src/ src/a"},
		{"out/lib/x", "", "src/ src/gen/ src/gen/a.o", "out/ out/app out/lib/ out/lib/y"},
		{"out/absent", "out/app", "out src/ src/gen/ src/gen/a.o", ""},
	} {
		check(t, o.adjust(strings.Fields(c.unhide), strings.Fields(c.hide)))
		holds(t, dir+"/mask", c.maskLayer)
		holds(t, dir+"/hide", c.hideLayer)
	}
}

func TestMissingFolderIsHiddenUntilItExists(t *testing.T) {
	o, dir := testLayers(t)
	check(t, o.setMask([]string{"later/x", "later/y"}))
	check(t, o.adjust([]string{"later/x"}, nil))
	holds(t, dir+"/mask", "later")
	write(t, o.root, "later/x", "later/y", "later/z")
	check(t, o.adjust(nil, nil))
	holds(t, dir+"/mask", "later/ later/x later/y")
	for path, want := range map[string]bool{"later": true, "later/x": false, "later/z": true, "absent": false} {
		if o.visible(path, new(unix.Stat_t)) != want {
			t.Errorf("%s: want visible to be %v", path, want)
		}
	}
}

func TestMountPoints(t *testing.T) {
	o, dir := testLayers(t, "file")
	outer, inner := t.TempDir(), t.TempDir()
	placed, err := o.makePoints([]Bind{{inner, "a/cache/inner"}, {outer, "a/cache"}, {inner, "file/cache"}})
	check(t, err)
	if len(placed) != 2 || placed[0].Source != outer {
		t.Errorf("placed %v, want the outer bind and then the inner one", placed)
	}
	holds(t, dir+"/points", "a/ a/cache/")
	holds(t, outer, "inner/")
	_, err = o.makePoints(nil)
	check(t, err)
	holds(t, dir+"/points", "")
}

func TestTempDirIsMadeAgainOnlyAfterUse(t *testing.T) {
	temp := &tempDir{path: t.TempDir() + "/temp"}
	defer temp.removals.Wait()
	check(t, temp.fill([]entry{{path: "deep/home", kind: fs.ModeDir}, {path: "file"}}))
	first, err := os.Stat(temp.path)
	check(t, err)
	check(t, temp.reset())
	if now, err := os.Stat(temp.path); err != nil || !os.SameFile(first, now) || !now.ModTime().Equal(first.ModTime()) {
		t.Errorf("an unused folder was made again: %v", err)
	}
	write(t, temp.path, "deep/home/litter")
	check(t, temp.reset())
	holds(t, temp.path, "deep/ deep/home/ file")
}
