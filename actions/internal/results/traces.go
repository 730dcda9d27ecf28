package results

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"

	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
)

// maxRecordings is how many recordings of one command a scope keeps, for branches that began at older commits.
const maxRecordings = 8

// A Recording is one traced run of a step's tests, whose form this package does not know.
type Recording struct {
	Made  time.Time
	Scope scope.Scope
	Load  func() ([]byte, error)
}

// A TracesName says whose recordings are meant. Step is for people.
type TracesName struct {
	Step    string
	Command cas.Digest
}

// Recordings returns those that have not expired, the newest first.
func (s *Stores) Recordings(ctx context.Context, name TracesName, scopes []scope.Scope, ttl time.Duration) (all []Recording) {
	lists := make([]func() (listed, error), len(scopes))
	for i, in := range scopes {
		remote, _ := s.onRemote(in)
		lists[i] = ahead(remote, func() (listed, error) { return s.listRecordings(ctx, name, in), nil })
	}
	for _, get := range lists {
		list, _ := get()
		for _, file := range list.entry.GetOutputFiles() {
			stamp, _, _ := strings.Cut(file.GetPath(), " ")
			nanoseconds, _ := strconv.ParseInt(stamp, 10, 64)
			digest, err := cas.FromProto(file.GetDigest())
			if made := time.Unix(0, nanoseconds); err == nil && !Expired(made, ttl) {
				all = append(all, Recording{made, list.from.scope, func() ([]byte, error) {
					return load(ctx, list.from.blobs, digest, func(data []byte) ([]byte, error) { return data, nil })
				}})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b Recording) int { return b.Made.Compare(a.Made) })
	return all
}

// listed is an entry whose output files are recordings, each named by its time and its state.
type listed struct {
	entry *repb.ActionResult
	from  scopedCache
}

// listRecordings takes the newer of the disk's entry and the remote's, so that a withdrawal there holds here.
func (s *Stores) listRecordings(ctx context.Context, name TracesName, in scope.Scope) (newest listed) {
	made := func(entry *repb.ActionResult) time.Time {
		return entry.GetExecutionMetadata().GetWorkerCompletedTimestamp().AsTime()
	}
	for _, c := range s.caches([]scope.Scope{in}, true) {
		entry, err := c.get(ctx, key.OfTraces(name.Command).Action())
		if c.remote && err != nil && !lost(err) && !errors.Is(err, cas.ErrDenied) {
			s.remoteFailed(ctx, err)
		}
		if o := metadataOf(entry); o.Kind == kindTraces && o.Scope == in && !made(entry).Before(made(newest.entry)) {
			newest = listed{entry, c}
		}
	}
	return newest
}

// SaveRecording adds a recording to a scope's, in place of any of the same state of the sources. Unless
// it is private, it is uploaded.
func (s *Stores) SaveRecording(ctx context.Context, name TracesName, in scope.Scope, data []byte, state string, private bool) error {
	digest, err := s.putRecord(ctx, data)
	if err != nil {
		return s.DiskFailed(err)
	}
	files := []*repb.OutputFile{{Path: fmt.Sprint(time.Now().UnixNano(), " ", state), Digest: digest.Proto()}}
	for _, old := range s.listRecordings(ctx, name, in).entry.GetOutputFiles() {
		if len(files) < maxRecordings && !private && !strings.HasSuffix(old.GetPath(), " "+state) {
			files = append(files, old)
		}
	}
	return s.putRecordings(ctx, name, in, files, private)
}

// WithdrawRecordings leaves a scope with none of a command's.
func (s *Stores) WithdrawRecordings(ctx context.Context, name TracesName, in scope.Scope) error {
	return s.putRecordings(ctx, name, in, nil, false)
}

func (s *Stores) putRecordings(ctx context.Context, name TracesName, in scope.Scope, files []*repb.OutputFile, private bool) error {
	base, made := key.OfTraces(name.Command), time.Now()
	entryWith := func(files []*repb.OutputFile) *repb.ActionResult {
		entry := metadata{Kind: kindTraces, Step: name.Step, Scope: in}.entry(made)
		entry.OutputFiles = files
		return entry
	}
	if err := s.onDisk(in).put(ctx, base.Action(), entryWith(files)); err != nil {
		return s.DiskFailed(err)
	}
	remote, shared := s.onRemote(in)
	if !shared || private {
		return nil
	}
	// The next entry must not be overtaken by this one, so the run waits.
	var digests []cas.Digest
	for _, file := range files {
		digest, _ := cas.FromProto(file.GetDigest())
		digests = append(digests, digest)
	}
	err := putWith(ctx, remote.store, [][]byte{base.Command.Bytes, base.Action().In(in)}, digests[:min(len(digests), 1)], s.disk.Get)
	if err == nil {
		// A server hides an entry that names a blob which it lacks, as it would an older private recording.
		var missing []cas.Digest
		if missing, err = remote.store.Missing(ctx, digests[min(len(digests), 1):]); err == nil {
			err = remote.put(ctx, base.Action(), entryWith(slices.DeleteFunc(slices.Clone(files), func(file *repb.OutputFile) bool {
				digest, _ := cas.FromProto(file.GetDigest())
				return slices.Contains(missing, digest)
			})))
		}
	}
	if err != nil {
		s.remoteFailed(ctx, fmt.Errorf("upload: %w", err))
	}
	return nil
}

// SaveStamps keeps a set of Stamp reads on disk, for ReadSet.
func (s *Stores) SaveStamps(ctx context.Context, encoded []byte) (cas.Digest, error) {
	return s.putRecord(ctx, encoded)
}
