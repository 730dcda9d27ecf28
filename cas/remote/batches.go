package remote

import (
	"context"
	"errors"
	"slices"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tq/tq/cas"
)

const (
	// maxBatchBytes is under the limits that servers have and do not advertise.
	maxBatchBytes = 1 << 20
	// minBatchBytes is the smallest that the limit gets when a server rejects batches as too large.
	minBatchBytes = 2 * smallBlobBytes
	// entryBytes is what a digest and its framing add to a message.
	entryBytes = 100
	// minCompressBytes is the size from which compression is worthwhile in a batch.
	minCompressBytes = 4 << 10
)

var errBatchTooLarge = errors.New("the batch is too large")

// A batchAttempt sends entries once, and returns those that it has not finished.
type batchAttempt func(ctx context.Context, entries []*batchEntry) (left []*batchEntry, err error)

// retrying returns a batcher's send function. It retries, and splits a batch that is too large. A
// batch serves many callers, so it runs under the client's context and not under any of theirs.
func (c *Client) retrying(attempt batchAttempt) (send func([]*batchEntry)) {
	return func(entries []*batchEntry) {
		err := c.unary(c.link.Lifetime, func(ctx context.Context) (err error) {
			entries, err = attempt(ctx, entries)
			return err
		})
		if errors.Is(err, errBatchTooLarge) {
			go send(entries[:len(entries)/2])
			send(entries[len(entries)/2:])
			return
		}
		for _, e := range entries {
			e.finish(err)
		}
	}
}

// batchError returns errBatchTooLarge, and lowers the limit, if err may mean that the server rejected
// the batch for its size. Otherwise it returns err.
func (c *Client) batchError(entries []*batchEntry, err error) error {
	if code := status.Code(err); code != codes.ResourceExhausted && code != codes.InvalidArgument {
		return err
	}
	var size int64
	for _, e := range entries {
		size += e.size
	}
	if len(entries) == 1 || size <= minBatchBytes {
		return err
	}
	c.shrinkBatches(max(size/2, minBatchBytes))
	return errBatchTooLarge
}

func (c *Client) shrinkBatches(limit int64) {
	for old := c.batchBytes.Load(); limit < old && !c.batchBytes.CompareAndSwap(old, limit); {
		old = c.batchBytes.Load()
	}
}

func (c *Client) findBatch(ctx context.Context, entries []*batchEntry) ([]*batchEntry, error) {
	request := &repb.FindMissingBlobsRequest{InstanceName: c.instance}
	missing := map[cas.Digest]bool{}
	for _, e := range entries {
		for _, digest := range e.digests {
			if _, asked := missing[digest]; !asked {
				missing[digest] = false
				request.BlobDigests = append(request.BlobDigests, digest.Proto())
			}
		}
	}
	response, err := c.blobs.FindMissingBlobs(ctx, request)
	if err != nil {
		return entries, c.batchError(entries, err)
	}
	for _, named := range response.GetMissingBlobDigests() {
		digest, err := cas.FromProto(named)
		if err != nil {
			return entries, status.Error(codes.Internal, "a missing blob has a malformed digest")
		}
		missing[digest] = true
	}
	for _, e := range entries {
		e.digests = slices.DeleteFunc(e.digests, func(digest cas.Digest) bool { return !missing[digest] })
		e.finish(nil)
	}
	return nil, nil
}

func (c *Client) getBatch(ctx context.Context, entries []*batchEntry) ([]*batchEntry, error) {
	request := &repb.BatchReadBlobsRequest{InstanceName: c.instance}
	for _, e := range distinct(entries) {
		request.Digests = append(request.Digests, e.digest.Proto())
	}
	if slices.ContainsFunc(entries, func(e *batchEntry) bool { return e.compressed }) {
		request.AcceptableCompressors = []repb.Compressor_Value{repb.Compressor_ZSTD}
	}
	response, err := c.blobs.BatchReadBlobs(ctx, request)
	if err != nil {
		return entries, c.batchError(entries, err)
	}
	return finishAnswered(c, entries, response.GetResponses(), func(e *batchEntry, answer *repb.BatchReadBlobsResponse_Response) {
		e.data, e.compressed = answer.GetData(), answer.GetCompressor() != repb.Compressor_IDENTITY
	})
}

func (c *Client) putBatch(ctx context.Context, entries []*batchEntry) ([]*batchEntry, error) {
	request := &repb.BatchUpdateBlobsRequest{InstanceName: c.instance}
	for _, e := range distinct(entries) {
		blob := &repb.BatchUpdateBlobsRequest_Request{Digest: e.digest.Proto(), Data: e.data}
		if e.compressed {
			blob.Compressor = repb.Compressor_ZSTD
		}
		request.Requests = append(request.Requests, blob)
	}
	response, err := c.blobs.BatchUpdateBlobs(ctx, request)
	if err != nil {
		return entries, c.batchError(entries, err)
	}
	return finishAnswered(c, entries, response.GetResponses(), func(*batchEntry, *repb.BatchUpdateBlobsResponse_Response) {})
}

// distinct returns one entry for each digest.
func distinct(entries []*batchEntry) []*batchEntry {
	seen := make(map[cas.Digest]bool, len(entries))
	return slices.DeleteFunc(slices.Clone(entries), func(e *batchEntry) bool {
		again := seen[e.digest]
		seen[e.digest] = true
		return again
	})
}

type batchAnswer interface {
	GetDigest() *repb.Digest
	GetStatus() *spb.Status
}

// finishAnswered finishes the entries that have a final answer. It returns the rest, with the error
// that calls for a retry.
func finishAnswered[A batchAnswer](c *Client, entries []*batchEntry, answers []A, accept func(*batchEntry, A)) (left []*batchEntry, err error) {
	byDigest := make(map[cas.Digest]A, len(entries))
	for _, answer := range answers {
		if digest, err := cas.FromProto(answer.GetDigest()); err == nil {
			byDigest[digest] = answer
		}
	}
	for _, e := range entries {
		answer, answered := byDigest[e.digest]
		outcome := status.FromProto(answer.GetStatus())
		switch {
		case !answered:
			left, err = append(left, e), status.Errorf(codes.Internal, "no answer for blob %s", e.digest)
		case isTransient(outcome.Code()):
			left, err = append(left, e), outcome.Err()
		case outcome.Code() != codes.OK:
			e.finish(c.finalError(outcome))
		default:
			accept(e, answer)
			e.finish(nil)
		}
	}
	return left, err
}
