package actions

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/cas"
)

// The paths of ReadView, which between them hold all that a step can see beyond its base action.
const (
	viewSources = "sources"
	viewVisible = "visible paths"
	viewNeeds   = "outputs of needs"
)

// keyedByInputs reports whether an unobserved step sees only what it declares. One
// that merely cannot live with the observer was written to see the whole clone.
func (a *Action) keyedByInputs(unobserved string) bool {
	return len(a.step.Inputs) > 0 && !a.step.AutoOutputs && !meantToBeObserved(unobserved)
}

// meantToBeObserved holds for a step that is observed, or cannot live with the observer.
func meantToBeObserved(unobserved string) bool {
	return unobserved != unobservedByChoice && unobserved != unobservedHere && unobserved != unobservedOnWorker
}

// assumedReads returns, without values, what an unobserved step is taken to read.
func (v *valuer) assumedReads(unobserved string) []Read {
	reads := []Read{{Kind: ReadHow, Path: howUnobserved}, {Kind: ReadView, Path: viewVisible}, {Kind: ReadView, Path: viewNeeds}}
	if meantToBeObserved(unobserved) {
		reads = append(reads, Read{Kind: ReadHow, Path: howConflict})
	}
	if !v.keyedByInputs(unobserved) {
		reads = append(reads, Read{Kind: ReadView, Path: viewSources})
	}
	if unobserved == unobservedOnWorker {
		return reads // its platform stands for the programs and tools
	}
	if !strings.Contains(v.step.Cmd[0], "/") {
		reads = append(reads, Read{Kind: ReadProgram, Path: v.step.Cmd[0]})
	}
	for _, tool := range v.Project.Tools {
		reads = append(reads, Read{Kind: ReadTool, Path: tool.Name})
	}
	v.Tools(v.ctx) // side by side; valuing takes the answers
	return reads
}

// assumedDownloads returns what an unobserved step with network is taken to have fetched.
func (v *valuer) assumedDownloads() []Read {
	reads := []Read{{Kind: ReadHow, Path: howMachine}}
	for _, tool := range v.Project.Tools {
		for _, template := range tool.Downloads {
			reads = append(reads, Read{Kind: readDownload, Path: toolPath(tool.Name, toolFolder{template: template}, "")})
		}
	}
	return reads
}

type viewKey struct{ part, grants string }

type sharedView struct {
	folder *cas.Folder
	basis  *basis
}

func (v *valuer) wholeView(part string) (string, error) {
	folder, err := v.viewFolder(part)
	if err != nil {
		return "", err
	}
	v.views[part] = folder
	return folder.Digest().String(), nil
}

func (v *valuer) viewFolder(part string) (*cas.Folder, error) {
	if part == viewNeeds {
		return v.neededOutputs(v.view, slices.Collect(maps.Keys(v.needs)))
	}
	tools := v.view.tools.all(v.view)
	key := viewKey{part, fmt.Sprint(v.view.everything, v.view.ignoredToo, v.step.UnkeyedInputs, v.view.mounts, tools.caches)}
	if part != viewSources {
		key.grants += fmt.Sprint(v.step.Visible, tools.visible)
	}
	shared, _, err := share(v.Cache, key, func(r *files.Reader) (sharedView, files.Basis, error) {
		folder, err := v.gatherView(&gatherer{r: r}, part)
		b := r.Basis().Compact()
		return sharedView{folder, &basis{live: b}}, b, err
	})
	if err == nil {
		v.shared = append(v.shared, shared.basis)
	}
	return shared.folder, err
}

// gatherView walks a part of the view that does not depend on the step's needs or inputs.
func (v *valuer) gatherView(g *gatherer, part string) (*cas.Folder, error) {
	tools := v.view.tools.all(v.view)
	view := v.view.with(func(g *grants) {
		g.needs, g.named, g.onlyNamed = nil, nil, part != viewSources
		if part == viewSources {
			g.visible, g.tools = nil, &toolPaths{action: v.Action, known: true, caches: tools.caches}
		} else {
			g.everything = false
		}
	})
	view.r = g.r
	keep := func(path string, entry files.Entry) bool {
		in, _, _, _ := view.locate(path)
		return !view.unkeyedAt(path) && view.shows(in, entry.Node, path, entry.Kind)
	}
	if part == viewSources {
		return g.folder(v.top, ".", cas.FolderMode, keep)
	}
	d := &draft{}
	for _, p := range slices.Concat(v.visible.include, tools.visible.include) {
		path := p.Prefix()
		if path == "." {
			return g.folder(v.top, ".", cas.FolderMode, keep)
		}
		_, node, _, reached := view.locate(path)
		if !reached || !keep(path, files.Entry{Node: node, Kind: g.r.Stat(node).Kind}) {
			continue
		}
		entry, ok, err := g.entry(node, path, keep)
		if err != nil {
			return nil, err
		}
		if ok {
			d.at(path).entry = entry
		}
	}
	return d.folder(), nil
}

// lookAgain brings the tree up to date on all that an unobserved step could see, and
// returns the first file that was changed at or after tick.
func (v *valuer) lookAgain(reads []Read, tick int64) (moved string, err error) {
	g := &gatherer{r: v.view.r}
	g.hash = func(node *files.Node) (files.Info, cas.Digest, error) {
		info, digest, err := g.r.Hash(node)
		if info.Kind == files.Dir {
			v.folders = append(v.folders, node)
		}
		if moved == "" && tick != 0 && changedSince(info, tick) {
			moved, _ = v.relative(node.Path())
		}
		return info, digest, err
	}
	for _, read := range reads {
		switch {
		case err != nil || read.Kind != ReadView:
		case read.Path != viewNeeds:
			_, err = v.gatherView(g, read.Path)
		default:
			for need := range v.needs {
				if err == nil {
					err = g.outputs(&draft{}, v.top, v.owners().outputs[need])
				}
			}
		}
	}
	return moved, err
}

// changedSince reports whether a file or link may have changed since a step began at tick.
func changedSince(info files.Info, tick int64) bool {
	return (info.Kind == files.File || info.Kind == files.Link) && !info.Delivered && info.Stamp.ChangedSince(tick)
}

// folderTimes is the ctimes of the folders that an unobserved step can see. Only
// they show a file that came and went, or a folder that was away for a while.
type folderTimes struct {
	ctimes     map[*files.Node]int64
	deliveries int64
}

func (v *valuer) folderTimes() folderTimes {
	times := folderTimes{map[*files.Node]int64{}, v.deliveries.Load()}
	for _, p := range v.view.places {
		if v.view.named[p.path] {
			v.folders = append(v.folders, p.node)
		}
	}
	r := v.tree.FreshReader()
	for _, node := range v.folders {
		times.ctimes[node] = r.Stat(node).Stamp.Ctime
	}
	return times
}

// checkFolders returns a movedError for a folder that has changed, unless tq may have done that.
func (v *valuer) checkFolders(before folderTimes) error {
	for node, ctime := range before.ctimes {
		if v.view.r.Stat(node).Stamp.Ctime == ctime {
			continue
		}
		path, _ := v.relative(node.Path())
		if v.deliveries.Load() == before.deliveries || !v.owners().reach(path) && !v.rewritten.Load() {
			return movedError("the list of files in " + path)
		}
	}
	return nil
}
