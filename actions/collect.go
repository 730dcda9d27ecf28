package actions

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/cas"
)

// A Product is what a step that passed has made.
type Product struct {
	Outputs *cas.Folder
	Removed []string

	secret    string // an output that holds a secret
	holdsRoot bool
	unstored  error
	scratch   *files.Tree
	top       *files.Node
}

// Stands reports whether an output is still the file that was collected.
func (p *Product) Stands(path string) bool {
	node, reached := p.scratch.Reader().Find(p.top, path)
	return reached && p.scratch.Reader().Stat(node).Stamp == p.scratch.FreshReader().Stat(node).Stamp
}

// Collect gathers the step's outputs and puts their bytes in the store. Its error fails the step.
func (a *Action) Collect(ctx context.Context, trace *Trace) (*Product, error) {
	product, d := &Product{}, &draft{}
	needles := append(a.Secrets(), a.root)
	if a.step.Relocatable && len(needles) == 1 {
		needles = nil
	}
	product.scratch = files.NewTree()
	g := &gatherer{r: product.scratch.Reader(), exact: true}
	g.hash = func(node *files.Node) (files.Info, cas.Digest, error) {
		info := g.r.Stat(node)
		if info.Kind != files.File {
			product.holdsRoot = product.holdsRoot || strings.Contains(info.Target, a.root)
			return info, cas.Digest{}, nil
		}
		digest, err := a.keep(ctx, node.Path(), needles, product)
		return info, digest, err
	}
	top, _, _ := g.r.Resolve(trace.Writes)
	product.top = top
	var err error
	if a.step.AutoOutputs {
		product.Removed, err = a.gatherChanges(g, d, top, trace.Changes)
	} else if len(a.step.Outputs) > 0 {
		err = a.gatherDeclared(g, d, top)
	}
	if err != nil {
		return nil, fmt.Errorf("outputs: %w", err)
	}
	product.Outputs = d.folder()
	switch missing := a.missingOutput(product.Outputs); {
	case missing == join(a.step.Dir, "auto"):
		return nil, fmt.Errorf(`made no output %s; for whatever it changes, write outputs = "auto" with no brackets`, missing)
	case missing != "":
		return nil, fmt.Errorf("made no output %s", missing)
	}
	return product, nil
}

func (a *Action) gatherDeclared(g *gatherer, d *draft, top *files.Node) error {
	set := a.owners().outputs[a.step]
	if err := g.outputs(d, top, set); err != nil {
		return err
	}
	for _, cache := range a.before.Caches {
		if cache.Source != "" && set.reaches(cache.Target) {
			node, _, _ := g.r.Resolve(cache.Source)
			if err := g.outputsIn(d, node, cache.Target, set); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *Action) gatherChanges(g *gatherer, d *draft, top *files.Node, changes []Change) (removed []string, err error) {
	view := a.newView(a.tree.Reader())
	for _, change := range changes {
		if !a.Owns(change.Path) || withinAny(change.Path, view.mounts) {
			continue
		}
		if change.Removed || change.Replaced {
			removed = append(removed, change.Path)
			if dir, _ := split(change.Path); dir != "." {
				d.at(dir) // it stays, even if that was all it held
			}
		}
		node, reached := g.r.Find(top, change.Path)
		if change.Removed || !reached {
			continue
		}
		if info := g.r.Stat(node); info.Kind == files.Dir {
			d.at(change.Path).mode = info.Stamp.Perm
		} else if entry, ok, err := g.entry(node, change.Path, nil); err != nil {
			return nil, err
		} else if ok {
			d.at(change.Path).entry = entry
		}
	}
	return removed, nil
}

// keep stores an output, unless it holds a secret.
func (a *Action) keep(ctx context.Context, path string, needles []string, product *Product) (cas.Digest, error) {
	file, err := os.Open(path)
	if err != nil {
		return cas.Digest{}, err
	}
	defer file.Close()
	found, err := search(file, needles)
	if err != nil {
		return cas.Digest{}, err
	}
	product.holdsRoot = product.holdsRoot || slices.Contains(found, a.root)
	if slices.ContainsFunc(found, func(needle string) bool { return needle != a.root }) {
		product.secret = filepath.Base(path)
	} else if digest, err := a.Store.PutFile(ctx, path); err == nil {
		return digest, nil
	} else {
		product.unstored = err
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
