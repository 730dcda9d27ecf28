package server

import (
	"bytes"
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"sync"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/bazelbuild/remote-apis/build/bazel/semver"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tq/tq/cas"
)

const (
	// maxBatch bounds the blobs' bytes in a batch. The rest of a message is left for its entries'
	// digests and statuses, which take at most entryOverhead each.
	maxBatch      = 2 << 20
	entryOverhead = 128
)

// maxBlob is the largest blob that eviction would leave in the store, or 0 for any.
func (s *service) maxBlob() int64 { return s.store.Limit() - s.store.Limit()/10 }

func (s *service) GetCapabilities(ctx context.Context, request *repb.GetCapabilitiesRequest) (*repb.ServerCapabilities, error) {
	grant, err := s.authorize(ctx, request.GetInstanceName(), useCache)
	if err != nil {
		return nil, err
	}
	zstd := []repb.Compressor_Value{repb.Compressor_ZSTD}
	return &repb.ServerCapabilities{
		LowApiVersion:  &semver.SemVer{Major: 2},
		HighApiVersion: &semver.SemVer{Major: 2, Minor: 3},
		CacheCapabilities: &repb.CacheCapabilities{
			DigestFunctions:                 []repb.DigestFunction_Value{repb.DigestFunction_SHA256},
			ActionCacheUpdateCapabilities:   &repb.ActionCacheUpdateCapabilities{UpdateEnabled: grant.WriteResults},
			MaxBatchTotalSizeBytes:          maxBatch,
			MaxCasBlobSizeBytes:             s.maxBlob(),
			SymlinkAbsolutePathStrategy:     repb.SymlinkAbsolutePathStrategy_ALLOWED,
			SupportedCompressors:            zstd,
			SupportedBatchUpdateCompressors: zstd,
		},
	}, nil
}

// inParallel splits count items into ranges of at least minSize, and calls do on them concurrently.
func inParallel(count, minSize int, do func(from, to int)) {
	parts := max(1, min(runtime.GOMAXPROCS(0), count/minSize))
	var others sync.WaitGroup
	for part := 1; part < parts; part++ {
		others.Go(func() { do(count*part/parts, count*(part+1)/parts) })
	}
	do(0, count/parts)
	others.Wait()
}

func (s *service) FindMissingBlobs(ctx context.Context, request *repb.FindMissingBlobsRequest) (*repb.FindMissingBlobsResponse, error) {
	if _, err := s.authorize(ctx, request.GetInstanceName(), useCache); err != nil {
		return nil, err
	}
	if err := checkFunction(request.GetDigestFunction()); err != nil {
		return nil, err
	}
	asked := request.GetBlobDigests()
	digests := make([]cas.Digest, len(asked))
	for i, p := range asked {
		var err error
		if digests[i], err = parseDigest(p); err != nil {
			return nil, err
		}
	}
	var mu sync.Mutex
	var failure error
	inParallel(len(digests), 256, func(from, to int) {
		missing, err := s.store.Missing(ctx, digests[from:to])
		if err != nil {
			mu.Lock()
			defer mu.Unlock()
			failure = err
		}
		for i := from; i < to; i++ {
			if len(missing) > 0 && missing[0] == digests[i] {
				missing = missing[1:]
			} else {
				asked[i] = nil
			}
		}
	})
	if failure != nil {
		return nil, failure
	}
	return &repb.FindMissingBlobsResponse{MissingBlobDigests: slices.DeleteFunc(asked, func(p *repb.Digest) bool { return p == nil })}, nil
}

// checkBatch refuses a batch whose answer might not fit in a message.
func checkBatch(function repb.DigestFunction_Value, count int, size func(int) int64) error {
	var total int64
	for i := range count {
		total += min(max(size(i), 0), maxMessage)
	}
	if total > maxBatch || total+int64(count)*entryOverhead > maxMessage {
		return invalid("a batch of %d blobs is too large: the limits are %d bytes of blobs, and %d with %d more for each; split it, or use ByteStream",
			count, maxBatch, maxMessage, entryOverhead)
	}
	return checkFunction(function)
}

// entryStatus is statusOf, with the message shortened to fit entryOverhead.
func (s *service) entryStatus(err error) *status.Status {
	answer := s.statusOf(err)
	switch answer.Code() {
	case codes.OK:
		return status.New(codes.OK, "")
	case codes.NotFound:
		return status.New(codes.NotFound, "not found")
	}
	text := []rune(answer.Message())
	for len(string(text)) > 40 {
		text = text[:min(len(text)-1, 40)]
	}
	return status.New(answer.Code(), string(text))
}

func (s *service) BatchUpdateBlobs(ctx context.Context, request *repb.BatchUpdateBlobsRequest) (*repb.BatchUpdateBlobsResponse, error) {
	if _, err := s.authorize(ctx, request.GetInstanceName(), writeBlobs); err != nil {
		return nil, err
	}
	entries := request.GetRequests()
	if err := checkBatch(request.GetDigestFunction(), len(entries), func(i int) int64 { return int64(len(entries[i].GetData())) }); err != nil {
		return nil, err
	}
	answers := make([]*repb.BatchUpdateBlobsResponse_Response, len(entries))
	inParallel(len(entries), 16, func(from, to int) {
		for i := from; i < to; i++ {
			err := s.updateBlob(ctx, entries[i])
			answers[i] = &repb.BatchUpdateBlobsResponse_Response{Digest: entries[i].GetDigest(), Status: s.entryStatus(err).Proto()}
		}
	})
	return &repb.BatchUpdateBlobsResponse{Responses: answers}, nil
}

func (s *service) updateBlob(ctx context.Context, entry *repb.BatchUpdateBlobsRequest_Request) error {
	digest, err := parseDigest(entry.GetDigest())
	if err != nil {
		return err
	}
	switch entry.GetCompressor() {
	case repb.Compressor_IDENTITY:
		return s.put(ctx, digest, cas.Bytes(entry.GetData()))
	case repb.Compressor_ZSTD:
		return s.put(ctx, digest, func() (io.ReadCloser, error) { return s.codecs.decompress(bytes.NewReader(entry.GetData())) })
	}
	return invalid("%s is not supported; use ZSTD", entry.GetCompressor())
}

func (s *service) put(ctx context.Context, digest cas.Digest, source cas.Source) error {
	if limit := s.maxBlob(); limit > 0 && digest.Size > limit {
		return invalid("the blob is too large for this server: it has %d bytes, and the limit is %d", digest.Size, limit)
	}
	err := s.store.Put(ctx, digest, source)
	if errors.Is(err, cas.ErrDamaged) {
		return invalid("the bytes sent do not match their digest %s", digest)
	}
	if err == nil {
		s.metrics.bytesWritten.Add(float64(digest.Size))
		s.trimmer.recordWrite(ctx, digest.Size)
	}
	return err
}

// get reads a blob into memory. The caller has checked its size.
func (s *service) get(ctx context.Context, digest cas.Digest) ([]byte, error) {
	return cas.ReadAll(ctx, s.store, digest)
}

func (s *service) BatchReadBlobs(ctx context.Context, request *repb.BatchReadBlobsRequest) (*repb.BatchReadBlobsResponse, error) {
	if _, err := s.authorize(ctx, request.GetInstanceName(), readBlobs); err != nil {
		return nil, err
	}
	asked := request.GetDigests()
	if err := checkBatch(request.GetDigestFunction(), len(asked), func(i int) int64 { return asked[i].GetSizeBytes() }); err != nil {
		return nil, err
	}
	compress := slices.Contains(request.GetAcceptableCompressors(), repb.Compressor_ZSTD)
	answers := make([]*repb.BatchReadBlobsResponse_Response, len(asked))
	inParallel(len(asked), 64, func(from, to int) {
		for i := from; i < to; i++ {
			answers[i] = s.readBlob(ctx, asked[i], compress)
		}
	})
	return &repb.BatchReadBlobsResponse{Responses: answers}, nil
}

func (s *service) readBlob(ctx context.Context, p *repb.Digest, compress bool) *repb.BatchReadBlobsResponse_Response {
	answer := &repb.BatchReadBlobsResponse_Response{Digest: p}
	digest, err := parseDigest(p)
	if err == nil {
		answer.Data, err = s.get(ctx, digest)
	}
	answer.Status = s.entryStatus(err).Proto()
	s.metrics.bytesRead.Add(float64(len(answer.Data)))
	const worthCompressing = 1 << 10
	if compress && len(answer.Data) > worthCompressing {
		if compressed := s.codecs.batchEncoder.EncodeAll(answer.Data, nil); len(compressed) < len(answer.Data) {
			answer.Data, answer.Compressor = compressed, repb.Compressor_ZSTD
		}
	}
	return answer
}
