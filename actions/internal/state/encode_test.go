package state

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/tq/tq/actions/internal/wire"
)

// sampleState returns a state file in which the step "s" has a valid memo.
func sampleState(t testing.TB) []byte {
	s := New()
	r, dir := s.Tree.Reader(), t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "f"), []byte("text"), 0o666); err != nil {
		t.Fatal(err)
	}
	top, _, _ := r.Resolve(dir)
	entries, err := r.List(top)
	if err == nil {
		_, _, err = r.Hash(entries[0].Node)
	}
	if err != nil {
		t.Fatal(err)
	}
	m := &Memo{Files: r.Snapshots(), Entries: []EntryStamp{{Instance: "local"}}, Tests: "{}"}
	s.SetNote("name", "text")
	s.Update("s", func(r *Record) { r.Conflict, r.Memo = "why", m })
	return Encode(s, s.Tree.Top())
}

func TestStateIsTakenWholeOrNotAtAll(t *testing.T) {
	data := sampleState(t)
	body, _ := wire.Unseal(data)
	if s, ok := Decode(data, "/"); !ok || s.Note("name") != "text" || !s.Record("s").Memo.Files[0].Valid(s.Tree) {
		t.Fatal("the state does not come back")
	}
	if _, ok := Decode(data, "/moved"); ok {
		t.Error("the state of another checkout was taken")
	}
	for i := range body {
		flipped := bytes.Clone(data)
		flipped[i] ^= 1
		if _, ok := Decode(flipped, "/"); ok {
			t.Errorf("a change to byte %d went unseen", i)
		}
		if _, ok := Decode(wire.Seal([]byte(body[:i])), "/"); ok {
			t.Errorf("the first %d bytes were taken", i)
		}
	}
}

func FuzzDecodeState(f *testing.F) {
	body, _ := wire.Unseal(sampleState(f))
	f.Add(body)
	f.Fuzz(func(t *testing.T, body string) {
		s, ok := Decode(wire.Seal([]byte(body)), "/")
		if !ok {
			return
		}
		if _, ok := Decode(Encode(s, s.Tree.Top()), "/"); !ok {
			t.Fatal("a state that was read cannot be saved")
		}
	})
}
