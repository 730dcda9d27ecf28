// Package results says which results a run may take, and where a new one goes: the index of
// read sets, scopes, expiry, withdrawal, and the traffic with a remote. It never looks at a checkout.
package results

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/proto"

	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
)

// The records that a result lists as output files, so that a server keeps them with it.
const (
	actionFile  = ".tq/action" // with no scope: its digest is the key that people see
	commandFile = ".tq/command"
	inputsFile  = ".tq/inputs"
	readsFile   = ".tq/reads"
	viewFile    = ".tq/view"
	removedFile = ".tq/removed"
	reportFile  = ".tq/tests"
)

// maxRecord bounds a read set or a tree that is read into memory.
const maxRecord = 512 << 20

// A Result is a pass of a step, or the withdrawal of one.
type Result struct {
	Step      string
	Key       cas.Key
	Scope     scope.Scope
	Withdrawn bool
	Made      time.Time
	TTL       time.Duration // its maker's
	Duration  time.Duration
	CPU       time.Duration
	Processes int
	Commit    string
	RunURL    string
	Tests     []byte // a short JSON summary of its tests, if any

	Outputs     *cas.Folder
	Removed     []string // by a step with automatic outputs
	Log, Stderr cas.Digest

	tree    cas.Digest
	records map[string]cas.Digest
}

// ReadsDigest names the result's read set.
func (r *Result) ReadsDigest() cas.Digest { return r.records[readsFile] }

// loadOutputs fills Outputs and Removed.
func (r *Result) loadOutputs(ctx context.Context, blobs cas.Blobs) (err error) {
	if r.Outputs, err = load(ctx, blobs, r.tree, cas.ParseTree); err != nil {
		return err
	}
	if digest, ok := r.records[removedFile]; ok {
		r.Removed, err = load(ctx, blobs, digest, func(list []byte) ([]string, error) { return strings.Split(string(list), "\x00"), nil })
	}
	return err
}

// blobs returns all that a result with its outputs loaded names: the files in the order of their
// paths, and then the rest. A remote that packs blobs keeps that order.
func (r *Result) blobs() (all []cas.Digest) {
	for _, entry := range r.Outputs.All() {
		all = append(all, entry.Digest)
	}
	return distinct(slices.AppendSeq(append(all, r.tree, r.Log, r.Stderr), maps.Values(r.records)))
}

// distinct removes repeats, and the blob that every store has.
func distinct(digests []cas.Digest) []cas.Digest {
	seen := make(map[cas.Digest]bool, len(digests))
	return slices.DeleteFunc(digests, func(d cas.Digest) bool {
		repeat := seen[d]
		seen[d] = true
		return repeat || d.Size == 0
	})
}

// fitsIn bounds both the blobs that a result would bring and the files that it would
// write, of which a small tree can name millions for one blob.
func (r *Result) fitsIn(limit int64) bool {
	blobRoom, fileRoom := limit, limit
	for _, digest := range r.blobs() {
		if blobRoom -= digest.Size; blobRoom < 0 {
			return false
		}
	}
	for _, entry := range r.Outputs.All() {
		if fileRoom -= entry.Digest.Size; fileRoom < 0 {
			return false
		}
	}
	return true
}

// clockSkew is how far ahead of this machine's clock another's may run.
const clockSkew = time.Minute

// Expired reports whether a result that was made at a time is of no use to a reader with this TTL.
func Expired(made time.Time, ttl time.Duration) bool {
	age := time.Since(made)
	return made.IsZero() || age < -clockSkew || age > ttl
}

// load reads and parses a blob of tq's own.
func load[T any](ctx context.Context, blobs cas.Blobs, digest cas.Digest, parse func([]byte) (T, error)) (none T, _ error) {
	if digest.Size > maxRecord {
		return none, fmt.Errorf("blob %s is %w: it is larger than any that tq writes", digest, cas.ErrDamaged)
	}
	data, err := cas.ReadAll(ctx, blobs, digest)
	if err != nil {
		return none, err
	}
	return parse(data)
}

// A Recipe is all that a key is made of.
type Recipe struct {
	Command *repb.Command
	Files   *cas.Folder // declared inputs and, for an unobserved step, all that it could see
	Reads   readset.Set
}

// recipe reads the records that a result names. That of a withdrawal has only the command.
func (r *Result) recipe(ctx context.Context, blobs cas.Blobs) (*Recipe, error) {
	if _, whole := r.records[readsFile]; !whole && !r.Withdrawn {
		return nil, fmt.Errorf("the result holds no read set: %w", cas.ErrNotFound)
	}
	recipe, err := load(ctx, blobs, r.records[commandFile], func(data []byte) (*Recipe, error) {
		command := &repb.Command{}
		return &Recipe{Command: command}, proto.Unmarshal(data, command)
	})
	if err != nil || r.Withdrawn {
		return recipe, err
	}
	for _, name := range []string{viewFile, inputsFile} {
		if digest, ok := r.records[name]; ok {
			folder, err := load(ctx, blobs, digest, cas.ParseTree)
			if err != nil {
				return nil, err
			}
			recipe.Files = recipe.Files.Merge(folder)
		}
	}
	recipe.Reads, err = load(ctx, blobs, r.records[readsFile], readset.Parse)
	return recipe, err
}
