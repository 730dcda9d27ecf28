package remotetest

import (
	"context"
	"slices"
	"sync"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/bazelbuild/remote-apis/build/bazel/semver"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tq/tq/cas"
)

// Only a bad option makes these fail.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder { e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest)); return e })
	decoder = sync.OnceValue(func() *zstd.Decoder { d, _ := zstd.NewReader(nil); return d })
)

// readBlob returns a blob, with the current faults applied.
func (s *Server) readBlob(digest cas.Digest, compressed bool) ([]byte, error) {
	s.mu.Lock()
	data, held := s.blobs[digest]
	faults := s.faults
	s.mu.Unlock()
	if !held || faults.DropBlobs {
		return nil, status.Errorf(codes.NotFound, "no blob %s", digest)
	}
	if faults.WrongBytes && len(data) > 0 {
		data = slices.Clone(data)
		data[len(data)/2] ^= 1
	}
	if faults.Overlong {
		data = slices.Concat(data, make([]byte, 8<<20))
	}
	if compressed {
		data = encoder().EncodeAll(data, nil)
	}
	return data, nil
}

func (s *Server) writeBlob(digest cas.Digest, data []byte, compressed bool) (err error) {
	if compressed {
		data, err = decoder().DecodeAll(data, nil)
	}
	if err != nil || cas.Sum(data) != digest {
		return status.Errorf(codes.InvalidArgument, "the bytes are not those of %s", digest)
	}
	s.AddBlob(data)
	return nil
}

func (s *Server) has(digest cas.Digest) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.blobs[digest] != nil
}

func parseDigest(named *repb.Digest) (cas.Digest, error) {
	digest, err := cas.FromProto(named)
	if err != nil {
		return digest, status.Error(codes.InvalidArgument, err.Error())
	}
	return digest, nil
}

// cache implements the services whose calls are not streams.
type cache struct {
	repb.UnimplementedContentAddressableStorageServer
	server *Server
}

func (c *cache) GetCapabilities(context.Context, *repb.GetCapabilitiesRequest) (*repb.ServerCapabilities, error) {
	answer := &repb.ServerCapabilities{
		LowApiVersion:  &semver.SemVer{Major: 2},
		HighApiVersion: &semver.SemVer{Major: 2, Minor: 3},
		CacheCapabilities: &repb.CacheCapabilities{
			DigestFunctions:                 []repb.DigestFunction_Value{repb.DigestFunction_SHA256},
			ActionCacheUpdateCapabilities:   &repb.ActionCacheUpdateCapabilities{UpdateEnabled: !c.server.currentFaults().ReadOnly},
			SupportedCompressors:            []repb.Compressor_Value{repb.Compressor_ZSTD},
			SupportedBatchUpdateCompressors: []repb.Compressor_Value{repb.Compressor_ZSTD},
		},
		ExecutionCapabilities: &repb.ExecutionCapabilities{ExecEnabled: c.server.config.Execution != nil},
	}
	if c.server.config.Capabilities != nil {
		c.server.config.Capabilities(answer)
	}
	return answer, nil
}

func (c *cache) GetActionResult(_ context.Context, request *repb.GetActionResultRequest) (*repb.ActionResult, error) {
	digest, err := parseDigest(request.GetActionDigest())
	if err != nil {
		return nil, err
	}
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	result, held := c.server.results[ResultKey{request.GetInstanceName(), cas.Key(digest)}]
	if !held {
		return nil, status.Errorf(codes.NotFound, "no result %s", digest)
	}
	return result, nil
}

func (c *cache) UpdateActionResult(_ context.Context, request *repb.UpdateActionResultRequest) (*repb.ActionResult, error) {
	digest, err := parseDigest(request.GetActionDigest())
	if err != nil {
		return nil, err
	}
	c.server.SetResult(ResultKey{request.GetInstanceName(), cas.Key(digest)}, request.GetActionResult())
	return request.GetActionResult(), nil
}

func (c *cache) FindMissingBlobs(_ context.Context, request *repb.FindMissingBlobsRequest) (*repb.FindMissingBlobsResponse, error) {
	response := &repb.FindMissingBlobsResponse{}
	for _, named := range request.GetBlobDigests() {
		digest, err := parseDigest(named)
		if err != nil {
			return nil, err
		}
		if !c.server.has(digest) {
			response.MissingBlobDigests = append(response.MissingBlobDigests, named)
		}
	}
	return response, nil
}

func (c *cache) applyEntryFault(named *repb.Digest) (cas.Digest, error) {
	if fault := c.server.currentFaults().Entry; fault != nil {
		if err := fault(); err != nil {
			return cas.Digest{}, err
		}
	}
	return parseDigest(named)
}

// BatchReadBlobs answers in reverse, as the protocol promises no order.
func (c *cache) BatchReadBlobs(_ context.Context, request *repb.BatchReadBlobsRequest) (*repb.BatchReadBlobsResponse, error) {
	response := &repb.BatchReadBlobsResponse{}
	compressed := slices.Contains(request.GetAcceptableCompressors(), repb.Compressor_ZSTD) || c.server.currentFaults().Overlong
	for _, named := range slices.Backward(request.GetDigests()) {
		answer := &repb.BatchReadBlobsResponse_Response{Digest: named}
		digest, err := c.applyEntryFault(named)
		if err == nil {
			answer.Data, err = c.server.readBlob(digest, compressed)
		}
		if compressed {
			answer.Compressor = repb.Compressor_ZSTD
		}
		answer.Status = status.Convert(err).Proto()
		response.Responses = append(response.Responses, answer)
	}
	return response, nil
}

func (c *cache) BatchUpdateBlobs(_ context.Context, request *repb.BatchUpdateBlobsRequest) (*repb.BatchUpdateBlobsResponse, error) {
	response := &repb.BatchUpdateBlobsResponse{}
	for _, blob := range slices.Backward(request.GetRequests()) {
		digest, err := c.applyEntryFault(blob.GetDigest())
		if err == nil {
			err = c.server.writeBlob(digest, blob.GetData(), blob.GetCompressor() == repb.Compressor_ZSTD)
		}
		response.Responses = append(response.Responses, &repb.BatchUpdateBlobsResponse_Response{Digest: blob.GetDigest(), Status: status.Convert(err).Proto()})
	}
	return response, nil
}
