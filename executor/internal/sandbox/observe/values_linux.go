package observe

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tq/tq/executor/internal/sandbox/isolate"
	"github.com/tq/tq/executor/internal/sandbox/record"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/paths"
	"github.com/tq/tq/internal/replay"
)

// The values of a call's reads, other than a file's digest and a link's target.
const (
	valueAbsent = "absent"
	valueFolder = "folder"
	valueOther  = "special"
)

// maxOwnHash is the size above which a file outside the workspace is hashed by the store, which remembers it between runs.
const maxOwnHash = 256 << 10

// A fileSum is the digest of a file in one state, and the text in it that depends on the clock, if any.
type fileSum struct {
	of       state
	rules    *compiledRules
	digest   [32]byte
	volatile string
}

func (r *compiledRules) volatileIn(data []byte) string {
	for _, text := range r.Volatile {
		// A compiler holds the names of its macros, and is no source.
		if bytes.Contains(data, []byte(text)) && bytes.IndexByte(data[:min(len(data), 512)], 0) < 0 {
			return text
		}
	}
	return ""
}

func (p *replayer) sum(r *recorder, q *request, n *node) (fileSum, error) {
	if known, ok := p.sums[n]; ok && known.of == n.now && known.rules == q.rules {
		return known, nil
	}
	s := fileSum{of: n.now, rules: q.rules}
	if n.zone == isolate.ZoneHost && n.now.size > maxOwnHash {
		if s.digest = p.ask(replay.Question{HashBig: n.path}).Digest; s.digest != [32]byte{} {
			p.sums[n] = s
			return s, nil
		}
	}
	file, err := r.openNode(n, 0)
	if err != nil {
		return s, err
	}
	defer file.Close()
	if n.zone != isolate.ZoneHost && fsutil.HasWriter(int(file.Fd())) {
		return s, errors.New("it is open for writing")
	}
	hash, start := sha256.New(), bytes.Buffer{}
	if len(q.rules.Volatile) > 0 {
		start.Grow(int(min(n.now.size, maxSource)) + bytes.MinRead)
		_, err = start.ReadFrom(io.LimitReader(file, maxSource))
	}
	s.volatile = q.rules.volatileIn(start.Bytes())
	_, copyErr := io.Copy(hash, io.MultiReader(&start, file))
	hash.Sum(s.digest[:0])
	if err = cmp.Or(err, copyErr); err == nil {
		p.sums[n] = s
	}
	return s, err
}

// maxSource is how much of a file is searched for text that depends on the clock.
const maxSource = 64 << 20

// value says what stands at a node, which may be nil.
func (p *replayer) value(r *recorder, q *request, n *node) (string, error) {
	switch {
	case n == nil || !n.now.exists:
		return valueAbsent, nil
	case n.now.isDir():
		return valueFolder, nil
	case n.now.isLink():
		return "link " + q.names.Argument(n.now.target), nil
	case !n.now.isFile():
		return valueOther, nil
	}
	s, err := p.sum(r, q, n)
	if err == nil && s.volatile != "" {
		err = errors.New("it holds " + s.volatile)
	}
	return string(append(s.digest[:], byte(n.now.mode&0o100))), err
}

// listingOf digests a folder's names, less those that leaveOut takes.
func listingOf(r *recorder, q *request, n *node, leaveOut func(name string) bool) string {
	var names []string
	for _, entry := range r.entries(n) {
		if !leaveOut(entry.Name) {
			names = append(names, q.names.Argument(entry.Name)+"/"+entry.Type.String())
		}
	}
	slices.Sort(names)
	sum := sha256.Sum256([]byte(strings.Join(names, "/")))
	return string(sum[:])
}

// inPath returns the file that a name leads to in the call's PATH.
func inPath(r *recorder, q *request, name string) string {
	for _, dir := range q.searchPath() {
		n := r.find(q.pid, dir+"/"+name, true)
		r.note(n, access.Stat)
		if n != nil && n.now.isFile() && n.now.mode&0o111 != 0 {
			return q.names.Path(n.path)
		}
	}
	return valueAbsent
}

func (q *request) searchPath() []string {
	dirs := filepath.SplitList(q.getenv("PATH"))
	for i, dir := range dirs {
		if !filepath.IsAbs(dir) {
			dirs[i] = q.dir + "/" + dir
		}
	}
	return dirs
}

// differs is compare, without adding to what the step has read.
func (p *replayer) differs(r *recorder, q *request, rec *record.Record) (why string) {
	r.quietly(func() { why = p.compare(r, q, rec) })
	return why
}

// compare says why a record does not hold now, or "" if it does.
func (p *replayer) compare(r *recorder, q *request, rec *record.Record) string {
	if rec.Root != "" && rec.Root != r.view.Root || slices.Contains(rec.Rewritten, true) && !q.names.Plain() {
		return "its output holds the path of another checkout"
	}
	for _, read := range rec.Reads {
		if read.Ops == 0 {
			if inPath(r, q, read.Path) != read.Value {
				return "the program " + read.Path + " is another"
			}
			continue
		}
		path := q.names.Fill(read.Path)
		n := r.find(q.pid, path, false)
		value, err := p.value(r, q, n)
		if err != nil || value != read.Value || value != valueAbsent && n.path != path ||
			read.Listing != "" && (value != valueFolder || listingOf(r, q, n, func(string) bool { return false }) != read.Listing) {
			return r.shown(path) + " changed"
		}
		r.note(n, read.Ops&access.Depends&^access.List)
		if read.Listing != "" && !r.quiet {
			r.list(n)
		}
	}
	return ""
}

// shown returns a path as people know it.
func (r *recorder) shown(path string) string {
	inside, _ := paths.Rel(r.view.Root, path)
	return cmp.Or(inside, path)
}
