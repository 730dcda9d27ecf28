package results

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tq/tq/actions/internal/wire"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
)

// The kinds of entry that tq keeps in an action cache.
const (
	kindPass       = "pass"
	kindWithdrawal = "withdrawal"
	kindLatest     = "latest" // leads from a step's name to a key
	kindPack       = "reuse"
	kindIndex      = "index"
	kindTraces     = "traces"
)

// metadata is the JSON that an entry carries in its auxiliary metadata.
type metadata struct {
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

const metadataType = "type.googleapis.com/google.protobuf.StringValue"

func (o metadata) entry(made time.Time) *repb.ActionResult {
	text, _ := json.Marshal(o) // Tests comes from json.Marshal too
	return &repb.ActionResult{ExecutionMetadata: &repb.ExecutedActionMetadata{
		Worker:                   "tq",
		WorkerCompletedTimestamp: timestamppb.New(made),
		AuxiliaryMetadata:        []*anypb.Any{{TypeUrl: metadataType, Value: wire.Marshal(wrapperspb.String(string(text)))}},
	}}
}

func metadataOf(entry *repb.ActionResult) (o metadata) {
	for _, item := range entry.GetExecutionMetadata().GetAuxiliaryMetadata() {
		var text wrapperspb.StringValue
		if item.UnmarshalTo(&text) == nil && json.Unmarshal([]byte(text.GetValue()), &o) == nil && o.Kind != "" {
			return o
		}
	}
	return metadata{}
}

func entryOf(r *Result) *repb.ActionResult {
	o := metadata{kindPass, r.Step, cas.Digest(r.Key), r.Scope, r.TTL, r.Duration, r.CPU, r.Processes, r.Commit, r.RunURL, r.Tests}
	if r.Withdrawn {
		o.Kind = kindWithdrawal
	}
	entry := o.entry(r.Made)
	if r.Withdrawn {
		entry.ExitCode = 1
	} else {
		entry.OutputDirectories = []*repb.OutputDirectory{{TreeDigest: r.tree.Proto()}}
	}
	for _, path := range slices.Sorted(maps.Keys(r.records)) {
		entry.OutputFiles = append(entry.OutputFiles, &repb.OutputFile{Path: path, Digest: r.records[path].Proto()})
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
	o := metadataOf(entry)
	if o.Kind != kindWithdrawal && (o.Kind != kindPass || entry.GetExitCode() != 0 || len(entry.GetOutputDirectories()) != 1) {
		return nil, fmt.Errorf("result is %w: it is not one of tq's", cas.ErrDamaged)
	}
	r := &Result{
		Step: o.Step, Key: cas.Key(o.Key), Scope: o.Scope, Withdrawn: o.Kind == kindWithdrawal,
		TTL: o.TTL, Duration: max(o.Duration, 0), CPU: o.CPU, Processes: o.Processes, Commit: o.Commit, RunURL: o.RunURL, Tests: o.Tests,
		records: map[string]cas.Digest{},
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
		r.records[file.GetPath()] = digest(file.GetDigest())
	}
	return r, failed
}
