package observe

import (
	"cmp"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/isolate"
	"github.com/tq/tq/executor/internal/sandbox/kernel"
	"github.com/tq/tq/executor/internal/sandbox/record"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/paths"
	"github.com/tq/tq/internal/replay"
)

// maxContents bounds what one call may make and still be kept, since that passes through memory.
const maxContents = 512 << 20

// A recording is a call that runs, with all the processes that it starts.
type recording struct {
	*request
	uses      map[*node]*use
	order     []*node
	processes []int
	started   bool   // its exec succeeded
	spoiled   string // why it cannot be kept
}

// A use is what a call has done with a path.
type use struct {
	was     state     // at its first use
	ops     access.Op // before it wrote there
	written bool
	listing string
}

func (rec *recording) spoil(why string) {
	if rec != nil {
		rec.spoiled = cmp.Or(rec.spoiled, why)
	}
}

var jobserver = regexp.MustCompile(`--jobserver-(?:auth|fds)=(\d+),(\d+)`)

// namedDescriptor hears that the call has used a path such as /dev/stdin. Make's jobserver only says when to work.
func (rec *recording) namedDescriptor(number string) {
	if rec == nil {
		return
	}
	if match := jobserver.FindStringSubmatch(strings.Join(rec.env, " ")); match == nil || !slices.Contains(match[1:], number) {
		rec.spoil("it used its descriptor " + number + " by name")
	}
}

func (p *replayer) startRecording(q *request, at *notification, l listener) {
	rec := &recording{request: q, uses: map[*node]*use{}}
	if err := q.streams.capture(at, l); err != nil {
		rec.spoil("its output cannot be captured: " + err.Error())
	}
	p.d.record(func(r *recorder) {
		p.recordings[q.pid], p.open[rec] = rec, true
		r.enter(q.pid)
		r.exec(q.pid, r.find(q.pid, q.program, false)) // these were noted before the recording began
		if unix.Kill(q.pid, 0) != nil {
			p.ended(q.pid)
		}
	})
}

// used hears of each use of a path by a thread.
func (p *replayer) used(r *recorder, tid int, n *node, ops access.Op) {
	own := p.recordings[tid]
	if ops&access.Write != 0 {
		delete(p.sums, n) // a quick rewrite need not show in the file's state
		for rec := range p.open {
			if u := rec.uses[n]; rec != own && u != nil && (u.was.isFile() || !u.was.exists) {
				rec.spoil(r.shown(n.path) + " was written while it ran")
			}
		}
	}
	if own == nil || n.zone == isolate.ZoneSystem || n.zone == isolate.ZoneProc || ops == access.Traverse && n.now.isDir() {
		return
	}
	u := own.uses[n]
	if u == nil {
		u = &use{was: n.now}
		own.uses[n], own.order = u, append(own.order, n)
	}
	if !u.written {
		u.ops |= ops & access.Depends
		if ops&access.List != 0 && u.listing == "" && (!own.rules.Searches || !madeByCommand(n)) {
			u.listing = listingOf(r, own.request, n, func(name string) bool { return own.made(n.children[name]) })
		}
	}
	// Asking for a folder that exists makes nothing.
	unlistedFolder := u.was.isDir() && n.now.isDir() && (ops|u.ops)&access.List == 0
	u.written = u.written || ops&access.Write != 0 && !unlistedFolder
}

// madeByCommand reports whether a folder was not there before the command, or is one of its caches.
func madeByCommand(n *node) bool { return !n.was.exists || n.zone == isolate.ZoneShared }

// made reports whether the call itself has put something at a node that was absent.
func (rec *recording) made(n *node) bool {
	u := rec.uses[n]
	return u != nil && u.written && !u.was.exists
}

// appeared joins a new thread to the recording of its process, or of that one's parent. Its creator may not have been heard from yet.
func (p *replayer) appeared(tid int) {
	if len(p.open) == 0 || p.recordings[tid] != nil {
		return
	}
	status := kernel.ReadText(kernel.ProcPath(tid, "status"))
	parent := fieldIn(status, "Tgid")
	if parent == tid {
		parent = fieldIn(status, "PPid")
	}
	p.created(parent, tid)
}

func (p *replayer) created(creator, tid int) {
	if rec := p.recordings[creator]; rec != nil && p.recordings[tid] == nil && unix.Kill(tid, 0) == nil {
		p.recordings[tid] = rec
		if unix.Tgkill(tid, tid, 0) == nil {
			rec.processes = append(rec.processes, tid)
		}
	}
}

// ended deals with a call that was killed, and so never came to onExit.
func (p *replayer) ended(tid int) {
	rec := p.recordings[tid]
	delete(p.recordings, tid)
	delete(p.replayed, tid)
	if p.begun[tid] {
		delete(p.begun, tid)
		p.working.Go(func() { p.ask(replay.Question{End: true}) })
	}
	if rec != nil && rec.pid == tid && p.open[rec] {
		delete(p.open, rec)
		p.working.Go(func() {
			p.ask(replay.Question{Done: &rec.done})
			rec.streams.pass(rec.streams.captured())
		})
	}
}

// onExit hears that a thread is about to end its process. It returns what to do before that goes ahead, or nil.
func (p *replayer) onExit(c *call) func(*notification, listener) {
	rec := p.recordings[c.tid]
	if rec == nil || !p.open[rec] || unix.Tgkill(rec.pid, c.tid, 0) != nil {
		return nil
	}
	delete(p.open, rec)
	if c.args[0]&0xff != 0 || !rec.started {
		rec.spoil("it failed")
	}
	if slices.ContainsFunc(rec.processes, func(pid int) bool { return unix.Kill(pid, 0) == nil }) {
		rec.spoil("it left a process behind")
	}
	rec.spoil(c.files.incomplete)
	stdout, stderr := rec.streams.captured()
	if rec.spoiled == "" {
		c.files.quietly(func() { p.finish(c.files, rec, stdout, stderr) })
	}
	if rec.spoiled != "" {
		rec.done.Made = rec.started && c.args[0]&0xff == 0
		rec.done.Why, rec.done.Record, rec.done.Contents = "it is not kept: "+rec.spoiled, nil, nil
	}
	return func(*notification, listener) {
		p.ask(replay.Question{Done: &rec.done})
		rec.streams.pass(stdout, stderr)
	}
}

// finish fills in what is stored of a call that has succeeded, or spoils it.
func (p *replayer) finish(r *recorder, rec *recording, stdout, stderr []byte) {
	var stored record.Record
	contents, size := [][]byte{stdout, stderr}, int64(0)
	for _, n := range rec.order {
		u, now := rec.uses[n], r.find(rec.pid, n.path, false)
		exists := now == n && n.now.exists
		if u.ops != 0 && (u.listing != "" || !rec.names.Above(n.path)) && !rec.made(n.parent) && (!rec.made(n) || exists) {
			stored.Reads = append(stored.Reads, p.readOf(r, rec, n, exists))
		}
		switch {
		case !u.written || !exists && !u.was.exists:
		case !exists || !mayWrite(r, n.path) || n.movedIn || !n.now.isDir() && !n.now.isFile():
			rec.spoil("it changed " + r.shown(n.path))
		case size+n.now.size > maxContents:
			rec.spoil("what it made is too large")
		default:
			content, err := contentOf(r, n)
			if err != nil {
				rec.spoil(err.Error())
			}
			stored.Outputs = append(stored.Outputs, record.Output{Path: rec.names.Path(n.path), Mode: n.now.mode})
			contents, size = append(contents, content), size+n.now.size
		}
	}
	stored.Reads = append(stored.Reads, programsSought(r, rec)...)
	for i := range contents {
		rewritten := false
		if i < 2 || paths.MatchesName(rec.rules.Texts, paths.Base(stored.Outputs[i-2].Path)) {
			contents[i], rewritten = rec.names.Text(contents[i])
		}
		stored.Rewritten = append(stored.Rewritten, rewritten)
		if root, other := rec.names.In(contents[i]); other {
			rec.spoil("what it made holds a temporary name")
		} else if root {
			stored.Root = r.view.Root
		}
	}
	rec.describe(stored.Outputs)
	rec.done.Record, rec.done.Contents = stored.Encode(), contents
}

// readOf returns what a call found at a node. It spoils the call if that can no longer be told.
func (p *replayer) readOf(r *recorder, rec *recording, n *node, exists bool) record.Read {
	u := rec.uses[n]
	read := record.Read{Path: rec.names.Path(n.path), Ops: u.ops, Value: valueAbsent, Listing: u.listing}
	var err error
	switch {
	case !u.was.exists:
	case u.was.isDir():
		read.Value = valueFolder
	case u.written:
		rec.spoil("it changed " + r.shown(n.path) + ", which it had read")
	case !u.was.isFile() && !u.was.isLink():
		// Make's jobserver only says when to work.
		if !slices.ContainsFunc(rec.env, func(v string) bool { return strings.Contains(v, "fifo:"+n.path) }) {
			rec.spoil("it used " + r.shown(n.path) + ", which is no plain file")
		}
		read = record.Read{Path: "/", Ops: access.Stat, Value: valueFolder}
	case !exists || n.now != u.was:
		rec.spoil(r.shown(n.path) + " changed while it ran")
	default:
		if read.Value, err = p.value(r, rec.request, n); err != nil {
			rec.spoil(r.shown(n.path) + ": " + err.Error())
		}
	}
	return read
}

func contentOf(r *recorder, n *node) ([]byte, error) {
	if n.now.isDir() {
		return nil, nil
	}
	file, err := r.openNode(n, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content := make([]byte, n.now.size)
	_, err = io.ReadFull(file, content)
	return content, err
}

// programsSought returns a read for each name that the call sought in a folder of PATH, since another machine has other folders there.
func programsSought(r *recorder, rec *recording) (reads []record.Read) {
	dirs, names := map[*node]bool{}, map[string]bool{}
	for _, dir := range rec.searchPath() {
		dirs[r.find(rec.pid, dir, true)] = true
	}
	for _, n := range rec.order {
		if name := paths.Base(n.path); dirs[n.parent] && !names[name] && !rec.uses[n].written && !n.now.isDir() {
			names[name] = true
			reads = append(reads, record.Read{Path: name, Value: inPath(r, rec.request, name)})
		}
	}
	return reads
}
