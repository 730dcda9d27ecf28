package server

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc/codes"

	"github.com/tq/tq/cas"
)

const compressed = "compressed-blobs/zstd"

func pack(t *testing.T, data []byte) []byte {
	encoder, err := zstd.NewWriter(nil, zstd.WithZeroFrames(true), zstd.WithEncoderConcurrency(1))
	must(t, err)
	return encoder.EncodeAll(data, nil)
}

func unpack(t *testing.T, data []byte) []byte {
	decoder, err := zstd.NewReader(nil)
	must(t, err)
	defer decoder.Close()
	data, err = decoder.DecodeAll(data, nil)
	must(t, err)
	return data
}

func readName(form string, data []byte) string { return fmt.Sprint("a/b/", form, "/", cas.Sum(data)) }

func uploadName(form string, data []byte) string {
	return fmt.Sprint("a/b/uploads/id/", form, "/", cas.Sum(data), "/a/file")
}

func (f fixture) send(requests ...*bytestream.WriteRequest) (int64, error) {
	stream, err := f.Write(f.Context())
	must(f, err)
	for _, request := range requests {
		if stream.Send(request) != nil {
			break
		}
	}
	response, err := stream.CloseAndRecv()
	return response.GetCommittedSize(), err
}

func (f fixture) write(name string, data []byte) (int64, error) {
	requests, offset := []*bytestream.WriteRequest{{ResourceName: name}}, int64(0)
	for chunk := range slices.Chunk(data, 70_000) {
		requests = append(requests, &bytestream.WriteRequest{WriteOffset: offset, Data: chunk})
		offset += int64(len(chunk))
	}
	return f.send(append(requests, &bytestream.WriteRequest{WriteOffset: offset, FinishWrite: true})...)
}

func (f fixture) read(name string, offset, limit int64) (data []byte, err error) {
	stream, err := f.Read(f.Context(), &bytestream.ReadRequest{ResourceName: name, ReadOffset: offset, ReadLimit: limit})
	must(f, err)
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return data, nil
		}
		if err != nil {
			return data, err
		}
		data = append(data, response.GetData()...)
	}
}

func TestStreamsBothWays(t *testing.T) {
	f := start(t, 0, Config{})
	for seed, form := range []string{"blobs", compressed} {
		for _, size := range []int{0, 10, chunkSize, streamWindow + 1} {
			data := content(seed, size)
			wire, whole := data, int64(size)
			if form == compressed {
				wire, whole = pack(t, data), -1
			}
			query := &bytestream.QueryWriteStatusRequest{ResourceName: uploadName(form, data)}
			if got, err := f.QueryWriteStatus(t.Context(), query); size > 0 && (err != nil || got.Complete || got.CommittedSize != 0) {
				t.Errorf("%s, before the upload: %v, %v", query, got, err)
			}
			if committed, err := f.write(query.ResourceName, wire); err != nil || committed != int64(len(wire)) {
				t.Errorf("%s: committed %d of %d: %v", query, committed, len(wire), err)
			}
			if got, err := f.QueryWriteStatus(t.Context(), query); err != nil || !got.Complete || got.CommittedSize != whole {
				t.Errorf("%s, after the upload: %v, %v", query, got, err)
			}
			if committed, err := f.send(&bytestream.WriteRequest{ResourceName: query.ResourceName}); size > streamWindow && (err != nil || committed != whole) {
				t.Errorf("%s, a second upload: committed %d: %v", query, committed, err)
			}
			for _, offset := range []int{0, size / 3, size} {
				got, err := f.read(readName(form, data), int64(offset), 0)
				if form == compressed {
					got = unpack(t, got)
				}
				if err != nil || !bytes.Equal(got, data[offset:]) {
					t.Errorf("%s from %d: %d bytes, %v", readName(form, data), offset, len(got), err)
				}
			}
		}
	}
}

func TestReadRanges(t *testing.T) {
	f, data := start(t, 0, Config{}), content(1, 100)
	f.put(data)
	for limit, want := range map[int64][]byte{5: data[10:15], 1000: data[10:]} {
		if got, err := f.read(readName("blobs", data), 10, limit); err != nil || !bytes.Equal(got, want) {
			t.Errorf("limit %d: %x, %v", limit, got, err)
		}
	}
	f.want(codes.OutOfRange, "past the end", errOf(f.read(readName("blobs", data), 101, 0)))
	f.want(codes.OutOfRange, "before the start", errOf(f.read(readName("blobs", data), -1, 0)))
	f.want(codes.InvalidArgument, "a negative limit", errOf(f.read(readName("blobs", data), 0, -1)))
	f.want(codes.InvalidArgument, "a limit with zstd", errOf(f.read(readName(compressed, data), 0, 1)))
	f.want(codes.NotFound, "an absent blob", errOf(f.read(readName("blobs", data[1:]), 0, 0)))
}

func TestADamagedBlobIsNeverSentWhole(t *testing.T) {
	f := start(t, 0, Config{})
	for _, size := range []int{100, 3 * chunkSize} {
		for _, limit := range []int64{0, 10} {
			data := content(1, size)
			must(t, os.WriteFile(f.pathOf(f.put(data)), content(2, size), 0o666))
			got, err := f.read(readName("blobs", data), 0, limit)
			f.want(codes.NotFound, "a damaged blob", err)
			if len(got) == size || len(got) == 10 || f.holds(data) {
				t.Errorf("%d of %d bytes were sent; still stored: %v", len(got), size, f.holds(data))
			}
		}
	}
}

func TestBadUploadsStoreNothing(t *testing.T) {
	type requests = []*bytestream.WriteRequest
	f := start(t, 0, Config{})
	for _, size := range []int{100, 200_000} {
		data := content(1, size)
		plain, packed := uploadName("blobs", data), uploadName(compressed, data)
		whole := func(name string, wire []byte) requests {
			return requests{{ResourceName: name, Data: wire, FinishWrite: true}}
		}
		for what, upload := range map[string]requests{
			"nothing":           nil,
			"no name":           whole("", data),
			"a name to read":    whole(readName("blobs", data), data),
			"another codec":     whole(uploadName("compressed-blobs/deflate", data), data),
			"other bytes":       whole(plain, content(2, size)),
			"too few":           whole(plain, data[1:]),
			"too many":          whole(plain, slices.Concat(data, data)),
			"not zstd":          whole(packed, data),
			"cut zstd":          whole(packed, pack(t, data)[:30]),
			"unpacks to more":   whole(packed, pack(t, slices.Concat(data, make([]byte, 1<<20)))),
			"endless frames":    whole(packed, slices.Concat(bytes.Repeat(pack(t, nil), 100_000), pack(t, data))),
			"no finish":         {{ResourceName: plain, Data: data}},
			"no finish in zstd": {{ResourceName: packed, Data: pack(t, data)}},
			"a late start":      {{ResourceName: plain, WriteOffset: 1, Data: data, FinishWrite: true}},
			"a gap":             {{ResourceName: plain, Data: data[:9]}, {WriteOffset: 10, Data: data[9:], FinishWrite: true}},
			"a new name":        {{ResourceName: plain}, {ResourceName: "x" + plain, Data: data, FinishWrite: true}},
		} {
			f.want(codes.InvalidArgument, what, errOf(f.send(upload...)))
			if f.holds(data) {
				t.Fatalf("%s was stored", what)
			}
		}
	}
}

func FuzzParseResource(f *testing.F) {
	f.Add(readName("blobs", nil), false)
	f.Add(uploadName(compressed, nil), true)
	f.Add("uploads/blobs/blobs", true)
	f.Fuzz(func(t *testing.T, name string, upload bool) {
		r, err := parseResource(name, upload)
		if err != nil || checkInstance(r.instance) != nil {
			return
		}
		form := map[bool]string{false: "blobs", true: compressed}[r.zstd]
		if again, err := parseResource(fmt.Sprint(r.instance, "/", form, "/", r.digest), false); again != r {
			t.Errorf("%q gave %+v, and then %+v, %v", name, r, again, err)
		}
	})
}
