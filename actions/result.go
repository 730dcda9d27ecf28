package actions

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"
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
	files   map[string]cas.Digest
	reads   readSet
	foundBy *lookup
}

// The kinds of entry that tq keeps in an action cache.
const (
	kindPass       = "pass"
	kindWithdrawal = "withdrawal"
	kindLatest     = "latest" // leads from a step's name to a key
	kindIndex      = "index"
)

// origin is the JSON that an entry carries as auxiliary metadata.
type origin struct {
	Kind      string          `json:"tq"`
	Step      string          `json:"step,omitempty"`
	Key       cas.Digest      `json:"key,omitzero"`
	Scope     scope.Scope     `json:"scope,omitempty"`
	TTL       time.Duration   `json:"ttl_ns,omitempty"`
	Duration  time.Duration   `json:"duration_ns,omitempty"`
	CPU       time.Duration   `json:"cpu_ns,omitempty"`
	Processes int             `json:"processes,omitempty"`
	Commit    string          `json:"commit,omitempty"`
	RunURL    string          `json:"run_url,omitempty"`
	Tests     json.RawMessage `json:"tests,omitempty"`
}

const originType = "type.googleapis.com/google.protobuf.StringValue"

func (o origin) entry(made time.Time) *repb.ActionResult {
	text, _ := json.Marshal(o) // Tests comes from json.Marshal too
	return &repb.ActionResult{ExecutionMetadata: &repb.ExecutedActionMetadata{
		Worker:                   "tq",
		WorkerCompletedTimestamp: timestamppb.New(made),
		AuxiliaryMetadata:        []*anypb.Any{{TypeUrl: originType, Value: marshal(wrapperspb.String(string(text)))}},
	}}
}

func originOf(entry *repb.ActionResult) (o origin) {
	for _, item := range entry.GetExecutionMetadata().GetAuxiliaryMetadata() {
		var text wrapperspb.StringValue
		if item.UnmarshalTo(&text) == nil && json.Unmarshal([]byte(text.GetValue()), &o) == nil && o.Kind != "" {
			return o
		}
	}
	return origin{}
}

func (r *Result) entry() *repb.ActionResult {
	o := origin{kindPass, r.Step, cas.Digest(r.Key), r.Scope, r.TTL, r.Duration, r.CPU, r.Processes, r.Commit, r.RunURL, r.Tests}
	if r.Withdrawn {
		o.Kind = kindWithdrawal
	}
	entry := o.entry(r.Made)
	if r.Withdrawn {
		entry.ExitCode = 1
	} else {
		entry.OutputDirectories = []*repb.OutputDirectory{{TreeDigest: r.tree.Proto()}}
	}
	for _, path := range slices.Sorted(maps.Keys(r.files)) {
		entry.OutputFiles = append(entry.OutputFiles, &repb.OutputFile{Path: path, Digest: r.files[path].Proto()})
	}
	if r.Log.Size > 0 {
		entry.StdoutDigest = r.Log.Proto()
	}
	if r.Stderr.Size > 0 {
		entry.StderrDigest = r.Stderr.Proto()
	}
	return entry
}

// parseResult reads an entry that need not be trusted, without the blobs that it names.
func parseResult(entry *repb.ActionResult) (*Result, error) {
	o := originOf(entry)
	if o.Kind != kindWithdrawal && (o.Kind != kindPass || entry.GetExitCode() != 0 || len(entry.GetOutputDirectories()) != 1) {
		return nil, fmt.Errorf("result is %w: it is not one of tq's", cas.ErrDamaged)
	}
	r := &Result{
		Step: o.Step, Key: cas.Key(o.Key), Scope: o.Scope, Withdrawn: o.Kind == kindWithdrawal,
		TTL: o.TTL, Duration: max(o.Duration, 0), CPU: o.CPU, Processes: o.Processes, Commit: o.Commit, RunURL: o.RunURL, Tests: o.Tests,
		files: map[string]cas.Digest{},
	}
	if stamp := entry.GetExecutionMetadata().GetWorkerCompletedTimestamp(); stamp.IsValid() {
		r.Made = stamp.AsTime()
	}
	var failed error
	digest := func(p *repb.Digest) cas.Digest {
		if p == nil {
			return cas.Sum(nil)
		}
		d, err := cas.FromProto(p)
		if err != nil {
			failed = fmt.Errorf("result is %w: %w", cas.ErrDamaged, err)
		}
		return d
	}
	r.Log, r.Stderr = digest(entry.GetStdoutDigest()), digest(entry.GetStderrDigest())
	for _, dir := range entry.GetOutputDirectories() {
		r.tree = digest(dir.GetTreeDigest())
	}
	for _, file := range entry.GetOutputFiles() {
		r.files[file.GetPath()] = digest(file.GetDigest())
	}
	return r, failed
}

// loadOutputs fills Outputs and Removed.
func (r *Result) loadOutputs(ctx context.Context, blobs cas.Blobs) (err error) {
	if r.Outputs, err = loadTree(ctx, blobs, r.tree); err != nil {
		return err
	}
	if digest, ok := r.files[removedFile]; ok {
		list, err := readRecord(ctx, blobs, digest)
		if err != nil {
			return err
		}
		r.Removed = strings.Split(string(list), "\x00")
	}
	return nil
}

// blobs returns all that a result with its outputs loaded names.
func (r *Result) blobs() []cas.Digest {
	distinct := map[cas.Digest]bool{r.tree: true, r.Log: true, r.Stderr: true}
	for _, digest := range r.files {
		distinct[digest] = true
	}
	for _, entry := range r.Outputs.All() {
		distinct[entry.Digest] = true
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(distinct)), func(d cas.Digest) bool { return d.Size == 0 })
}

// clockSkew is how far ahead of this machine's clock another's may run.
const clockSkew = time.Minute

// expired reports whether a result made at a time is of no use now.
func (a *Action) expired(made, now time.Time) bool {
	return made.IsZero() || made.After(now.Add(clockSkew)) || now.Sub(made) > a.step.TTL
}
