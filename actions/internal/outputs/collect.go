package outputs

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tq/tq/internal/spelling"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/paths"
)

// Made is the outputs of a step that passed.
type Made struct {
	Tree    *cas.Folder
	Removed []string

	WithSecret []string // the outputs that hold a secret, and were not stored
	HoldsRoot  bool     // an output holds the checkout's path
	StoreErr   error    // why some bytes could not be stored

	// Disputed is the outputs that someone else wrote too, while the step ran in place.
	Disputed []string

	scanned *files.Tree
	top     *files.Node
}

// Unchanged reports whether an output is still the file that was collected.
func (m *Made) Unchanged(path string) bool {
	node, reached := m.scanned.Reader().Find(m.top, path)
	return reached && m.scanned.Reader().Stat(node).Stamp == m.scanned.FreshReader().Stat(node).Stamp
}

// A Source is where a step left its outputs.
type Source struct {
	Trace    *access.Trace
	Caches   []access.Mount
	Mounts   []string // workspace folders whose changes are no outputs
	Exposed  []string // host folders that show through its private ones
	Secrets  []string
	Withhold bool  // its bytes must not enter the store
	Tick     int64 // when the step began
}

// Collect finds a step's outputs, and puts their bytes in the store. Its error fails the step.
func Collect(ctx context.Context, c Claim, from Source, store *disk.Store) (*Made, error) {
	made, root := &Made{scanned: files.NewTree()}, c.Layout.Checkout.Root
	var secrets []string
	for _, secret := range from.Secrets {
		secrets = append(secrets, spelling.Of(secret)...)
	}
	needles := slices.Clone(secrets)
	if !c.Step.Relocatable {
		needles = append(needles, spelling.Of(root)...)
	}
	r := made.scanned.Reader()
	made.top, _, _ = r.Resolve(from.Trace.Writes)
	// The first scan only finds the files, so that they can be stored side by side.
	var found []*files.Node
	digests := map[*files.Node]cas.Digest{}
	scanner := &merkle.Scanner{Reader: r, AllModes: true, Hash: func(node *files.Node) (files.Info, cas.Digest, error) {
		info := r.Stat(node)
		made.HoldsRoot = made.HoldsRoot || !c.Step.Relocatable && info.Kind == files.Link && strings.Contains(info.Target, root)
		if info.Kind == files.File && from.Withhold {
			return r.Hash(node)
		}
		digest, seen := digests[node]
		if info.Kind == files.File && !seen {
			digests[node], found = digest, append(found, node)
		}
		return info, digest, nil
	}}
	tree, err := scan(*scanner, made.top, c, from)
	for err == nil && len(found) > 0 { // in place, someone may add a file meanwhile
		var stored []cas.Digest
		if stored, err = storeFiles(ctx, store, found, needles, secrets, made); err == nil {
			for i, node := range found {
				digests[node] = stored[i]
			}
			found = nil
			tree, err = scan(*scanner, made.top, c, from)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("outputs: %w", err)
	}
	made.Removed = removals(tree, c, from)
	made.Tree = tree.Folder()
	for _, a := range from.Trace.Accesses {
		if path, inside := paths.Rel(root, a.Path); a.Unstable && inside && !from.Trace.Isolated {
			if entry, isOutput := made.Tree.Find(path); isOutput && !entry.Mode.IsDir() {
				made.Disputed = append(made.Disputed, path)
			}
		}
	}
	if link, target := droppedTarget(c, from, made.Tree); link != "" {
		return nil, fmt.Errorf("its output %s is a link to %s, which is no output and is not kept; add that to outputs, or make a copy", link, target)
	}
	switch missing := c.missing(made.Tree); missing {
	case "":
		return made, nil
	case paths.Join(c.Step.Dir, "auto"):
		return nil, fmt.Errorf(`made no output %s; for whatever it changes, write outputs = "auto" with no brackets`, missing)
	default:
		return nil, fmt.Errorf("made no output %s", missing)
	}
}

// scan finds a step's outputs below top, and in its caches.
func scan(scanner merkle.Scanner, top *files.Node, c Claim, from Source) (*merkle.Builder, error) {
	tree := &merkle.Builder{}
	err := scanner.AddMatches(tree, top, ".", c.patterns(), c.written(scanner.Reader, from))
	for _, cache := range from.Caches {
		if node, _, _ := scanner.Reader.Resolve(cache.Source); err == nil && cache.Source != "" && c.patterns().Reaches(cache.Target) {
			err = scanner.AddMatches(tree, node, cache.Target, c.patterns(), func(string, files.Entry) bool { return true })
		}
	}
	if err == nil && c.Step.AutoOutputs {
		err = addChanges(tree, &scanner, top, c, from)
	}
	return tree, err
}

func addChanges(tree *merkle.Builder, scanner *merkle.Scanner, top *files.Node, c Claim, from Source) error {
	for _, change := range from.Trace.Changes {
		node, reached := scanner.Reader.Find(top, change.Path)
		if change.Removed || !reached || !c.Owns(change.Path) || c.patterns().Covers(change.Path) || paths.WithinAny(change.Path, from.Mounts) {
			continue
		}
		if info := scanner.Reader.Stat(node); info.Kind == files.Dir {
			tree.AddFolder(change.Path, info.Stamp.Perm)
		} else if err := scanner.Add(tree, node, change.Path, nil); err != nil {
			return err
		}
	}
	return nil
}
