package server

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"

	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tq/tq/cas"
)

const chunkSize = 256 << 10

func (s *service) Read(request *bytestream.ReadRequest, stream bytestream.ByteStream_ReadServer) error {
	ctx := stream.Context()
	name, err := parseResource(request.GetResourceName(), false)
	if err != nil {
		return err
	}
	if _, err := s.authorize(ctx, name.instance, readBlobs); err != nil {
		return err
	}
	offset, length := request.GetReadOffset(), request.GetReadLimit()
	switch {
	case offset < 0 || offset > name.digest.Size:
		return status.Errorf(codes.OutOfRange, "the offset %d is outside the blob's %d bytes", offset, name.digest.Size)
	case length < 0:
		return invalid("read_limit is negative")
	case length > 0 && name.zstd:
		return invalid("a compressed read cannot have a read_limit")
	case length == 0 || length > name.digest.Size-offset:
		length = name.digest.Size - offset
	}
	blob, err := s.store.Get(ctx, name.digest)
	if err != nil {
		return err
	}
	defer blob.Close()

	copyTo := func(w io.Writer) error { return copyRange(ctx, w, blob, offset, length) }
	if name.zstd {
		buffered := bufio.NewWriterSize(streamWriter{stream}, int(min(length+entryOverhead, chunkSize)))
		if err = s.codecs.compress(buffered, copyTo); err == nil {
			err = buffered.Flush()
		}
	} else {
		err = copyTo(streamWriter{stream})
	}
	if err == nil {
		s.metrics.bytesRead.Add(float64(length))
	}
	return err
}

// copyRange sends the last chunk only after the whole blob has been verified, so that even a client
// that stops reading at the last byte never gets all of a damaged blob.
func copyRange(ctx context.Context, w io.Writer, blob io.Reader, offset, length int64) error {
	if err := skip(ctx, blob, offset); err != nil {
		return err
	}
	chunk := make([]byte, min(length, chunkSize))
	for length > 0 {
		chunk = chunk[:min(length, chunkSize)]
		if _, err := io.ReadFull(blob, chunk); err != nil {
			return err
		}
		length -= int64(len(chunk))
		if length == 0 {
			break
		}
		if _, err := w.Write(chunk); err != nil {
			return err
		}
	}
	if err := skip(ctx, blob, math.MaxInt64); !errors.Is(err, io.EOF) {
		return err
	}
	_, err := w.Write(chunk)
	return err
}

func skip(ctx context.Context, r io.Reader, count int64) error {
	for ; count > 0; count -= chunkSize {
		if err := ctx.Err(); err != nil {
			return err
		}
		if _, err := io.CopyN(io.Discard, r, min(count, chunkSize)); err != nil {
			return err
		}
	}
	return nil
}

type streamWriter struct {
	stream bytestream.ByteStream_ReadServer
}

// Write need not copy p, since Send has encoded it by the time it returns.
func (s streamWriter) Write(p []byte) (int, error) {
	return len(p), s.stream.Send(&bytestream.ReadResponse{Data: p})
}

func (s *service) Write(stream bytestream.ByteStream_WriteServer) error {
	ctx := stream.Context()
	first, err := stream.Recv()
	if errors.Is(err, io.EOF) {
		return invalid("the upload has no request")
	}
	if err != nil {
		return err
	}
	name, err := parseResource(first.GetResourceName(), true)
	if err != nil {
		return err
	}
	if _, err := s.authorize(ctx, name.instance, writeBlobs); err != nil {
		return err
	}
	if name.digest.Size > streamWindow && s.has(ctx, name.digest) {
		return stream.SendAndClose(&bytestream.WriteResponse{CommittedSize: name.storedSize()})
	}

	up := &upload{stream: stream, name: first.GetResourceName(), size: name.digest.Size}
	if err := up.accept(first); err != nil {
		return err
	}
	opened := false
	err = s.put(ctx, name.digest, func() (io.ReadCloser, error) {
		if opened {
			return nil, status.Error(codes.Aborted, "the server's store was deleted during the upload; send it again")
		}
		opened = true
		if name.zstd {
			return s.codecs.decompress(up)
		}
		return io.NopCloser(up), nil
	})
	if err != nil {
		return err
	}
	return stream.SendAndClose(&bytestream.WriteResponse{CommittedSize: up.received})
}

func (s *service) has(ctx context.Context, digest cas.Digest) bool {
	missing, err := s.store.Missing(ctx, []cas.Digest{digest})
	return err == nil && len(missing) == 0
}

// An upload reads a stream's bytes, and ends in io.EOF only after finish_write.
type upload struct {
	stream         bytestream.ByteStream_WriteServer
	name           string
	size, received int64
	data           []byte
	finished       bool
}

func (u *upload) accept(request *bytestream.WriteRequest) error {
	if name := request.GetResourceName(); name != "" && name != u.name {
		return invalid("the resource name changed during the upload")
	}
	if request.GetWriteOffset() != u.received {
		return invalid("write_offset is %d where %d was due; a broken upload starts again at 0", request.GetWriteOffset(), u.received)
	}
	u.data, u.finished = request.GetData(), request.GetFinishWrite()
	u.received += int64(len(u.data))
	// Without a limit, a client could send empty zstd frames for ever.
	if (u.received-chunkSize)/2 > u.size {
		return invalid("the upload is far longer than its blob's %d bytes", u.size)
	}
	return nil
}

func (u *upload) Read(p []byte) (int, error) {
	for len(u.data) == 0 {
		if u.finished {
			return 0, io.EOF
		}
		request, err := u.stream.Recv()
		if errors.Is(err, io.EOF) {
			return 0, invalid("the upload ended without finish_write")
		}
		if err == nil {
			err = u.accept(request)
		}
		if err != nil {
			return 0, err
		}
	}
	n := copy(p, u.data)
	u.data = u.data[n:]
	return n, nil
}

// QueryWriteStatus reports a blob as complete or as not begun, since uploads cannot be resumed. Bazel
// starts over on a size of 0, but would give up on NOT_FOUND.
func (s *service) QueryWriteStatus(ctx context.Context, request *bytestream.QueryWriteStatusRequest) (*bytestream.QueryWriteStatusResponse, error) {
	name, err := parseResource(request.GetResourceName(), true)
	if err != nil {
		return nil, err
	}
	if _, err := s.authorize(ctx, name.instance, writeBlobs); err != nil {
		return nil, err
	}
	if !s.has(ctx, name.digest) {
		return &bytestream.QueryWriteStatusResponse{}, nil
	}
	return &bytestream.QueryWriteStatusResponse{CommittedSize: name.storedSize(), Complete: true}, nil
}
