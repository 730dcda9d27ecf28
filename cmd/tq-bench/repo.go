package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const filesInPackage = 20

// A repo is a checkout of mono-N: packages in a binary tree, each of which sums its
// own files and its parent's sum.
type repo struct {
	dir   string
	size  int
	edits int // to the last package, which is a leaf
}

func packageName(i int) string { return fmt.Sprintf("p%04d", i) }

func parentOf(i int) string { return packageName((i - 1) / 2) }

func sourceName(i, file int) string { return fmt.Sprintf("%s/src/f%02d.txt", packageName(i), file) }

func stepCommand(i int) string {
	parent := ""
	if i > 0 {
		parent = " ../" + parentOf(i) + "/out/sum.txt"
	}
	return "mkdir -p out; cat src/*" + parent + " | sha256sum > out/sum.txt"
}

func (r *repo) source(i, file int) string {
	edits := 0
	if i == r.size-1 && file == 0 {
		edits = r.edits
	}
	return strings.Repeat(fmt.Sprintf("%10d %9d %10d\n", i, file, edits), 64)
}

func (r *repo) generate(config map[string]string) error {
	for i := range r.size {
		sources := map[string]string{}
		for file := range filesInPackage {
			sources[sourceName(i, file)] = r.source(i, file)
		}
		if err := writeFiles(r.dir, sources); err != nil {
			return err
		}
	}
	config[".gitignore"] = "out/\n.ninja_*\n.turbo\nnode_modules\nbazel-*\nMODULE.bazel.lock\n"
	if err := writeFiles(r.dir, config); err != nil {
		return err
	}
	return gitCommit(r.dir)
}

func (r *repo) setLeaf(edits int) error {
	r.edits = edits
	return os.WriteFile(filepath.Join(r.dir, sourceName(r.size-1, 0)), []byte(r.source(r.size-1, 0)), 0o666)
}

func (r *repo) deleteOutputs() error {
	for i := range r.size {
		if err := os.RemoveAll(filepath.Join(r.dir, packageName(i), "out")); err != nil {
			return err
		}
	}
	return nil
}

// check compares every output below dir with a sum worked out here.
func (r *repo) check(dir string) error {
	sums := make([]string, r.size)
	for i := range sums {
		hash := sha256.New()
		for file := range filesInPackage {
			hash.Write([]byte(r.source(i, file)))
		}
		if i > 0 {
			hash.Write([]byte(sums[(i-1)/2]))
		}
		sums[i] = fmt.Sprintf("%x  -\n", hash.Sum(nil))
		path := filepath.Join(dir, packageName(i), "out/sum.txt")
		if got, err := os.ReadFile(path); err != nil {
			return err
		} else if string(got) != sums[i] {
			return fmt.Errorf("%s is wrong", path)
		}
	}
	return nil
}
