package actions

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/cas"
)

// A Pass is a run of a step that succeeded.
type Pass struct {
	Trace       *Trace
	Product     *Product
	Log, Stderr string // files; Stderr is "" where Log holds both streams
	Tests       []byte // a short JSON summary, which Recall gives too
	Report      []byte // all the tests' outcomes
	Duration    time.Duration
	CPU         time.Duration
	Processes   int
}

// Stores reports whether a pass of the step is kept in this run.
func (a *Action) Stores() bool { return a.step.Cache && a.Policy.Write != "" }

// Record stores a pass. Call it before the outputs are delivered. Its error says why
// there is no result, and changes no verdict.
func (a *Action) Record(ctx context.Context, pass *Pass) (*Result, error) {
	result, err := a.record(ctx, pass)
	if err != nil {
		a.NotStored(err.Error())
	}
	return result, err
}

// NotStored remembers why the step's last pass left no result.
func (a *Action) NotStored(why string) {
	a.state.update(a.step.Name, func(r *record) { r.notStored, r.memo = why, nil })
}

func (a *Action) record(ctx context.Context, pass *Pass) (*Result, error) {
	v, b, reads, stamps, err := a.settle(ctx, pass)
	if err != nil {
		return nil, err
	}
	result := &Result{
		Step: a.step.Name, Scope: a.Policy.Write, Made: time.Now(), TTL: a.step.TTL,
		Duration: pass.Duration, CPU: pass.CPU, Processes: pass.Processes, RunURL: a.Policy.RunURL, Commit: a.Policy.Commit,
		Tests: pass.Tests, Outputs: pass.Product.Outputs, Removed: pass.Product.Removed, Log: cas.Sum(nil), Stderr: cas.Sum(nil),
	}
	if result.Commit == "" && a.ignore().index != nil {
		result.Commit = a.head()
	}
	records := map[string][]byte{commandFile: b.commandBytes}
	if len(result.Removed) > 0 {
		records[removedFile] = []byte(strings.Join(result.Removed, "\x00"))
	}
	if len(pass.Report) > 0 {
		records[reportFile] = pass.Report
	}
	tree := result.Outputs.Tree()
	for _, secret := range a.Secrets() {
		if slices.ContainsFunc([][]byte{tree, reads.encode(), records[removedFile]}, func(data []byte) bool { return bytes.Contains(data, []byte(secret)) }) {
			return nil, errors.New("a secret is in the name of a file that it used")
		}
	}
	if _, err := cas.ParseTree(tree); err != nil {
		return nil, errors.New("the name of an output is not UTF-8")
	}
	keyings := []keying{{b, reads, v.views}}
	if a.step.AutoOutputs { // a tree that is as the step left it is up to date too
		if left := a.asLeft(keyings[0], result); !slices.Equal(left.reads, reads) || left.base.inputs.Digest() != b.inputs.Digest() {
			keyings = append(keyings, left)
		}
	}
	for _, k := range keyings {
		if records[inputsFile] = k.base.inputs.Tree(); len(k.views) > 0 {
			records[viewFile] = merged(k.views).Tree()
		}
		next := *result // an upload may be reading the last one
		if err = a.storeShared(ctx, &next, pass, tree, records); err == nil {
			result, err = a.store(ctx, k.base, next, k.reads, stamps)
		}
		if err != nil {
			break
		}
	}
	if err != nil {
		a.diskFailed(err)
		return nil, errors.New("the store cannot be written")
	}
	return result, nil
}

// settle returns the step's key, unless something in it has moved.
func (a *Action) settle(ctx context.Context, pass *Pass) (v *valuer, b *base, reads, stamps readSet, err error) {
	trace, product, before := pass.Trace, pass.Product, a.before
	// Each clock is read twice, and they part only if the wall clock was set.
	jump := time.Since(before.started) - time.Since(before.started.Round(0))
	switch {
	case product.secret != "":
		err = fmt.Errorf("its output %s holds a secret", product.secret)
	case product.unstored != nil:
		a.diskFailed(product.unstored)
		err = errors.New("the store cannot be written")
	case trace.Incomplete != "":
		err = errors.New(trace.Incomplete)
	case trace.Observed != (before.Unobserved == "") || trace.Isolated == before.InPlace:
		err = errors.New("the sandbox could not do as it was asked")
	case jump.Abs() > 500*time.Millisecond:
		err = errors.New("the clock was set while the step ran")
	case a.step.AutoOutputs:
		err = a.changedOthers(trace)
	}
	if err != nil {
		return nil, nil, nil, nil, err
	}
	inputs, tick := before.base.inputs, before.tick
	if a.step.AutoOutputs && before.InPlace && trace.Observed {
		// It may have changed its inputs itself, and the observer vouches for those that it read.
		inputs, tick = a.inputsAsLeft(inputs, product.Outputs, product.Removed), 0
	}
	if b, reads, v, err = a.look(ctx, before.Unobserved, tick); err != nil {
		return nil, nil, nil, nil, err
	}
	if b.inputs.Digest() != inputs.Digest() || !slices.Equal(reads, before.reads) {
		return nil, nil, nil, nil, movedError("an input")
	}
	b = before.base
	if err := v.checkFolders(before.folders); err != nil {
		return nil, nil, nil, nil, err
	}
	var more []Read
	if trace.Observed {
		var s *sorter
		if s, err = v.sort(trace); err == nil {
			reads, stamps, err = s.values()
		}
	} else if a.step.Network {
		more = v.assumedDownloads()
	}
	if product.holdsRoot && !a.step.Relocatable {
		more = append(more, Read{Kind: ReadHow, Path: howRoot})
	}
	if err == nil {
		more, err = v.revalue(newReadSet(more))
	}
	return v, b, newReadSet(slices.Concat(reads, more)), stamps, err
}

// changedOthers refuses a step with automatic outputs that wrote where no result may.
func (a *Action) changedOthers(trace *Trace) error {
	undone := ""
	if trace.Isolated {
		undone = ", and that change does not reach the checkout"
	}
	for _, change := range trace.Changes {
		if owner := a.owners().of(change.Path); owner != nil && !a.owners().reach(change.Path) {
			return fmt.Errorf("it changed %s, an output of %s%s", change.Path, owner.Name, undone)
		}
		// Even git status rewrites the index, which says nothing new.
		if inGitFolder(change.Path) && !slices.Contains([]string{".git", "index", "index.lock"}, lastName(change.Path)) {
			return fmt.Errorf("it changed %s%s", change.Path, undone)
		}
	}
	return nil
}

func lastName(path string) string {
	_, name := split(path)
	return name
}

func merged(views map[string]*cas.Folder) (all *cas.Folder) {
	for _, part := range slices.Sorted(maps.Keys(views)) {
		all = all.Merge(views[part])
	}
	return all
}

// afterwards returns the values that reads have once a result is delivered.
func (a *Action) afterwards(reads readSet, result *Result) readSet {
	if !a.step.AutoOutputs {
		return reads
	}
	removed := map[string]bool{}
	for _, path := range result.Removed {
		removed[path] = true
	}
	isRemoved := func(path string) bool {
		for above := range upwards(path) {
			if removed[above] {
				return true
			}
		}
		return false
	}
	after := slices.Clone(reads)
	for i, read := range after {
		if read.Kind != ReadFile {
			continue
		}
		entry, made := result.Outputs.Find(read.Path)
		if read.Path == "." {
			entry = result.Outputs.Named(".")
		}
		switch {
		case read.Listing:
			names := parseListing(read.Value)
			maps.DeleteFunc(names, func(name string, _ byte) bool { return isRemoved(join(read.Path, name)) })
			for _, child := range entry.Folder.Entries() {
				names[child.Name] = listingLetter(files.KindOf(child.Mode))
			}
			var text strings.Builder
			for _, name := range slices.Sorted(maps.Keys(names)) {
				text.WriteString(string(names[name]) + name + "/")
			}
			after[i].Value = text.String()
		case made:
			after[i].Value = a.valueOf(files.KindOf(entry.Mode), entry.Mode, entry.Digest, entry.Target)
		case isRemoved(read.Path):
			after[i].Value = valueAbsent
		}
	}
	return after
}

// storeShared stores the blobs of a result that do not depend on its read set.
func (a *Action) storeShared(ctx context.Context, result *Result, pass *Pass, tree []byte, records map[string][]byte) (err error) {
	result.files = map[string]cas.Digest{}
	for name, data := range records {
		if result.files[name], err = a.putBytes(ctx, data); err != nil {
			return err
		}
	}
	for digest, path := range map[*cas.Digest]string{&result.Log: pass.Log, &result.Stderr: pass.Stderr} {
		if path != "" {
			if *digest, err = a.Store.PutFile(ctx, path); err != nil {
				return err
			}
		}
	}
	result.tree, err = a.putBytes(ctx, tree)
	return err
}

// store files a copy of result under the full action of reads.
func (a *Action) store(ctx context.Context, b *base, result Result, reads, stamps readSet) (*Result, error) {
	readsDigest, readsErr := a.putBytes(ctx, reads.encode())
	action := b.action(readsDigest)
	actionDigest, actionErr := a.putBytes(ctx, action)
	stampsDigest, stampsErr := a.putBytes(ctx, stamps.encode())
	if err := cmp.Or(readsErr, actionErr, stampsErr); err != nil {
		return nil, err
	}
	result.Key, result.reads, result.files = keyOf(action), reads, maps.Clone(result.files)
	result.files[readsFile], result.files[actionFile] = readsDigest, actionDigest
	if err := a.Store.PutResult(ctx, machineInstance, a.stampsKey(result.Key), &repb.ActionResult{StdoutDigest: stampsDigest.Proto()}); err != nil {
		return nil, err
	}
	if err := a.onDisk(result.Scope).file(ctx, b, action, &result); err != nil {
		return nil, err
	}
	a.upload(ctx, b, action, &result)
	return &result, nil
}
