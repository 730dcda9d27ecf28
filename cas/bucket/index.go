package bucket

import (
	"bytes"
	"cmp"
	"maps"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/proto"

	"github.com/tq/tq/cas"
)

// An index is what an instance holds.
type index struct {
	results map[cas.Key]entry
	packs   map[string]*pack
	blobs   map[cas.Digest]place
}

// An entry is a result, with what decides between it and another for the same key.
type entry struct {
	// epoch is the time of the last failure that its writer knew of, itself included. So a
	// pass replaces a failure only if it was written in the knowledge of it.
	epoch   int64
	failed  bool
	written int64
	data    []byte
}

// A pack is an object that holds blobs, one after the other.
type pack struct {
	name    string
	size    int64 // of the object
	written int64
	blobs   []cas.Digest
}

// alone reports whether the object is one large blob as it is.
func (p *pack) alone() bool { return len(p.blobs) == 1 && p.blobs[0].Size > maxPackedBytes }

type place struct {
	pack   *pack
	offset int64
}

func newIndex() *index {
	return &index{results: map[cas.Key]entry{}, packs: map[string]*pack{}, blobs: map[cas.Digest]place{}}
}

// replace stores a result in the place of the one that is known.
func (x *index) replace(key cas.Key, data []byte, failed bool, now time.Time) {
	old := x.results[key]
	e := entry{epoch: old.epoch, failed: failed, written: max(now.UnixNano(), old.written+1), data: data}
	if failed {
		e.epoch = max(e.written, old.epoch+1)
	}
	x.results[key] = e
}

func (x *index) addPack(p *pack) {
	x.packs[p.name] = p
	var offset int64
	for _, digest := range p.blobs {
		// A blob is written again when its pack has gone, so the newer is the likelier to exist.
		if old, ok := x.blobs[digest]; !ok || old.pack.written < p.written {
			x.blobs[digest] = place{p, offset}
		}
		offset += digest.Size
	}
}

// add takes in another index. The order in which indexes are added does not matter.
func (x *index) add(other *index, merge Merge) {
	for key, e := range other.results {
		if old, ok := x.results[key]; ok {
			e = choose(old, e, merge)
		}
		x.results[key] = e
	}
	for name, p := range other.packs {
		if x.packs[name] == nil {
			x.addPack(p)
		}
	}
}

func choose(a, b entry, merge Merge) entry {
	passed := func(e entry) int {
		if e.failed {
			return 0
		}
		return 1
	}
	if cmp.Or(cmp.Compare(a.epoch, b.epoch), passed(a)-passed(b), cmp.Compare(a.written, b.written), bytes.Compare(a.data, b.data)) < 0 {
		a, b = b, a
	}
	if a.epoch != b.epoch || a.failed || b.failed || bytes.Equal(a.data, b.data) {
		return a
	}
	var newer, older repb.ActionResult
	if proto.Unmarshal(a.data, &newer) == nil && proto.Unmarshal(b.data, &older) == nil {
		if data, err := proto.Marshal(merge(&newer, &older)); err == nil {
			a.data = data
		}
	}
	return a
}

// forget drops the results from before a time, and the packs for which gone is true.
func (x *index) forget(before time.Time, gone func(*pack) bool) {
	maps.DeleteFunc(x.results, func(_ cas.Key, e entry) bool { return e.written < before.UnixNano() })
	count := len(x.packs)
	if maps.DeleteFunc(x.packs, func(_ string, p *pack) bool { return gone(p) }); len(x.packs) < count {
		clear(x.blobs)
		for _, p := range x.packs {
			x.addPack(p)
		}
	}
}
