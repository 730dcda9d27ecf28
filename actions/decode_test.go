package actions

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/cas"
)

func sampleReads() readSet {
	return newReadSet([]Read{
		{Kind: ReadFile, Path: "a:b/\xff", Value: valueAbsent}, {Kind: ReadFile, Path: ".", Listing: true, Value: "fa/d\xfe/"},
		{Kind: ReadHost, Path: "/opt/x", Value: valueFolder}, {Kind: ReadProgram, Path: "make"}, {Kind: ReadHow, Path: howInPlace, Value: "yes"},
	})
}

func TestReadSetKeepsAnyNameAndRefusesBadOnes(t *testing.T) {
	if back, err := parseReadSet(sampleReads().encode()); err != nil || !slices.Equal(back, sampleReads()) {
		t.Errorf("got %v, %v", back, err)
	}
	for _, read := range []Read{
		{Kind: ReadFile, Path: "../x"}, {Kind: ReadFile, Path: "/x"}, {Kind: ReadFile, Path: "a//b"}, {Kind: ReadFile}, {Kind: ReadHost, Path: "x"},
		{Kind: ReadAbove, Path: ".."}, {Kind: ReadProgram, Path: "a/b"}, {Kind: "new", Path: "x"},
	} {
		if _, err := parseReadSet(readSet{read}.encode()); !errors.Is(err, cas.ErrDamaged) {
			t.Errorf("%v: got %v", read, err)
		}
	}
}

func FuzzParseReadSet(f *testing.F) {
	f.Add(sampleReads().encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		reads, err := parseReadSet(data)
		if err != nil {
			return
		}
		if back, err := parseReadSet(reads.encode()); err != nil || !slices.Equal(back, reads) {
			t.Fatalf("%v came back as %v, %v", reads, back, err)
		}
	})
}

// sampleState returns a state file in which the step "s" has a memo that stands.
func sampleState(t testing.TB) []byte {
	tree := files.NewTree()
	r, dir := tree.Reader(), t.TempDir()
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
	m := &memo{bases: []*basis{{live: r.Basis()}}, witnesses: []witness{{instance: "local"}}, tests: "{}"}
	s := &state{notes: map[string]string{"name": "text"}, records: map[string]*record{"s": {used: time.Now().Unix(), conflict: "why", memo: m}}}
	return s.encode(tree, top, "/root")
}

func TestStateIsTakenWholeOrNotAtAll(t *testing.T) {
	data := sampleState(t)
	body, _ := unseal(data)
	if tree, s, ok := decodeState(body, "/root"); !ok || s.notes["name"] != "text" || !tree.Stands(s.get("s").memo.bases[0].saved) {
		t.Fatal("the state does not come back")
	}
	if _, _, ok := decodeState(body, "/moved"); ok {
		t.Error("the state of another checkout was taken")
	}
	for i := range body {
		flipped := bytes.Clone(data)
		flipped[i] ^= 1
		if _, ok := unseal(flipped); ok {
			t.Errorf("a change to byte %d went unseen", i)
		}
		if _, _, ok := decodeState(body[:i], "/root"); ok {
			t.Errorf("the first %d bytes were taken", i)
		}
	}
}

func FuzzDecodeState(f *testing.F) {
	body, _ := unseal(sampleState(f))
	f.Add(body)
	f.Fuzz(func(t *testing.T, body string) {
		tree, s, ok := decodeState(body, "/root")
		if !ok {
			return
		}
		again, _ := unseal(s.encode(tree, tree.Top(), "/root"))
		if _, _, ok := decodeState(again, "/root"); !ok {
			t.Fatal("a state that was read cannot be saved")
		}
	})
}
