package server

import (
	"context"
	"errors"
	"fmt"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/refs"
)

const (
	// maxInlined is the largest that a result may grow by inlining the blobs that the client asked for.
	maxInlined = 1 << 20
	// maxTreeMemory bounds the trees that all lookups decode at once. A larger tree is decoded alone.
	maxTreeMemory = 32 << 20
)

func parseKey(function repb.DigestFunction_Value, p *repb.Digest) (cas.Key, error) {
	if err := checkFunction(function); err != nil {
		return cas.Key{}, err
	}
	digest, err := parseDigest(p)
	return cas.Key(digest), err
}

func (s *service) GetActionResult(ctx context.Context, request *repb.GetActionResultRequest) (*repb.ActionResult, error) {
	grant, err := s.authorize(ctx, request.GetInstanceName(), readResults)
	if err != nil {
		return nil, err
	}
	key, err := parseKey(request.GetDigestFunction(), request.GetActionDigest())
	if err != nil {
		return nil, err
	}
	result, err := s.store.GetResult(ctx, request.GetInstanceName(), key)
	if err != nil {
		s.metrics.miss.Inc()
		return nil, err
	}
	err = s.checkComplete(ctx, result)
	if err == nil && grant.ReadBlobs {
		err = s.inline(ctx, request, result)
	}
	if errors.Is(err, cas.ErrNotFound) || errors.Is(err, cas.ErrDamaged) {
		s.metrics.incomplete.Inc()
		return nil, status.Errorf(codes.NotFound, "result %s is incomplete: %v", key, err)
	}
	if err != nil {
		return nil, err
	}
	s.metrics.hit.Inc()
	return result, nil
}

// checkComplete fails if any of result's blobs is missing. It also marks them as used, since a client
// may fetch them much later.
func (s *service) checkComplete(ctx context.Context, result *repb.ActionResult) error {
	var largest int64
	for _, dir := range result.GetOutputDirectories() {
		largest = max(largest, min(dir.GetTreeDigest().GetSizeBytes(), maxTreeMemory))
	}
	if largest > 0 {
		if err := s.treeMemory.Acquire(ctx, largest); err != nil {
			return err
		}
		defer s.treeMemory.Release(largest)
	}
	digests, err := refs.Outputs(ctx, s.get, result)
	if err != nil {
		return err
	}
	missing, err := s.store.Missing(ctx, digests)
	if len(missing) > 0 {
		return fmt.Errorf("blob %s: %w", missing[0], cas.ErrNotFound)
	}
	return err
}

func (s *service) inline(ctx context.Context, request *repb.GetActionResultRequest, result *repb.ActionResult) (err error) {
	if !request.GetInlineStdout() && !request.GetInlineStderr() && len(request.GetInlineOutputFiles()) == 0 {
		return nil
	}
	room := int64(maxInlined - proto.Size(result))
	fill := func(wanted bool, p *repb.Digest, field *[]byte) {
		if !wanted || p == nil || err != nil || p.GetSizeBytes() > room {
			return
		}
		var digest cas.Digest
		if digest, err = cas.FromProto(p); err == nil {
			*field, err = s.get(ctx, digest)
			room -= digest.Size + entryOverhead
			s.metrics.bytesRead.Add(float64(len(*field)))
		}
	}
	paths := map[string]bool{}
	for _, path := range request.GetInlineOutputFiles() {
		paths[path] = true
	}
	for _, file := range result.GetOutputFiles() {
		fill(paths[file.GetPath()], file.GetDigest(), &file.Contents)
	}
	fill(request.GetInlineStdout(), result.GetStdoutDigest(), &result.StdoutRaw)
	fill(request.GetInlineStderr(), result.GetStderrDigest(), &result.StderrRaw)
	return err
}

func (s *service) UpdateActionResult(ctx context.Context, request *repb.UpdateActionResultRequest) (*repb.ActionResult, error) {
	grant, err := s.authorize(ctx, request.GetInstanceName(), writeResults)
	if err != nil {
		return nil, err
	}
	key, err := parseKey(request.GetDigestFunction(), request.GetActionDigest())
	if err != nil {
		return nil, err
	}
	result := request.GetActionResult()
	if result == nil {
		return nil, invalid("the request has no result")
	}
	if err := s.storeInlined(ctx, result); err != nil {
		return nil, err
	}
	if err := s.store.PutResult(ctx, request.GetInstanceName(), key, result); err != nil {
		return nil, err
	}
	s.trimmer.recordWrite(ctx, int64(proto.Size(result)))
	s.log.Info("result stored", "caller", grant.Caller, "instance", request.GetInstanceName(), "key", key.String(), "exit_code", result.GetExitCode())
	return result, nil
}

// storeInlined checks result's digests, and moves any inlined bytes out of it into the CAS.
func (s *service) storeInlined(ctx context.Context, result *repb.ActionResult) (err error) {
	accept := func(p *repb.Digest, inline *[]byte) {
		if err != nil {
			return
		}
		var digest cas.Digest
		if digest, err = parseDigest(p); err == nil && inline != nil && len(*inline) > 0 {
			err = s.put(ctx, digest, cas.Bytes(*inline))
			*inline = nil
		}
	}
	optional := func(p *repb.Digest, inline *[]byte) {
		if p != nil {
			accept(p, inline)
		}
	}
	for _, file := range result.GetOutputFiles() {
		accept(file.GetDigest(), &file.Contents)
	}
	for _, dir := range result.GetOutputDirectories() {
		optional(dir.GetRootDirectoryDigest(), nil)
		if dir.GetTreeDigest() != nil || dir.GetRootDirectoryDigest() == nil {
			accept(dir.GetTreeDigest(), nil)
		}
	}
	optional(result.GetStdoutDigest(), &result.StdoutRaw)
	optional(result.GetStderrDigest(), &result.StderrRaw)
	return err
}
