package observe

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/isolate"
	"github.com/tq/tq/executor/internal/sandbox/kernel"
	"github.com/tq/tq/internal/access"
)

// maxMoved bounds the entries of a renamed folder that are recorded.
const maxMoved = 100_000

// write records an attempt to change n whose outcome depends on the reads in ops.
// noEffect says that it will fail or do nothing, whatever the sandbox allows.
func (r *recorder) write(n *node, ops access.Op, noEffect bool) {
	if n == nil {
		return
	}
	r.note(n, ops|access.Write)
	switch {
	case noEffect || n.zone == isolate.ZoneProc:
	case n.zone == isolate.ZoneHost && r.view.ReadOnlyHost:
		r.note(n, access.Denied)
		if !r.view.Isolated {
			r.refusal = unix.EACCES // Landlock would allow it below /tmp
		}
	case r.keepSaves && !n.touched && n.access != nil && n.access.Unstable && n.now.isFile():
		r.refusal = unix.ESTALE
	default:
		r.touch(n)
	}
}

// touch marks n as about to change. In place, that is the last chance to hash a file that the command has read.
func (r *recorder) touch(n *node) {
	n.touched = true
	if r.view.Isolated || n.zone != isolate.ZoneWorkspace {
		return
	}
	if r.writers == nil {
		r.writers = newWriteCounter()
	}
	r.writers.watch(n)
	if a := n.access; !n.changed && n.now.isFile() && a != nil && a.Did(access.Depends) && a.SHA256 == nil {
		hash := sha256.New()
		file, err := r.openNode(n, 0)
		if err == nil {
			_, err = io.Copy(hash, file)
			file.Close()
		}
		if err == nil {
			a.SHA256 = (*[32]byte)(hash.Sum(nil))
		}
	}
}

func (r *recorder) openNode(n *node, flags int) (*os.File, error) {
	fd, err := unix.Openat(r.fd, n.fromRoot(), unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NOFOLLOW|unix.O_NONBLOCK|flags, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), n.path), nil
}

// open records an open with these flags.
func (r *recorder) open(n *node, flags int) {
	creates, truncates := flags&unix.O_CREAT != 0, flags&unix.O_TRUNC != 0
	writes := flags&unix.O_ACCMODE != unix.O_RDONLY || truncates
	switch {
	case creates && flags&unix.O_EXCL != 0:
		r.create(n)
	case flags&(unix.O_PATH|unix.O_DIRECTORY) != 0, n.now.exists && !n.now.isFile():
		r.note(n, access.Stat)
	case creates && truncates:
		r.write(n, 0, false)
	case truncates:
		r.write(n, access.Stat, !n.now.exists)
	case writes, creates && !n.now.exists:
		r.write(n, access.Read, !creates && !n.now.exists)
	default:
		r.note(n, access.Read)
	}
	if flags&unix.O_ACCMODE != unix.O_RDONLY {
		n.writes.expect(eventClosed)
	}
}

// alter records a change, such as chmod, after which some of a file's old bytes can still be read.
func (r *recorder) alter(n *node) {
	if n != nil {
		r.write(n, readOp(n), !n.now.exists)
	}
}

func readOp(n *node) access.Op {
	if n.now.isFile() {
		return access.Read
	}
	return access.Stat
}

// create records a call that fails if the path exists, such as symlink.
func (r *recorder) create(n *node) {
	if n != nil {
		r.write(n, access.Stat, n.now.exists)
	}
}

// makeFolder records a mkdir. Another thread's call may find the folder there, though it was absent when that call was recorded.
func (r *recorder) makeFolder(n *node) {
	if r.create(n); n != nil && !n.now.exists && n.touched {
		n.awaited = true
	}
}

// remove records an unlink, or an rmdir if folder is set.
func (r *recorder) remove(n *node, folder bool) {
	if n == nil {
		return
	}
	if folder {
		r.list(n) // the call succeeds only if the folder is empty
	}
	r.write(n, access.Stat, !n.now.exists || n.now.isDir() != folder)
	if n.now.exists {
		n.writes.expect(eventLeft)
	}
}

// link records that a file gets another name, under which it can be read.
func (r *recorder) link(n *node) {
	if n == nil {
		return
	}
	if n.zone == isolate.ZoneWorkspace && n.now.exists && !n.now.isDir() {
		r.alter(n) // this changes its ctime
	} else {
		r.note(n, readOp(n))
	}
}

// rename records a rename with the flags of renameat2.
func (r *recorder) rename(from, to *node, flags uint64) {
	if from == nil || to == nil || !from.now.exists {
		r.write(from, access.Stat, true)
		r.write(to, 0, true)
		return
	}
	exchange := flags&unix.RENAME_EXCHANGE != 0
	var depends access.Op
	if flags != 0 || from.now.isDir() || to.now.isDir() {
		depends = access.Stat
	}
	noEffect := flags&unix.RENAME_NOREPLACE != 0 && to.now.exists || exchange && !to.now.exists
	if !noEffect && !exchange && to.now.isDir() {
		r.list(to)
		noEffect = !from.now.isDir() || len(r.entries(to)) > 0
	}
	if noEffect {
		r.write(from, access.Stat, true)
		r.write(to, depends, true)
		return
	}
	budget := maxMoved
	r.moveAway(from, &budget)
	if exchange {
		r.moveAway(to, &budget)
	}
	r.write(to, depends, false)
	expectRename(from, to)
	if exchange {
		expectRename(to, from)
	}
	if from.now.isDir() && to.touched {
		markMovedIn(to)
	}
	if exchange && to.now.isDir() && from.touched {
		markMovedIn(from)
	}
}

// moveAway records n and all that it holds as read. At the new path, reads of it will
// look like reads of what the command wrote itself, and those are not recorded.
func (r *recorder) moveAway(n *node, budget *int) {
	if n.now.isDir() && !n.changed && (n.zone == isolate.ZoneWorkspace || n.zone == isolate.ZoneTemp || n.zone == isolate.ZoneHost && !r.view.ReadOnlyHost) {
		r.list(n)
		for _, entry := range r.entries(n) {
			*budget--
			if *budget < 0 {
				r.markIncomplete("it renamed a folder that holds too many files to record: " + n.path)
				break
			}
			if child := r.child(n, entry.Name, true); child != nil {
				r.moveAway(child, budget)
			}
		}
	}
	r.write(n, readOp(n), false)
	if n.touched {
		touchBelow(n)
	}
}

// touchBelow makes the next use of any path below n check it again.
func touchBelow(n *node) {
	for _, child := range n.children {
		child.touched = true
		touchBelow(child)
	}
}

func markMovedIn(n *node) {
	n.touched, n.movedIn = true, true
	for _, child := range n.children {
		markMovedIn(child)
	}
}

// entries reads a folder as it is now.
func (r *recorder) entries(n *node) []access.Entry {
	var found []fs.DirEntry
	dir, err := r.openNode(n, unix.O_DIRECTORY)
	if err == nil {
		found, err = dir.ReadDir(-1)
		dir.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && n.zone == isolate.ZoneWorkspace {
		r.markIncomplete("cannot list " + n.path + ": " + err.Error())
	}
	entries := make([]access.Entry, len(found))
	for i, entry := range found {
		entries[i] = access.Entry{Name: entry.Name(), Type: entry.Type()}
	}
	return entries
}

// list records a folder's entries as they were before the command changed any.
func (r *recorder) list(n *node) {
	if n == nil || !n.now.isDir() {
		return
	}
	first := n.access == nil || n.access.Ops&access.List == 0
	r.note(n, access.List)
	if n.zone != isolate.ZoneWorkspace || n.changed || !first && (n.movedIn || n.listed == n.now.ctime) {
		return
	}
	n.listed = n.now.ctime
	entries := slices.DeleteFunc(r.entries(n), func(e access.Entry) bool {
		child := n.children[e.Name]
		return child != nil && child.touched
	})
	for name, child := range n.children {
		if child.touched && child.was.exists {
			entries = append(entries, access.Entry{Name: name, Type: child.was.mode.Type()})
		}
	}
	slices.SortFunc(entries, func(a, b access.Entry) int { return cmp.Compare(a.Name, b.Name) })
	if first {
		n.access.Entries = entries
	} else if !slices.Equal(entries, n.access.Entries) {
		r.markUnstable(n)
	}
}

// exec records a program that the thread tid is about to execute, and its interpreters,
// which the kernel opens without another system call. For a script, it returns the first of them.
func (r *recorder) exec(tid int, n *node) (scriptRunner string) {
	for depth := range maxInterpreters {
		r.note(n, access.Exec)
		if n == nil || !n.now.isFile() || n.now.mode&0o111 == 0 {
			break
		}
		version := programVersion{n.path, n.now}
		interpreter, known := r.interpreters[version]
		if !known {
			file, err := r.openNode(n, 0)
			if err != nil {
				r.markIncomplete("cannot read the program " + n.path + ": " + err.Error())
				break
			}
			interpreter = interpreterOf(file)
			file.Close()
			if n.zone == isolate.ZoneHost {
				r.interpreters[version] = interpreter
			}
		}
		if interpreter.path == "" {
			break
		}
		n = r.resolve(tid, unix.AT_FDCWD, interpreter.path, true)
		if depth == 0 && interpreter.ofScript && n != nil {
			scriptRunner = n.path
		}
	}
	return scriptRunner
}

// executed records that an exec by the thread tid has succeeded, and returns the program that its
// process now runs. exec cannot always foresee that, because binfmt_misc may choose an interpreter.
func (r *recorder) executed(tid, pid int) string {
	r.enter(tid)
	program := r.procLinkTarget(kernel.ProcPath(pid, "exe"))
	if r.starting {
		r.starting = false
	} else if program != "" {
		if n := r.find(pid, program, false); n != nil && r.actor.uses[n.access]&access.Exec == 0 {
			r.exec(pid, n)
		}
	}
	r.lineage.executed(tid, pid)
	return program
}

// trace returns what was recorded, once the command has ended. It has Changes only in
// place: an overlay's upper folder tells them more exactly.
func (r *recorder) trace() access.Trace {
	r.enter(0)
	var changes []access.Change
	if !r.view.Isolated {
		if root := r.find(0, r.view.Root, false); root != nil {
			changes = r.changes(nil, root, "")
		}
	}
	if r.writers != nil {
		for _, n := range r.writers.finish() {
			r.markUnstable(n)
		}
	}
	calls := r.lineage.finish()
	accesses := make([]access.Access, len(r.accesses))
	for i, a := range r.accesses {
		accesses[i] = *a
	}
	return access.Trace{Observed: true, Incomplete: r.incomplete, Accesses: accesses, Calls: calls, Changes: changes}
}

// changes appends what the command changed below dir, whose path in the workspace is prefix.
func (r *recorder) changes(changes []access.Change, dir *node, prefix string) []access.Change {
	if dir.movedIn {
		for _, entry := range r.entries(dir) {
			r.child(dir, entry.Name, true)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(dir.children)) {
		n := dir.children[name]
		if n.zone != isolate.ZoneWorkspace || n.touched && r.child(dir, name, true) == nil {
			continue
		}
		change := access.Change{Path: filepath.Join(prefix, name)}
		switch {
		case n.now.isDir():
			change.Replaced = n.touched && n.was.exists && !n.was.isDir()
			before := len(changes)
			changes = r.changes(append(changes, change), n, change.Path)
			if len(changes) == before+1 && (!n.touched || n.now.mode == n.was.mode) {
				changes = changes[:before]
			}
		case n.touched && (n.now.exists || n.was.exists):
			change.Removed = !n.now.exists
			changes = append(changes, change)
		}
	}
	return changes
}
