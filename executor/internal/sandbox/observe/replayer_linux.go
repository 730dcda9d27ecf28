package observe

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/kernel"
	"github.com/tq/tq/executor/internal/sandbox/record"
	"github.com/tq/tq/internal/paths"
	"github.com/tq/tq/internal/replay"
)

// A replayer looks up the calls of programs that a tool has declared replayable. A call waits at
// its exec. On a hit the replayer writes its files and streams, and the program is made to exit
// before its first instruction. On a miss the call is recorded, up to its exit.
//
// Its state is guarded by the dispatcher's lock.
type replayer struct {
	d     *dispatcher
	rules []compiledRules
	ask   func(replay.Question) replay.Answer

	recordings map[int]*recording // by thread
	open       map[*recording]bool
	replayed   map[int]bool // the processes that must exit once they have loaded their program
	begun      map[int]bool // the processes whose end the store must hear of
	sums       map[*node]fileSum
	working    sync.WaitGroup
}

type compiledRules struct {
	replay.Rules
	unless, native, random []*regexp.Regexp
}

func newReplayer(d *dispatcher, options Options, ask func(replay.Question) replay.Answer) *replayer {
	p := &replayer{d: d, ask: ask, recordings: map[int]*recording{}, open: map[*recording]bool{}, replayed: map[int]bool{}, begun: map[int]bool{}, sums: map[*node]fileSum{}}
	for _, rules := range options.Replays {
		p.rules = append(p.rules, compiledRules{Rules: rules})
	}
	return p
}

func compileAll(patterns []string) (all []*regexp.Regexp) {
	for _, pattern := range patterns {
		all = append(all, regexp.MustCompile(pattern)) // the WORKSPACE's loader has checked them
	}
	return all
}

// rulesFor returns the rules for a program by the name under which it is started, or nil.
func (p *replayer) rulesFor(name string) *compiledRules {
	for i := range p.rules {
		if r := &p.rules[i]; paths.MatchesName(r.Programs, name) {
			if r.unless == nil && r.native == nil && r.random == nil {
				r.unless, r.native, r.random = compileAll(r.Unless), compileAll(r.Native), compileAll(r.Random)
			}
			return r
		}
	}
	return nil
}

// A request is a call that is about to start.
type request struct {
	pid       int
	rules     *compiledRules
	program   string
	args, env []string
	dir       string

	streams *streams
	names   *record.Names
	done    replay.Done // what is known of it so far
}

func (q *request) getenv(name string) string {
	for _, variable := range q.env {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}

// onExec hears that a thread is about to execute the program n. It returns what to do before that goes ahead, or nil.
func (p *replayer) onExec(c *call, name string, n *node, argv int) func(*notification, listener) {
	if p.recordings[c.tid] != nil || n == nil || !n.now.isFile() || n.now.mode&0o111 == 0 {
		return nil
	}
	rules := p.rulesFor(filepath.Base(name))
	if rules == nil || unix.Tgkill(c.tid, c.tid, 0) != nil {
		return nil
	}
	q := &request{pid: c.tid, rules: rules, program: n.path, args: c.texts(c.args[argv]), env: c.texts(c.args[argv+1])}
	q.dir = c.files.procLinkTarget(kernel.ProcPath(c.tid, "cwd"))
	if rules.WaitsBy != "" {
		return p.waitForTurn(q)
	}
	return func(at *notification, l listener) { p.lookUp(q, at, l) }
}

func (p *replayer) waitForTurn(q *request) func(*notification, listener) {
	i := slices.Index(q.args, q.rules.WaitsBy)
	if i < 0 || i+1 == len(q.args) {
		return nil
	}
	key := replay.Key(sha256.Sum256([]byte(q.program + "\x00" + q.args[i+1])))
	p.begun[q.pid] = true
	return func(*notification, listener) { p.ask(replay.Question{Begin: &key}) }
}

// keyOf digests all that a call starts with, but for files. PATH counts by what the call finds there.
func (q *request) keyOf(words []string) replay.Key {
	sum, rules := sha256.New(), q.rules.Rules
	rules.Unrelated = nil
	fmt.Fprintf(sum, "%s %s %q %v %v\n", record.Version, runtime.GOARCH, fmt.Sprint(rules), q.streams.merged(), os.Geteuid() == 0)
	fmt.Fprintf(sum, "%q %q %d\n", q.names.Path(q.program), q.names.Path(q.dir), statusField(q.pid, "Umask"))
	if anyMatches(q.rules.native, words) {
		fmt.Fprintln(sum, processor())
	}
	for _, arg := range q.args {
		fmt.Fprintf(sum, "%q ", q.names.Argument(arg))
	}
	for _, variable := range slices.Sorted(slices.Values(q.env)) {
		if name, _, _ := strings.Cut(variable, "="); name != "PATH" && !paths.MatchesName(q.rules.UnkeyedEnv, name) && !slices.Contains(q.rules.Unrelated, variable) {
			fmt.Fprintf(sum, "\n%q", q.names.Argument(variable))
		}
	}
	return replay.Key(sum.Sum(nil))
}

func anyMatches(patterns []*regexp.Regexp, words []string) bool {
	return slices.ContainsFunc(patterns, func(pattern *regexp.Regexp) bool { return slices.ContainsFunc(words, pattern.MatchString) })
}

// processor returns what a compiler can learn of the first processor.
var processor = sync.OnceValue(func() []string {
	first, _, _ := strings.Cut(kernel.ReadText("/proc/cpuinfo"), "\n\n")
	return regexp.MustCompile(`(?m)^(vendor_id|cpu family|model|model name|stepping|cache size|flags)\s*:.*`).FindAllString(first, -1)
})

// lookUp replays a call, or starts to record it, or leaves it alone. It runs beside the listener.
func (p *replayer) lookUp(q *request, at *notification, l listener) {
	r := p.d.current.files
	words := slices.Concat(q.args, p.inResponseFiles(q))
	volatile := func(arg string) bool { return q.rules.volatileIn([]byte(arg)) != "" }
	if q.dir == "" || anyMatches(q.rules.unless, words) || slices.ContainsFunc(words, volatile) || !inputIsEmpty(q.pid) {
		return
	}
	var ok bool
	if q.streams, ok = streamsOf(q.pid); !ok {
		return
	}
	q.names = record.NamesOf([]string{r.view.Root, r.view.Home, r.view.Temp}, q.rules.random, append([]string{q.dir}, q.args...))
	q.done = replay.Done{Key: q.keyOf(words), Label: filepath.Base(q.args[0]), Why: "no such command line has run"}
	for i, entry := range p.ask(replay.Question{Find: &q.done.Key}).Entries {
		why := p.try(q, entry)
		if why == "" {
			return
		} else if i == 0 {
			q.done.Why = why
		}
	}
	p.startRecording(q, at, l)
}

// inResponseFiles returns the words of the files that a call's @FILE arguments name.
func (p *replayer) inResponseFiles(q *request) (words []string) {
	for _, arg := range q.args {
		if name, found := strings.CutPrefix(arg, "@"); found {
			p.d.record(func(r *recorder) {
				r.quietly(func() {
					if n := r.resolve(q.pid, unix.AT_FDCWD, name, true); n != nil && n.now.isFile() {
						text, _ := contentOf(r, n) // the call itself will fail
						words = append(words, strings.FieldsFunc(string(text), func(c rune) bool { return unicode.IsSpace(c) || c == '"' || c == '\'' })...)
					}
				})
			})
		}
	}
	return words
}

// try replays an entry, or says why it does not hold.
func (p *replayer) try(q *request, entry replay.Entry) (why string) {
	rec, ok := record.Decode(entry.Record)
	if !ok {
		return "its entry was damaged"
	}
	p.d.record(func(r *recorder) { why = p.differs(r, q, rec) })
	if why != "" {
		return why
	}
	contents := p.ask(replay.Question{Load: &replay.Load{Key: q.done.Key, ID: entry.ID}}).Contents
	if len(contents) != len(rec.Rewritten) {
		return "part of its entry is gone"
	}
	for i, rewritten := range rec.Rewritten {
		if rewritten {
			contents[i] = []byte(q.names.Fill(string(contents[i])))
		}
	}
	p.d.record(func(r *recorder) {
		r.enter(q.pid)
		// Checking again gives the step the call's reads, and sees what has changed meanwhile.
		if why = p.compare(r, q, rec); why == "" {
			why = writeOutputs(r, q, rec.Outputs, contents[2:])
		}
		p.replayed[q.pid] = why == ""
	})
	if why == "" {
		q.done.Reused, q.done.Why = true, ""
		q.describe(rec.Outputs)
		p.ask(replay.Question{Done: &q.done})
		q.streams.pass(contents[0], contents[1])
	}
	return why
}

// describe names a call by the first file that it made.
func (q *request) describe(outputs []record.Output) {
	if i := slices.IndexFunc(outputs, func(o record.Output) bool {
		return !o.Mode.IsDir() && !paths.MatchesName(q.rules.Texts, paths.Base(o.Path))
	}); i >= 0 {
		q.done.Made = true
		q.done.Label += " for " + paths.Base(q.names.Fill(outputs[i].Path))
	}
}

// mayWrite reports whether a path is one that a stored call may make.
func mayWrite(r *recorder, path string) bool {
	inside, inRoot := paths.Rel(r.view.Root, path)
	return paths.WithinAny(path, []string{r.view.Home, r.view.Temp}) || inRoot && !paths.HasName(inside, ".git", ".tq")
}

// writeOutputs makes a call's files as the call itself would. It returns why it could not.
func writeOutputs(r *recorder, q *request, outputs []record.Output, contents [][]byte) string {
	for i, output := range outputs {
		path := q.names.Fill(output.Path)
		n := r.find(q.pid, path, false)
		if n == nil || n.path != path || !mayWrite(r, path) || n.now.exists && n.now.mode.Type() != output.Mode.Type() {
			return "it cannot make " + path
		}
		var err error
		if output.Mode.IsDir() {
			r.create(n)
			if err = unix.Mkdirat(r.fd, n.fromRoot(), uint32(output.Mode.Perm())); n.now.exists {
				err = nil
			}
		} else {
			err = writeFile(r, n, output.Mode.Perm(), contents[i])
		}
		if err != nil {
			return fmt.Sprintf("it cannot make %s: %v", path, err)
		}
	}
	return ""
}

func writeFile(r *recorder, n *node, perm fs.FileMode, content []byte) error {
	const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC
	r.open(n, flags)
	fd, err := unix.Openat(r.fd, n.fromRoot(), flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, uint32(perm))
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), n.path)
	_, err = file.Write(content)
	return cmp.Or(err, file.Chmod(perm), file.Close())
}

// loaded reports whether a process that has just loaded a program must exit instead of running it.
func (p *replayer) loaded(pid int) bool {
	if rec := p.recordings[pid]; rec != nil {
		rec.started = true
	}
	defer delete(p.replayed, pid)
	return p.replayed[pid]
}
