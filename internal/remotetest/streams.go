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
	*Server
	bytestream.UnimplementedByteStreamServer
}

func parseResource(name string) (digest cas.Digest, packed bool, err error) {
	_, text, packed := strings.Cut("/"+name, "/compressed-blobs/zstd/")
	if !packed {
		_, text, _ = strings.Cut("/"+name, "/blobs/")
	}
	if digest, err = cas.ParseDigest(text); err != nil {
		err = status.Error(codes.InvalidArgument, err.Error())
	}
	return digest, packed, err
}

// Read has Buildbarn's habits with compression: it ignores the offset, and sends
// an empty frame before an error.
func (s *streams) Read(request *bytestream.ReadRequest, stream bytestream.ByteStream_ReadServer) error {
	digest, packed, err := parseResource(request.GetResourceName())
	if err != nil {
		return err
	}
	data, err := s.serve(digest, packed)
	if err != nil {
		if packed {
			_ = stream.Send(&bytestream.ReadResponse{Data: encoder().EncodeAll(nil, nil)})
		}
		return err
	}
	if offset := request.GetReadOffset(); offset < 0 || offset > digest.Size {
		return status.Error(codes.OutOfRange, "the offset is outside the blob")
	} else if !packed {
		data = data[offset:]
	}
	faults, size, sent := s.currentFaults(), chunkBytes, 0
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
	digest, packed, err := parseResource(request.GetResourceName())
	switch {
	case err != nil:
		return err
	case s.has(digest) && packed:
		return stream.SendAndClose(&bytestream.WriteResponse{CommittedSize: -1})
	case s.has(digest):
		return stream.SendAndClose(&bytestream.WriteResponse{CommittedSize: digest.Size})
	}
	faults := s.currentFaults()
	var data []byte
	for {
		if request.GetWriteOffset() != int64(len(data)) {
			return status.Error(codes.InvalidArgument, "the offset is not where the last request ended")
		}
		if data = append(data, request.GetData()...); request.GetFinishWrite() {
			break
		}
		if faults.CutAfter > 0 && len(data) >= faults.CutAfter {
			return status.Error(codes.Unavailable, "cut")
		}
		if request, err = stream.Recv(); err != nil {
			return err
		}
	}
	if err := s.keep(digest, data, packed); err != nil {
		return err
	}
	return stream.SendAndClose(&bytestream.WriteResponse{CommittedSize: int64(len(data))})
}
