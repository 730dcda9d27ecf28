package outputs

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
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
	needles := slices.Clone(from.Secrets)
	if !c.Step.Relocatable {
		needles = append(needles, spelling.Of(root)...)
	}
	r := made.scanned.Reader()
	scanner := &merkle.Scanner{Reader: r, AllModes: true, Hash: func(node *files.Node) (files.Info, cas.Digest, error) {
		info := r.Stat(node)
		if info.Kind != files.File {
			made.HoldsRoot = made.HoldsRoot || !c.Step.Relocatable && strings.Contains(info.Target, root)
			return info, cas.Digest{}, nil
		}
		if from.Withhold {
			return r.Hash(node)
		}
		digest, err := storeFile(ctx, store, node.Path(), needles, from.Secrets, made)
		return info, digest, err
	}}
	made.top, _, _ = r.Resolve(from.Trace.Writes)
	var tree merkle.Builder
	err := scanner.AddMatches(&tree, made.top, ".", c.patterns(), c.written(r, from))
	for _, cache := range from.Caches {
		if node, _, _ := r.Resolve(cache.Source); err == nil && cache.Source != "" && c.patterns().Reaches(cache.Target) {
			err = scanner.AddMatches(&tree, node, cache.Target, c.patterns(), func(string, files.Entry) bool { return true })
		}
	}
	if err == nil && c.Step.AutoOutputs {
		err = addChanges(&tree, scanner, made.top, c, from)
	}
	if err != nil {
		return nil, fmt.Errorf("outputs: %w", err)
	}
	made.Removed = removals(&tree, c, from)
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

// storeFile stores an output, unless it holds a secret. The other needles are the checkout's path.
func storeFile(ctx context.Context, store *disk.Store, path string, needles, secrets []string, made *Made) (cas.Digest, error) {
	file, err := os.Open(path)
	if err != nil {
		return cas.Digest{}, err
	}
	defer file.Close()
	found, err := search(file, needles)
	if err != nil {
		return cas.Digest{}, err
	}
	isSecret := func(needle string) bool { return slices.Contains(secrets, needle) }
	made.HoldsRoot = made.HoldsRoot || slices.ContainsFunc(found, func(needle string) bool { return !isSecret(needle) })
	if slices.ContainsFunc(found, isSecret) {
		made.WithSecret = append(made.WithSecret, strings.TrimPrefix(path, made.top.Path()+"/"))
	} else if digest, err := store.PutFile(ctx, path); err == nil {
		return digest, nil
	} else {
		made.StoreErr = err
	}
	return cas.SumReader(io.NewSectionReader(file, 0, 1<<62))
}

// search returns the needles that a file holds.
func search(file *os.File, needles []string) ([]string, error) {
	if len(needles) == 0 {
		return nil, nil
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	overlap := len(slices.MaxFunc(needles, func(a, b string) int { return len(a) - len(b) }))
	buffer := make([]byte, min(info.Size(), 256<<10)+int64(overlap))
	var found []string
	for offset := int64(0); ; offset += int64(len(buffer) - overlap) {
		n, err := file.ReadAt(buffer, offset)
		for _, needle := range needles {
			if !slices.Contains(found, needle) && bytes.Contains(buffer[:n], []byte(needle)) {
				found = append(found, needle)
			}
		}
		if err == io.EOF {
			return found, nil
		}
		if err != nil || len(buffer) == overlap {
			return found, err
		}
	}
}
