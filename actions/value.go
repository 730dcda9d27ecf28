package actions

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/cas"
)

// The values of a path. Those of a file and a link go on with its digest or target.
const (
	valueAbsent     = "absent"
	valueFolder     = "folder"
	valueFile       = "file "
	valueExecutable = "executable "
	valueLink       = "link "
	valueOther      = "special"
	valueUnreadable = "unreadable"
	valueBehindLink = "behind a link"
	valuePresent    = "present"
)

// rootMask stands for the checkout's path where a value would hold it.
const rootMask = "$ROOT"

// A valuer says what reads would find today. Lookups and new results both use it,
// so they cannot come to differ.
type valuer struct {
	*Action
	ctx    context.Context
	view   *view
	raw    *view // as a step in place finds things
	known  map[valuedRead]string
	shared []*basis
	views  map[string]*cas.Folder // the trees behind the values of ReadView

	folders []*files.Node // those that lookAgain met
}

type valuedRead struct {
	Read
	raw bool
}

func (a *Action) newValuer(ctx context.Context, v *view) *valuer {
	return &valuer{Action: a, ctx: ctx, view: v, known: map[valuedRead]string{}, views: map[string]*cas.Folder{}}
}

// revalue returns the same reads with today's values. A set that was made in place
// is valued as the step would find things here.
func (v *valuer) revalue(reads readSet) (readSet, error) {
	raw := reads.ran(howInPlace) && v.inPlace()
	today := make(readSet, len(reads))
	if len(v.known) == 0 {
		v.known = make(map[valuedRead]string, len(reads))
	}
	for i, read := range reads {
		var err error
		if read.Value, err = v.value(read, raw); err != nil {
			return nil, err
		}
		today[i] = read
	}
	return today, nil
}

func (v *valuer) value(read Read, raw bool) (string, error) {
	id := valuedRead{read.subject(), raw}
	value, known := v.known[id]
	if !known {
		var err error
		if value, err = v.find(read, raw); err != nil {
			return "", err
		}
		v.known[id] = value
	}
	return value, nil
}

func (v *valuer) viewFor(raw bool) *view {
	if !raw {
		return v.view
	}
	if v.raw == nil {
		v.raw = v.view.with(func(g *grants) { g.inPlace = true })
	}
	return v.raw
}

func (v *valuer) find(read Read, raw bool) (string, error) {
	switch read.Kind {
	case ReadFile:
		return v.inWorkspace(v.viewFor(raw), read)
	case readSkimmed:
		return v.skimmed(v.viewFor(raw), read.Path)
	case readWritten:
		return v.written(v.viewFor(raw), read.Path)
	case ReadHost:
		return v.onHost(read.Path, read.Listing)
	case ReadNearby:
		return v.onHost(filepath.Join(v.root, read.Path), read.Listing)
	case ReadAbove:
		var paths []string
		for dir := range upwards(filepath.Dir(v.root)) {
			// The way down to the root is no more keyed than the root's own name.
			if path := join(dir, read.Path); !within(v.root, path) {
				paths = append(paths, path)
			}
		}
		return v.inAny(paths, false)
	case ReadProgram:
		return v.program(read.Path)
	case ReadTool:
		return v.tool(read.Path)
	case ReadPackage, readDownload:
		return v.inTool(read)
	case ReadView:
		return v.wholeView(read.Path)
	case readStamp:
		return v.stamp(read)
	}
	switch read.Path {
	case howRoot:
		return v.root, nil
	case howMachine:
		return v.Store.Identity(), nil
	}
	return "yes", nil
}

// seen returns the node at a workspace path, or nil and what the step finds instead.
func (v *view) seen(path string) (in *place, node *files.Node, instead string) {
	in, node, at, reached := v.locate(path)
	kind := v.r.Stat(node).Kind
	var shown bool
	if v.inPlace {
		shown = v.owners.of(at) != v.step
	} else {
		shown = v.shows(in, node, at, kind)
	}
	switch {
	case shown && reached:
		return in, node, ""
	case shown && kind == files.Link:
		return in, nil, valueBehindLink
	}
	return in, nil, valueAbsent
}

func (v *valuer) inWorkspace(view *view, read Read) (string, error) {
	in, node, instead := view.seen(read.Path)
	switch {
	case node == nil && read.Listing:
		return "", nil
	case node == nil:
		return instead, nil
	case !read.Listing:
		return v.ofNode(node, v.namesItsCheckout(read.Path))
	}
	entries, err := view.r.List(node)
	if err != nil {
		return unreadable(err)
	}
	dir := view.enter(in, node, read.Path)
	var names listing
	for _, entry := range entries {
		path := join(read.Path, entry.Node.Name())
		if view.listed(path) && view.shows(dir, entry.Node, path, entry.Kind) {
			names.add(entry.Node.Name(), entry.Kind)
		}
	}
	return names.String(), nil
}

// written is the value of a path to a step that overwrites it unread. A folder or a link
// there would change what the write does, and an executable would stay one.
func (v *valuer) written(view *view, path string) (string, error) {
	if _, node, _ := view.seen(path); node != nil {
		if info := view.r.Stat(node); info.Kind == files.File && info.Stamp.Perm&0o100 != 0 {
			return valueExecutable + "of any content", nil
		} else if info.Kind != files.File && info.Kind != files.Absent {
			return v.ofNode(node, false)
		}
	}
	return valueFile + "of any content, or none", nil
}

// namesItsCheckout reports whether a file is a script or setting that an installer
// wrote with the checkout's own path in it, as in a .venv.
func (v *valuer) namesItsCheckout(path string) bool {
	dir, name := split(path)
	_, parent := split(dir)
	script := parent == "bin" || parent == ".bin" || name == "pyvenv.cfg" || name == "direct_url.json" ||
		strings.HasSuffix(name, ".pth") || strings.HasPrefix(name, "__editable__")
	return script && v.view.tools.visibleAt(v.view, path).covers(path)
}

func (v *valuer) ofNode(node *files.Node, maskRoot bool) (string, error) {
	info, digest, err := v.view.r.Hash(node)
	if err != nil {
		return unreadable(err)
	}
	if maskRoot && info.Kind == files.File && info.Stamp.Size < 1<<16 {
		text, err := v.view.r.Content(node, info.Stamp.Size)
		if err != nil {
			return unreadable(err)
		}
		digest = cas.Sum(bytes.ReplaceAll(text, []byte(v.root), []byte(rootMask)))
	}
	return v.valueOf(info.Kind, info.Stamp.Perm, digest, info.Target), nil
}

// valueOf is plainValue, with the checkout's path masked in a link's target.
func (c *Cache) valueOf(kind files.Kind, perm fs.FileMode, digest cas.Digest, target string) string {
	if within(target, c.root) {
		target = rootMask + strings.TrimPrefix(target, c.root)
	}
	return plainValue(kind, perm, digest, target)
}

func plainValue(kind files.Kind, perm fs.FileMode, digest cas.Digest, target string) string {
	switch kind {
	case files.Absent:
		return valueAbsent
	case files.Dir:
		return valueFolder
	case files.Link:
		return valueLink + target
	case files.File:
		if perm&0o100 != 0 {
			return valueExecutable + digest.String()
		}
		return valueFile + digest.String()
	}
	return valueOther
}

func valueOfEntry(entry cas.Entry) string {
	return plainValue(files.KindOf(entry.Mode), entry.Mode, entry.Digest, entry.Target)
}

// unreadable gives a value to what the user may not read, for neither may the step.
func unreadable(err error) (string, error) {
	if errors.Is(err, fs.ErrPermission) {
		return valueUnreadable, nil
	}
	return "", err
}
