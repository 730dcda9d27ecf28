package remotetest

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tq/tq/cas"
)

const (
	chunkBytes   = 32 << 10
	dripBytes    = 16
	dripInterval = 20 * time.Millisecond
)

// streams is the ByteStream service.
type streams struct {
	bytestream.UnimplementedByteStreamServer
	server *Server
}

func parseResource(name string) (digest cas.Digest, compressed bool, err error) {
	_, text, compressed := strings.Cut("/"+name, "/compressed-blobs/zstd/")
	if !compressed {
		_, text, _ = strings.Cut("/"+name, "/blobs/")
	}
	if digest, err = cas.ParseDigest(text); err != nil {
		err = status.Error(codes.InvalidArgument, err.Error())
	}
	return digest, compressed, err
}

// Read imitates two quirks of Buildbarn's compressed reads: it ignores the offset, and sends an empty
// frame before an error.
func (s *streams) Read(request *bytestream.ReadRequest, stream bytestream.ByteStream_ReadServer) error {
	digest, compressed, err := parseResource(request.GetResourceName())
	if err != nil {
		return err
	}
	data, err := s.server.readBlob(digest, compressed)
	if err != nil {
		if compressed {
			_ = stream.Send(&bytestream.ReadResponse{Data: encoder().EncodeAll(nil, nil)})
		}
		return err
	}
	if offset := request.GetReadOffset(); offset < 0 || offset > digest.Size {
		return status.Error(codes.OutOfRange, "the offset is outside the blob")
	} else if !compressed {
		data = data[offset:]
	}
	faults, size, sent := s.server.currentFaults(), chunkBytes, 0
	if faults.Drip {
		size = dripBytes
	}
	for chunk := range slices.Chunk(data, size) {
		if faults.CutAfter > 0 && sent >= faults.CutAfter {
			return status.Error(codes.Unavailable, "cut")
		}
		if faults.Drip {
			time.Sleep(dripInterval)
		}
		if err := stream.Send(&bytestream.ReadResponse{Data: chunk}); err != nil {
			return err
		}
		sent += len(chunk)
	}
	return nil
}

// Write ends early if it has the blob, as real servers do.
func (s *streams) Write(stream bytestream.ByteStream_WriteServer) error {
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	digest, compressed, err := parseResource(request.GetResourceName())
	switch {
	case err != nil:
		return err
	case s.server.has(digest) && compressed:
		return stream.SendAndClose(&bytestream.WriteResponse{CommittedSize: -1})
	case s.server.has(digest):
		return stream.SendAndClose(&bytestream.WriteResponse{CommittedSize: digest.Size})
	}
	faults := s.server.currentFaults()
	var data []byte
	for {
		if request.GetWriteOffset() != int64(len(data)) {
			return status.Error(codes.InvalidArgument, "the offset is not where the last request ended")
		}
		data = append(data, request.GetData()...)
		if request.GetFinishWrite() {
			break
		}
		if faults.CutAfter > 0 && len(data) >= faults.CutAfter {
			return status.Error(codes.Unavailable, "cut")
		}
		if request, err = stream.Recv(); err != nil {
			return err
		}
	}
	if err := s.server.writeBlob(digest, data, compressed); err != nil {
		return err
	}
	return stream.SendAndClose(&bytestream.WriteResponse{CommittedSize: int64(len(data))})
}
