package reuse

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tq/tq/actions/internal/results"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/replay"
)

// keptPerKey is how many entries of one command line a pack holds, so that going back to another branch costs nothing.
const keptPerKey = 3

// Calls is the replay.Store of one run of a step.
type Calls struct {
	table   *Table
	step    *spec.Step
	name    results.PackName
	gives   bool
	secrets []string
	load    func()
	worker  worker

	mu      sync.Mutex
	old     []*entry // of its pack in the scope that it writes
	offered map[replay.Key][]*entry
	loaded  map[replay.Key]*entry
	used    []*entry
	report  Report
}

// A Report says how many of a step's calls that make a file were reused, and why the first few of the others were not.
type Report struct {
	Reused, Total int
	Misses        []string
}

const maxMisses = 50

// Calls returns the store for a step. Unless it gives, nothing that it records is kept. No call that prints a secret is.
func (t *Table) Calls(ctx context.Context, step *spec.Step, gives bool, secrets []string) *Calls {
	c := &Calls{
		table: t, step: step, gives: gives, secrets: secrets, offered: map[replay.Key][]*entry{}, loaded: map[replay.Key]*entry{},
		name: results.PackName{Step: step.Name, Kind: "calls"},
	}
	c.load = sync.OnceFunc(func() { c.loadPacks(ctx) }) // most steps make no such call
	return c
}

func (c *Calls) loadPacks(ctx context.Context) {
	t := c.table
	for _, pack := range t.Stores.Packs(ctx, c.name, t.Policy.Take) {
		entries := entriesOf(pack, c.step.TTL)
		if pack.Remote {
			c.fetch(ctx, pack.Scope, entries, true)
		}
		if entries = t.add(entries...); pack.Scope == t.Policy.Write {
			c.old = append(c.old, entries...)
		}
	}
}

// fetch brings entries from the remote. With likely, it leaves out the contents of all but the newest of each command line.
func (c *Calls) fetch(ctx context.Context, in scope.Scope, entries []*entry, likely bool) {
	newest, distinct := map[replay.Key]int64{}, map[cas.Digest]bool{}
	for _, e := range entries {
		newest[e.key] = max(newest[e.key], e.made)
	}
	for _, e := range entries {
		for _, file := range e.folder.Entries() {
			if size := file.Digest.Size; size > 0 && size <= maxBlob && (!likely || e.made == newest[e.key] || file.Name == results.CallRecord) {
				distinct[file.Digest] = true
			}
		}
	}
	c.table.Stores.Fetch(ctx, in, slices.Collect(maps.Keys(distinct)))
}

// maxBlob bounds what is read into memory. The sandbox offers nothing larger.
const maxBlob = 512 << 20

func (c *Calls) read(ctx context.Context, e *entry, name string) ([]byte, bool) {
	file, found := e.folder.Find(name)
	if !found || file.Digest.Size > maxBlob {
		return nil, false
	}
	data, err := cas.ReadAll(ctx, c.table.Disk, file.Digest)
	return data, err == nil
}

// Answer implements replay.Store.
func (c *Calls) Answer(ctx context.Context, q replay.Question) (a replay.Answer) {
	switch {
	case q.Find != nil:
		a.Entries = c.find(ctx, *q.Find)
	case q.Load != nil:
		a.Contents = c.contents(ctx, *q.Load)
	case q.Done != nil:
		c.done(context.WithoutCancel(ctx), q.Done)
	case q.Begin != nil:
		c.table.beginTurn(ctx, &c.worker, *q.Begin)
	case q.End:
		c.table.endTurn(&c.worker, false)
	default:
		a.Digest = c.table.hashBig(ctx, q.HashBig)
	}
	return a
}

// maxOffered bounds the entries that one call is compared with.
const maxOffered = 16

func (c *Calls) find(ctx context.Context, key replay.Key) (found []replay.Entry) {
	c.load()
	entries, began := c.table.begin(ctx, key)
	if !began {
		return nil
	}
	entries = slices.DeleteFunc(entries, func(e *entry) bool { return results.Expired(time.Unix(0, e.made), c.step.TTL) })
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(b.made, a.made) })
	c.mu.Lock()
	c.offered[key] = append(entries, nil) // never nil, since it also says that the call has begun
	c.mu.Unlock()
	for i, e := range entries[:min(len(entries), maxOffered)] {
		if record, ok := c.read(ctx, e, results.CallRecord); ok {
			found = append(found, replay.Entry{ID: i, Record: record})
		}
	}
	return found
}

func (c *Calls) contents(ctx context.Context, load replay.Load) (contents [][]byte) {
	c.mu.Lock()
	e := c.offered[load.Key][load.ID]
	c.loaded[load.Key] = e
	c.mu.Unlock()
	if c.table.Stores.Shares(e.scope) {
		c.fetch(ctx, e.scope, []*entry{e}, false)
	}
	for i := range len(e.folder.Entries()) - 1 {
		content, ok := c.read(ctx, e, strconv.Itoa(i))
		if !ok {
			return nil
		}
		contents = append(contents, content)
	}
	return contents
}

func (c *Calls) done(ctx context.Context, d *replay.Done) {
	made := c.keep(ctx, d)
	c.mu.Lock()
	defer c.mu.Unlock()
	if d.Reused {
		made = c.loaded[d.Key]
	}
	if made != nil {
		c.used = append(c.used, made)
	}
	if d.Made {
		c.report.Total++
		if d.Reused {
			c.report.Reused++
		} else if len(c.report.Misses) < maxMisses {
			c.report.Misses = append(c.report.Misses, d.Label+": "+d.Why)
		}
	}
	if c.offered[d.Key] != nil {
		delete(c.offered, d.Key)
		c.table.end(d.Key)
	}
}

// keep stores a call that has just been recorded, and returns its entry, or nil.
func (c *Calls) keep(ctx context.Context, d *replay.Done) *entry {
	if d.Record == nil || !c.gives || c.table.Policy.Write == "" {
		return nil
	}
	var stored []cas.Entry
	for i, data := range append([][]byte{d.Record}, d.Contents...) {
		file := cas.Entry{Name: strconv.Itoa(i - 1), Mode: cas.PlainMode, Digest: cas.Sum(data)}
		if i == 0 {
			file.Name = results.CallRecord
		}
		holds := func(secret string) bool { return bytes.Contains(data, []byte(secret)) }
		if slices.ContainsFunc(c.secrets, holds) || c.table.Disk.Put(ctx, file.Digest, cas.Bytes(data)) != nil {
			return nil
		}
		stored = append(stored, file)
	}
	slices.SortFunc(stored, func(a, b cas.Entry) int { return strings.Compare(a.Name, b.Name) })
	return c.table.add(&entry{d.Key, time.Now().UnixNano(), c.table.Policy.Write, cas.NewFolder(stored, cas.FolderMode)})[0]
}

// Close saves the step's pack, whether or not the step passed, and says what was reused.
func (c *Calls) Close(ctx context.Context) Report {
	t := c.table
	for key := range c.offered {
		t.end(key)
	}
	clear(c.offered)
	t.endTurn(&c.worker, true)
	// What another scope made stays there, so that no scope's entries reach a reader by way of another.
	used := slices.DeleteFunc(slices.Clone(c.used), func(e *entry) bool { return e.scope != t.Policy.Write })
	isOld := map[*entry]bool{}
	for _, e := range c.old {
		isOld[e] = true
	}
	if !c.gives || !slices.ContainsFunc(used, func(e *entry) bool { return !isOld[e] }) {
		return c.report
	}
	var kept []*entry
	whole := c.whichAreWhole(ctx)
	count, isKept := map[replay.Key]int{}, map[*entry]bool{}
	slices.SortFunc(c.old, func(a, b *entry) int { return cmp.Compare(b.made, a.made) })
	for i, e := range slices.Concat(used, c.old) {
		if !isKept[e] && (i < len(used) || count[e.key] < keptPerKey && len(kept) < keptPerKey*len(c.used)+minKept && whole(e)) {
			kept, isKept[e] = append(kept, e), true
			count[e.key]++
		}
	}
	tree := treeOf(kept)
	t.Stores.SavePack(ctx, c.name, t.Policy.Write, tree)
	t.Stores.UploadPack(ctx, c.name, t.Policy.Write, tree, func(_ string, digest cas.Digest) (io.ReadCloser, error) { return t.Disk.Get(ctx, digest) })
	return c.report
}

// minKept spares the entries of a large build from a run that failed at its first call.
const minKept = 5000

// whichAreWhole returns a test for the old entries whose blobs are all still stored.
func (c *Calls) whichAreWhole(ctx context.Context) func(*entry) bool {
	var digests []cas.Digest
	for _, e := range c.old {
		for _, file := range e.folder.Entries() {
			digests = append(digests, file.Digest)
		}
	}
	gone := c.table.Stores.Gone(ctx, c.table.Policy.Write, digests)
	return func(e *entry) bool {
		return !slices.ContainsFunc(e.folder.Entries(), func(file cas.Entry) bool { return gone[file.Digest] })
	}
}
