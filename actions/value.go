package actions

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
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
	case ReadSkimmed:
		return v.skimmed(v.viewFor(raw), read.Path)
	case ReadWritten:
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
	case ReadPackage, ReadDownload:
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

// listed reports whether a name counts in a listing, if it is there.
func (v *view) listed(path string) bool {
	return !v.unkeyedAt(path) && !v.private(path) && (!v.inPlace || path != ".git")
}

// A listing is the value of a folder's names: each behind a letter for its kind, and ended by "/".
type listing struct{ strings.Builder }

func (l *listing) add(name string, kind files.Kind) {
	l.WriteByte(listingLetter(kind))
	l.WriteString(name)
	l.WriteByte('/')
}

func listingLetter(kind files.Kind) byte {
	switch kind {
	case files.File:
		return 'f'
	case files.Dir:
		return 'd'
	case files.Link:
		return 'l'
	}
	return 's'
}

// parseListing returns each name with its letter.
func parseListing(value string) map[string]byte {
	names := map[string]byte{}
	for entry := range strings.SplitSeq(value, "/") {
		if len(entry) > 1 {
			names[entry[1:]] = entry[0]
		}
	}
	return names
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

// hostNode follows the links above a host path, but not the path itself.
func (v *valuer) hostNode(path string) *files.Node {
	if path == "/" {
		return v.tree.Top()
	}
	if node, reached := v.view.r.Find(v.tree.Top(), path[1:]); reached {
		return node
	}
	dir, name := split(path)
	if node, info, _ := v.view.r.Resolve(dir); info.Kind == files.Dir {
		return node.Child(name)
	}
	return nil
}

func (v *valuer) onHost(path string, isListing bool) (string, error) {
	node := v.hostNode(path)
	switch {
	case node == nil && isListing:
		return "", nil
	case node == nil || !isListing && withinAny(path, []string{"/proc", "/sys", "/dev"}):
		return valueAbsent, nil
	case !isListing:
		return v.ofNode(node, false)
	}
	entries, err := v.view.r.List(node)
	if err != nil {
		return unreadable(err)
	}
	var names listing
	for _, entry := range entries {
		// Python's own litter, which the steps' bytecode cache makes irrelevant.
		if entry.Node.Name() != "__pycache__" {
			names.add(entry.Node.Name(), entry.Kind)
		}
	}
	return names.String(), nil
}

// inAny joins the values of those of paths that exist.
func (v *valuer) inAny(paths []string, isListing bool) (string, error) {
	var found []string
	for _, path := range paths {
		value, err := v.onHost(path, isListing)
		if err != nil {
			return "", err
		}
		if value != valueAbsent {
			found = append(found, value)
		}
	}
	if len(found) == 0 && !isListing {
		return valueAbsent, nil
	}
	return strings.Join(found, ", "), nil
}

func (v *valuer) program(name string) (string, error) {
	found := v.lookPath(v.view.r, name)
	if found.file == "" {
		return valueAbsent, nil
	}
	if path, inside := v.relative(join(found.dir, name)); inside {
		return "in the workspace at " + path, nil // its content is a read of its own
	}
	if in := v.toolOf(v.view.r, name, found); in != nil {
		return "of tool " + in.Name, nil
	}
	if inSystemFolder(found.file) && isPlatformProgram(name) {
		return "of the platform", nil
	}
	return v.ofNode(found.node, false)
}

func (v *valuer) installed(name string) *install {
	if i := slices.IndexFunc(v.Project.Tools, func(t *Tool) bool { return t.Name == name }); i >= 0 {
		return v.install(v.view.r, v.Project.Tools[i])
	}
	return nil
}

// valueNoVersion never enters the key of a step that is known to have run the tool.
const valueNoVersion = "has no version"

func (v *valuer) tool(name string) (string, error) {
	in := v.installed(name)
	if in == nil {
		return valueAbsent, nil
	}
	if identity, err := in.identity(v.ctx); err == nil {
		return identity, nil
	}
	return valueNoVersion, v.ctx.Err()
}

func toolPath(tool string, folder toolFolder, path string) string {
	return tool + " " + folder.template + "//" + strings.TrimPrefix(path[len(folder.path):], "/")
}

func (v *valuer) inTool(read Read) (string, error) {
	name, rest, _ := strings.Cut(read.Path, " ")
	template, inside, _ := strings.Cut(rest, "//")
	var paths []string
	if in := v.installed(name); in != nil && slices.Contains(slices.Concat(in.Folders, in.Packages, in.Downloads), template) {
		for _, folder := range in.folders(v.ctx, v.view.r, []string{template}, nil) {
			paths = append(paths, filepath.Join(folder.path, inside))
		}
	}
	if read.Kind == ReadPackage {
		return v.inAny(paths, read.Listing)
	}
	for _, path := range paths {
		if node := v.hostNode(path); node != nil && v.view.r.Stat(node).Kind != files.Absent {
			if inside != "" || len(v.view.r.Peek(node)) > 0 {
				return valuePresent, nil
			}
			_, _ = v.view.r.List(node)
		}
	}
	return valueAbsent, nil
}

func (v *valuer) stamp(read Read) (string, error) {
	if read.Listing {
		names, err := v.onHost(read.Path, true)
		return fmt.Sprintf("%.16s", cas.Sum([]byte(names)).Hex()), err
	}
	node := v.hostNode(read.Path)
	if node == nil {
		return valueAbsent, nil
	}
	info := v.view.r.Stat(node)
	if info.Kind != files.File {
		return v.valueOf(info.Kind, 0, cas.Digest{}, info.Target), nil
	}
	return strconv.FormatInt(info.Stamp.Size, 36) + " " + strconv.FormatInt(info.Stamp.Mtime, 36) + " " + strconv.FormatInt(info.Stamp.Ctime, 36), nil
}
