package remote

import (
	"context"
	"errors"
	"io"

	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/link"
)

// errEndedEarly means that the server has ended a write before its last chunk.
var errEndedEarly = errors.New("the server has answered")

// upload streams a blob. After a break it starts over, as few servers can resume.
func (c *Client) upload(ctx context.Context, digest cas.Digest, source cas.Source, compressed bool) error {
	release, err := c.link.Reserve(ctx, c.uploadMemory, streamCost(digest))
	if err != nil {
		return err
	}
	defer release()
	k := c.newCall(ctx)
	defer k.End()
	transfer := c.link.Begin(digest.Size)
	defer transfer.Finish()
	return k.do(func(ctx context.Context) error {
		blob, err := source()
		if err != nil {
			return err
		}
		defer blob.Close()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		chunks := &chunkWriter{
			stall: &k.Stall,
			name:  c.resourceName("uploads/"+uuid.NewString()+"/", digest, compressed),
			chunk: make([]byte, 0, smallBlobBytes),
		}
		err = k.Stall.Wait(func() (err error) {
			chunks.stream, err = c.byteStream.Write(ctx)
			return err
		})
		if err != nil {
			return err
		}
		plain := &uploadReader{blob: cas.Verify(blob, digest), stall: &k.Stall, transfer: transfer}
		if err = c.encode(chunks, plain, compressed); err == nil {
			err = chunks.send(true)
			k.Sent(digest.Size)
		}
		if err != nil && !errors.Is(err, errEndedEarly) {
			return err
		}
		return chunks.commit(digest, compressed)
	})
}

func (c *Client) encode(to io.Writer, from io.Reader, compressed bool) error {
	if !compressed {
		_, err := io.Copy(to, from)
		return err
	}
	encoder := c.codec.encoders.Get().(*zstd.Encoder)
	defer c.codec.encoders.Put(encoder)
	defer encoder.Reset(nil)
	encoder.Reset(to)
	if _, err := encoder.ReadFrom(from); err != nil {
		return err
	}
	return encoder.Close()
}

// An uploadReader reports a blob's uncompressed bytes as progress.
type uploadReader struct {
	blob     io.Reader
	stall    *link.StallTimer
	transfer *link.Transfer
	offset   int64
}

func (r *uploadReader) Read(p []byte) (int, error) {
	n, err := r.blob.Read(p)
	r.offset += int64(n)
	r.stall.Advance(n)
	r.transfer.AdvanceTo(r.offset)
	return n, err
}

// A chunkWriter cuts bytes into requests. It holds the last chunk back, so that a
// server never has all of a blob that then fails its check.
type chunkWriter struct {
	stream bytestream.ByteStream_WriteClient
	stall  *link.StallTimer
	name   string
	chunk  []byte
	sent   int64
}

func (w *chunkWriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if len(w.chunk) == cap(w.chunk) {
			if err := w.send(false); err != nil {
				return 0, err
			}
		}
		n := min(len(rest), cap(w.chunk)-len(w.chunk))
		w.chunk, rest = append(w.chunk, rest[:n]...), rest[n:]
	}
	return len(p), nil
}

func (w *chunkWriter) send(last bool) error {
	request := &bytestream.WriteRequest{ResourceName: w.name, WriteOffset: w.sent, Data: w.chunk, FinishWrite: last}
	err := w.stall.Wait(func() error { return w.stream.Send(request) })
	if errors.Is(err, io.EOF) {
		return errEndedEarly
	}
	w.sent += int64(len(w.chunk))
	w.chunk = w.chunk[:0]
	return err
}

func (w *chunkWriter) commit(digest cas.Digest, compressed bool) error {
	return w.stall.Wait(func() error {
		response, err := w.stream.CloseAndRecv()
		if err != nil {
			return err
		}
		if size := response.GetCommittedSize(); size != digest.Size && (!compressed || size != -1 && size != w.sent) {
			return status.Errorf(codes.Internal, "%d bytes of blob %s were kept", size, digest)
		}
		return nil
	})
}
