package state

import (
	"slices"
	"time"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/wire"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/cause"
)

// magic carries the format's version. Version 1 has no marks and no Blocked, and may hold a part of a listing as the whole.
// A file in any other format is dropped.
const magic, magic1 = "tq state 2\n", "tq state 1\n"

// forgetAfter is how long a step that no run has named keeps its record.
const forgetAfter = 30 * 24 * time.Hour

// Decode reads what Encode wrote for the same root. It is false for any other data.
func Decode(data []byte, root string) (*State, bool) {
	body, ok := wire.Unseal(data)
	in := &wire.Reader{Data: body}
	version := in.String()
	if !ok || version != magic && version != magic1 || in.String() != root {
		return nil, false
	}
	s := &State{Tree: files.Decode(in), size: len(body), notes: map[string]string{}}
	if version == magic1 {
		s.Tree.ForgetListings()
	}
	for range in.Count() {
		name := in.String()
		s.notes[name] = in.String()
	}
	snapshots := make([]files.Snapshot, in.Count())
	for i := range snapshots {
		snapshots[i].Saved = in.String()
	}
	records := make([]Record, in.Count())
	s.records = make(map[string]*Record, len(records))
	for i := range records {
		r := &records[i]
		s.records[in.String()] = r
		r.Duration, r.Failed, r.used = time.Duration(in.Uint()), in.Bool(), in.Int()
		r.Blocked = version == magic && in.Bool()
		r.NotStored, r.Conflict = cause.Decode(in.String()), in.String()
		if r.Conflict != "" {
			r.ConflictCommand = in.Hash()
		}
		r.Scope, r.Key, r.Reads = scope.Scope(in.String()), cas.Key(in.Digest()), in.Digest()
		if in.Bool() {
			r.Memo = decodeMemo(in, snapshots)
		}
	}
	return s, !in.Failed
}

func decodeMemo(in *wire.Reader, snapshots []files.Snapshot) *Memo {
	m := &Memo{Definition: in.Hash()}
	for range in.Count() {
		if position := in.Uint(); position < uint64(len(snapshots)) {
			m.Files = append(m.Files, &snapshots[position])
		} else {
			in.Failed = true
		}
	}
	in.Failed = in.Failed || len(m.Files) == 0
	for range in.Count() {
		m.Entries = append(m.Entries, EntryStamp{in.String(), cas.Key(in.Digest()), uint64(in.Int())})
	}
	m.Taken, m.Made, m.Duration, m.Tests = in.Int(), in.Int(), time.Duration(in.Uint()), in.String()
	return m
}

// Encode returns the file for the checkout whose root is the node top. It drops old records and outdated memos.
func Encode(s *State, top *files.Node) []byte {
	positions, deps := prune(s)
	out := &wire.Writer{Data: make([]byte, 0, s.size+s.size/8)}
	out.String(magic)
	out.String(top.Path())
	s.Tree.Encode(out, top, deps)
	out.Map(s.notes)
	out.Uint(uint64(len(deps)))
	for _, d := range deps {
		out.String(d.Encode())
	}
	out.Uint(uint64(len(s.records)))
	for name, r := range s.records {
		out.String(name)
		out.Uint(uint64(r.Duration))
		out.Bool(r.Failed)
		out.Int(r.used)
		out.Bool(r.Blocked)
		out.String(r.NotStored.Encode())
		out.String(r.Conflict)
		if r.Conflict != "" {
			out.Hash(r.ConflictCommand)
		}
		out.String(string(r.Scope))
		out.Digest(cas.Digest(r.Key))
		out.Digest(r.Reads)
		out.Bool(r.Memo != nil)
		if r.Memo != nil {
			encodeMemo(out, r.Memo, positions)
		}
	}
	return wire.Seal(out.Data)
}

// prune returns the dependencies of the memos that are still valid, and each snapshot's position among them.
func prune(s *State) (positions map[*files.Snapshot]int, all []files.Deps) {
	positions = map[*files.Snapshot]int{}
	outdated := func(snapshot *files.Snapshot) bool {
		if _, done := positions[snapshot]; done {
			return false
		}
		deps, valid := snapshot.Resolve(s.Tree)
		if valid {
			positions[snapshot], all = len(all), append(all, deps)
		}
		return !valid
	}
	for name, r := range s.records {
		if time.Since(time.Unix(r.used, 0)) > forgetAfter {
			delete(s.records, name)
		} else if r.Memo != nil && slices.ContainsFunc(r.Memo.Files, outdated) {
			r.Memo = nil
		}
	}
	return positions, all
}

func encodeMemo(out *wire.Writer, m *Memo, positions map[*files.Snapshot]int) {
	out.Hash(m.Definition)
	out.Uint(uint64(len(m.Files)))
	for _, snapshot := range m.Files {
		out.Uint(uint64(positions[snapshot]))
	}
	out.Uint(uint64(len(m.Entries)))
	for _, e := range m.Entries {
		out.String(e.Instance)
		out.Digest(cas.Digest(e.Key))
		out.Int(int64(e.Stamp))
	}
	out.Int(m.Taken)
	out.Int(m.Made)
	out.Uint(uint64(m.Duration))
	out.String(m.Tests)
}
