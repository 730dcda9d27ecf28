package actions

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"sync"
	"time"
	"unsafe"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/wire"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
)

// stateMagic carries the format's version. The state only spares work, so a file
// in any other format is dropped, as is a damaged one.
const stateMagic = "tq state 1\n"

// forgetAfter is how long the state keeps a step that no run has named.
const forgetAfter = 30 * 24 * time.Hour

// History is what a checkout remembers of a step.
type History struct {
	Duration time.Duration // of its last run, here or wherever its result was made
	Failed   bool          // the last time that it had a verdict
}

// A record is all that the state holds of a step.
type record struct {
	History
	used      int64  // Unix time
	notStored string // why its last pass here left no result
	conflict  string // why it cannot be observed, while its definition is the next
	conflicts [32]byte

	// The last result that it made or took.
	scope scope.Scope
	key   cas.Key
	reads cas.Digest

	memo *memo
}

// state is the part of .tq/state that is not the tree.
type state struct {
	mu      sync.Mutex
	changed bool
	size    int // of the file that it came from
	records map[string]*record
	notes   map[string]string
}

// get returns a copy of a step's record.
func (s *state) get(step string) record {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.records[step]; r != nil {
		return *r
	}
	return record{}
}

func (s *state) update(step string, change func(*record)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.records[step] == nil {
		s.records[step] = &record{}
	}
	s.changed, s.records[step].used = true, time.Now().Unix()
	change(s.records[step])
}

// History returns what the checkout remembers of a step.
func (c *Checkout) History(step string) History {
	<-c.scanned
	return c.state.get(step).History
}

// SetHistory records how a step's run went.
func (c *Checkout) SetHistory(step string, history History) {
	c.state.update(step, func(r *record) { r.History = history })
}

// Note returns what SetNote kept under a name, or "".
func (c *Checkout) Note(name string) string {
	<-c.scanned
	c.state.mu.Lock()
	defer c.state.mu.Unlock()
	return c.state.notes[name]
}

// SetNote keeps a little text until a later run. It may be lost.
func (c *Checkout) SetNote(name, text string) {
	<-c.scanned
	c.state.mu.Lock()
	defer c.state.mu.Unlock()
	if c.state.notes[name] != text {
		c.state.changed, c.state.notes[name] = true, text
	}
}

func loadState(path, root string) (*files.Tree, *state) {
	data, _ := os.ReadFile(path)
	if body, ok := unseal(data); ok {
		if tree, s, ok := decodeState(body, root); ok {
			return tree, s
		}
	}
	return files.NewTree(), &state{records: map[string]*record{}, notes: map[string]string{}}
}

// seal adds a checksum.
func seal(data []byte) []byte {
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// unseal takes over what seal made.
func unseal(data []byte) (string, bool) {
	end := len(data) - 4
	if end <= 0 || crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return "", false
	}
	return unsafe.String(&data[0], end), true
}

func decodeState(body, root string) (*files.Tree, *state, bool) {
	in := &wire.Reader{Data: body}
	if in.String() != stateMagic || in.String() != root {
		return nil, nil, false
	}
	tree := files.Decode(in)
	s := &state{size: len(body), notes: map[string]string{}}
	for range in.Count() {
		name := in.String()
		s.notes[name] = in.String()
	}
	bases := make([]basis, in.Count())
	for i := range bases {
		bases[i].saved = files.Saved(in.String())
	}
	records := make([]record, in.Count())
	s.records = make(map[string]*record, len(records))
	for i := range records {
		r := &records[i]
		s.records[in.String()] = r
		r.Duration, r.Failed, r.used, r.notStored = time.Duration(in.Uint()), in.Bool(), in.Int(), in.String()
		if r.conflict = in.String(); r.conflict != "" {
			r.conflicts = in.Hash()
		}
		r.scope, r.key, r.reads = scope.Scope(in.String()), cas.Key(readDigest(in)), readDigest(in)
		if in.Bool() {
			r.memo = decodeMemo(in, bases)
		}
	}
	return tree, s, !in.Failed
}

func (s *state) encode(tree *files.Tree, top *files.Node, root string) []byte {
	places := map[*basis]int{}
	var bases []files.Basis
	for name, r := range s.records {
		if time.Since(time.Unix(r.used, 0)) > forgetAfter {
			delete(s.records, name)
		} else if r.memo != nil && !r.memo.revive(tree) {
			r.memo = nil
		} else if r.memo != nil {
			for _, b := range r.memo.bases {
				if _, placed := places[b]; !placed {
					places[b], bases = len(bases), append(bases, b.live)
				}
			}
		}
	}
	out := &wire.Writer{Data: make([]byte, 0, s.size+s.size/8)}
	out.String(stateMagic)
	out.String(root)
	tree.Encode(out, top, bases)
	out.Uint(uint64(len(s.notes)))
	for name, text := range s.notes {
		out.String(name)
		out.String(text)
	}
	out.Uint(uint64(len(bases)))
	for _, b := range bases {
		out.String(string(b.Save()))
	}
	out.Uint(uint64(len(s.records)))
	for name, r := range s.records {
		out.String(name)
		out.Uint(uint64(r.Duration))
		out.Bool(r.Failed)
		out.Int(r.used)
		out.String(r.notStored)
		if out.String(r.conflict); r.conflict != "" {
			out.Hash(r.conflicts)
		}
		out.String(string(r.scope))
		writeDigest(out, cas.Digest(r.key))
		writeDigest(out, r.reads)
		if out.Bool(r.memo != nil); r.memo != nil {
			r.memo.encode(out, places)
		}
	}
	return seal(out.Data)
}

func writeDigest(out *wire.Writer, d cas.Digest) {
	out.Hash(d.Hash)
	out.Uint(uint64(d.Size))
}

func readDigest(in *wire.Reader) cas.Digest {
	return cas.Digest{Hash: in.Hash(), Size: int64(in.Uint())}
}
