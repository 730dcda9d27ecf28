package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
)

type fixture struct {
	*testing.T
	repb.ActionCacheClient
	repb.CapabilitiesClient
	repb.ContentAddressableStorageClient
	bytestream.ByteStreamClient
	conn  *grpc.ClientConn
	store *disk.Store
	stop  func() error
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, limit int64, config Config) fixture {
	store, err := disk.Open(t.TempDir(), limit)
	must(t, err)
	config.Store = store
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- Serve(ctx, listener, config) }()
	stop := sync.OnceValue(func() error { cancel(); return <-served })
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(conn.Close(), stop())) })
	return fixture{
		t, repb.NewActionCacheClient(conn), repb.NewCapabilitiesClient(conn), repb.NewContentAddressableStorageClient(conn),
		bytestream.NewByteStreamClient(conn), conn, store, stop,
	}
}

// content is the same for the same seed and size, and half of it compresses.
func content(seed, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data[:(size+1)/2])
	return data
}

func (f fixture) put(data []byte) *repb.Digest {
	must(f, f.store.Put(f.Context(), cas.Sum(data), cas.Bytes(data)))
	return cas.Sum(data).Proto()
}

func (f fixture) putMessage(m proto.Message) *repb.Digest {
	data, err := proto.Marshal(m)
	must(f, err)
	return f.put(data)
}

func (f fixture) pathOf(p *repb.Digest) string {
	return filepath.Join(f.store.Dir(), "blobs", p.GetHash()[:2], fmt.Sprint(p.GetHash(), "-", p.GetSizeBytes()))
}

func (f fixture) holds(data []byte) bool {
	_, err := os.Stat(f.pathOf(cas.Sum(data).Proto()))
	return err == nil
}

func (f fixture) want(code codes.Code, what string, err error) {
	f.Helper()
	if status.Code(err) != code {
		f.Errorf("%s: got %v, want %v", what, err, code)
	}
}

func errOf[T any](_ T, err error) error { return err }

func TestBatches(t *testing.T) {
	f := start(t, 0, Config{})
	type entry = repb.BatchUpdateBlobsRequest_Request
	plain, packed, absent := content(1, 100), content(2, 50_000), cas.Sum(content(3, 100)).Proto()
	entries := []*entry{
		{Digest: cas.Sum(plain).Proto(), Data: plain},
		{Digest: cas.Sum(packed).Proto(), Data: pack(t, packed), Compressor: repb.Compressor_ZSTD},
		{Digest: cas.Sum(nil).Proto()},
		{Digest: absent, Data: plain},
		{Digest: absent, Data: plain, Compressor: repb.Compressor_ZSTD},
		{Digest: absent, Data: pack(t, make([]byte, 1<<20)), Compressor: repb.Compressor_ZSTD},
		{Digest: absent, Compressor: repb.Compressor_BROTLI},
		{Digest: &repb.Digest{Hash: "../../x", SizeBytes: 1}},
		{},
	}
	updated, err := f.BatchUpdateBlobs(t.Context(), &repb.BatchUpdateBlobsRequest{Requests: entries})
	must(t, err)
	for i := range entries {
		code := codes.OK
		if i > 2 {
			code = codes.InvalidArgument
		}
		f.want(code, fmt.Sprint("entry ", i), status.ErrorProto(updated.GetResponses()[i].GetStatus()))
	}

	asked := []*repb.Digest{entries[0].Digest, entries[1].Digest, entries[2].Digest, absent}
	for _, accepted := range [][]repb.Compressor_Value{nil, {repb.Compressor_ZSTD}} {
		read, err := f.BatchReadBlobs(t.Context(), &repb.BatchReadBlobsRequest{Digests: asked, AcceptableCompressors: accepted})
		must(t, err)
		got := read.GetResponses()
		if accepted != nil {
			got[1].Data = unpack(t, got[1].Data)
		}
		if !bytes.Equal(got[0].Data, plain) || !bytes.Equal(got[1].Data, packed) || got[2].GetStatus().GetCode() != 0 {
			t.Errorf("wrong bytes with %v", accepted)
		}
		f.want(codes.NotFound, "an absent blob", status.ErrorProto(got[3].GetStatus()))
	}
}

func TestEveryBatchThatIsTakenCanBeAnswered(t *testing.T) {
	f := start(t, 0, Config{})
	read := func(digests ...*repb.Digest) error {
		return errOf(f.BatchReadBlobs(t.Context(), &repb.BatchReadBlobsRequest{Digests: digests}))
	}
	full, absent := f.put(content(1, maxBatch)), &repb.Digest{Hash: cas.Sum([]byte("x")).Hex()}
	most := append(slices.Repeat([]*repb.Digest{absent}, (maxMessage-maxBatch)/entryOverhead), full)
	f.want(codes.OK, "the largest batch", read(most[1:]...))
	f.want(codes.InvalidArgument, "an entry more", read(most...))
	f.want(codes.InvalidArgument, "a byte more", read(full, f.put([]byte{1})))
	huge := &repb.Digest{Hash: absent.Hash, SizeBytes: 1<<63 - 1}
	f.want(codes.InvalidArgument, "sizes that overflow", read(huge, huge))
	wrong := slices.Repeat([]*repb.BatchUpdateBlobsRequest_Request{{Digest: absent}}, maxMessage/entryOverhead)
	f.want(codes.OK, "the most failures", errOf(f.BatchUpdateBlobs(t.Context(), &repb.BatchUpdateBlobsRequest{Requests: wrong})))
}

func TestFindMissing(t *testing.T) {
	f := start(t, 0, Config{})
	asked, want := []*repb.Digest{cas.Sum(nil).Proto()}, []*repb.Digest{}
	for i := range 1500 {
		data := fmt.Append(nil, i%1000)
		if asked = append(asked, cas.Sum(data).Proto()); i%1000%3 == 0 {
			f.put(data)
		} else {
			want = append(want, cas.Sum(data).Proto())
		}
	}
	got, err := f.FindMissingBlobs(t.Context(), &repb.FindMissingBlobsRequest{BlobDigests: asked})
	if err != nil || !proto.Equal(got, &repb.FindMissingBlobsResponse{MissingBlobDigests: want}) {
		t.Errorf("%d are missing, want %d: %v", len(got.GetMissingBlobDigests()), len(want), err)
	}
	for what, request := range map[string]*repb.FindMissingBlobsRequest{
		"a short hash":        {BlobDigests: []*repb.Digest{{Hash: "ab"}}},
		"another function":    {DigestFunction: repb.DigestFunction_BLAKE3},
		"a reserved instance": {InstanceName: "a/blobs"},
		"an empty segment":    {InstanceName: "trusted/"},
	} {
		f.want(codes.InvalidArgument, what, errOf(f.FindMissingBlobs(t.Context(), request)))
	}
}

func TestAResultNeedsAllItsBlobs(t *testing.T) {
	f := start(t, 0, Config{})
	for lost := -1; lost < 9; lost++ {
		var blobs []*repb.Digest
		note := func(p *repb.Digest) *repb.Digest { blobs = append(blobs, p); return p }
		file := func() *repb.Digest { return note(f.put(content(len(blobs), 100))) }
		folder := func() *repb.Directory { return &repb.Directory{Files: []*repb.FileNode{{Name: "f", Digest: file()}}} }
		below := &repb.Directory{Directories: []*repb.DirectoryNode{{Name: "d", Digest: note(f.putMessage(folder()))}}}
		result := &repb.ActionResult{
			ExitCode: 1, StdoutDigest: file(), StderrDigest: file(),
			OutputFiles: []*repb.OutputFile{{Path: "f", Digest: file()}},
			OutputDirectories: []*repb.OutputDirectory{
				{Path: "a", TreeDigest: note(f.putMessage(&repb.Tree{Root: folder(), Children: []*repb.Directory{folder()}}))},
				{Path: "b", RootDirectoryDigest: note(f.putMessage(below))},
			},
		}
		key := cas.Sum([]byte("action")).Proto()
		must(t, errOf(f.UpdateActionResult(t.Context(), &repb.UpdateActionResultRequest{InstanceName: "a/pr-1", ActionDigest: key, ActionResult: result})))
		if lost >= 0 {
			must(t, os.Remove(f.pathOf(blobs[lost])))
		}
		got, err := f.GetActionResult(t.Context(), &repb.GetActionResultRequest{InstanceName: "a/pr-1", ActionDigest: key})
		if lost >= 0 {
			f.want(codes.NotFound, fmt.Sprint("without blob ", lost), err)
		} else if !proto.Equal(got, result) {
			t.Errorf("got %v, %v", got, err)
		}
		f.want(codes.NotFound, "another instance", errOf(f.GetActionResult(t.Context(), &repb.GetActionResultRequest{InstanceName: "a/pr-2", ActionDigest: key})))
	}
}

func TestInlineBytes(t *testing.T) {
	f := start(t, 0, Config{})
	small, key := content(1, 100), cas.Sum([]byte("action")).Proto()
	update := func(result *repb.ActionResult) error {
		return errOf(f.UpdateActionResult(t.Context(), &repb.UpdateActionResultRequest{ActionDigest: key, ActionResult: result}))
	}
	f.want(codes.InvalidArgument, "no result", update(nil))
	f.want(codes.InvalidArgument, "no digest", update(&repb.ActionResult{OutputFiles: []*repb.OutputFile{{Path: "f"}}}))
	f.want(codes.InvalidArgument, "wrong bytes", update(&repb.ActionResult{StdoutDigest: key, StdoutRaw: small}))
	must(t, update(&repb.ActionResult{StdoutDigest: f.put(small[:5]), StderrDigest: f.put(small[:6]), OutputFiles: []*repb.OutputFile{
		{Path: "large", Digest: f.put(content(2, maxMessage))}, {Path: "small", Digest: cas.Sum(small).Proto(), Contents: small},
	}}))
	got, err := f.GetActionResult(t.Context(), &repb.GetActionResultRequest{ActionDigest: key, InlineStdout: true, InlineOutputFiles: []string{"large", "small"}})
	must(t, err)
	if got.OutputFiles[0].Contents != nil || !bytes.Equal(got.OutputFiles[1].Contents, small) || len(got.StdoutRaw) != 5 || got.StderrRaw != nil {
		t.Errorf("got %.500v", got)
	}
}

func TestGetTree(t *testing.T) {
	f := start(t, 0, Config{})
	// 2^20 paths, but 21 folders.
	digest := f.putMessage(&repb.Directory{Directories: []*repb.DirectoryNode{{Name: "absent", Digest: cas.Sum([]byte("x")).Proto()}}})
	for range 20 {
		digest = f.putMessage(&repb.Directory{Directories: []*repb.DirectoryNode{{Name: "a", Digest: digest}, {Name: "b", Digest: digest}}})
	}
	pages := func(request *repb.GetTreeRequest) (sizes []int, tokens []string, err error) {
		stream, err := f.GetTree(t.Context(), request)
		must(t, err)
		for {
			page, err := stream.Recv()
			if err != nil {
				return sizes, tokens, err
			}
			sizes, tokens = append(sizes, len(page.Directories)), append(tokens, page.NextPageToken)
		}
	}
	sizes, tokens, err := pages(&repb.GetTreeRequest{RootDigest: digest, PageSize: 8})
	if !errors.Is(err, io.EOF) || !slices.Equal(sizes, []int{8, 8, 5}) || tokens[2] != "" {
		t.Fatalf("%v, %q, %v", sizes, tokens, err)
	}
	if sizes, _, _ := pages(&repb.GetTreeRequest{RootDigest: digest, PageToken: tokens[0]}); !slices.Equal(sizes, []int{13}) {
		t.Errorf("resumed: %v", sizes)
	}
	_, _, err = pages(&repb.GetTreeRequest{RootDigest: cas.Sum([]byte("x")).Proto()})
	f.want(codes.NotFound, "an absent root", err)
}

func TestTheLimitHoldsAndKeepsWhatIsUsed(t *testing.T) {
	const limit = 2 << 20
	f := start(t, limit, Config{})
	favourite := f.put(content(0, 100_000))
	for seed := 1; seed <= 100; seed++ {
		data := content(seed, 100_000)
		must(t, errOf(f.write(uploadName("blobs", data), data)))
		if got, err := f.FindMissingBlobs(t.Context(), &repb.FindMissingBlobsRequest{BlobDigests: []*repb.Digest{favourite}}); err != nil || len(got.MissingBlobDigests) > 0 {
			t.Fatalf("the blob in use went after %d others: %v", seed, err)
		}
		if stats, _ := f.store.Stats(t.Context()); stats.Bytes > limit+limit/8 {
			t.Fatalf("the store has %d bytes", stats.Bytes)
		}
	}
	huge := content(0, limit)
	f.want(codes.InvalidArgument, "a blob that cannot stay", errOf(f.write(uploadName("blobs", huge), huge)))
	must(t, f.stop())
	if stats, _ := f.store.Stats(t.Context()); stats.Bytes > limit || f.holds(content(1, 100_000)) || !f.holds(content(100, 100_000)) {
		t.Errorf("the wrong blobs are left: %+v", stats)
	}
}

func TestAStopLetsAnUploadEnd(t *testing.T) {
	begun := make(chan struct{})
	f := start(t, 0, Config{Grace: time.Hour, Authorize: func(context.Context, string) (Grant, error) {
		close(begun)
		return Grant{WriteBlobs: true}, nil
	}})
	watching, stopWatching := context.WithCancel(t.Context())
	defer stopWatching()
	health, err := grpc_health_v1.NewHealthClient(f.conn).Watch(watching, &grpc_health_v1.HealthCheckRequest{})
	must(t, err)
	wantHealth := func(want grpc_health_v1.HealthCheckResponse_ServingStatus) {
		if got, err := health.Recv(); got.GetStatus() != want {
			t.Errorf("health is %v, want %v: %v", got, want, err)
		}
	}
	wantHealth(grpc_health_v1.HealthCheckResponse_SERVING)
	data := content(1, 100)
	stream, err := f.Write(t.Context())
	must(t, err)
	must(t, stream.Send(&bytestream.WriteRequest{ResourceName: uploadName("blobs", data), Data: data[:50]}))
	<-begun
	go func() { _ = f.stop() }()
	wantHealth(grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	stopWatching()
	must(t, stream.Send(&bytestream.WriteRequest{WriteOffset: 50, Data: data[50:], FinishWrite: true}))
	must(t, errOf(stream.CloseAndRecv()))
	if err := f.stop(); err != nil || !f.holds(data) {
		t.Errorf("the upload was lost: %v", err)
	}
}

func TestAStopEndsAStalledCall(t *testing.T) {
	begun := make(chan struct{})
	f := start(t, 0, Config{Grace: time.Millisecond, Authorize: func(context.Context, string) (Grant, error) {
		close(begun)
		return Grant{WriteBlobs: true}, nil
	}})
	stream, err := f.Write(t.Context())
	must(t, err)
	must(t, stream.Send(&bytestream.WriteRequest{ResourceName: uploadName("blobs", content(1, 1<<20))}))
	<-begun
	must(t, f.stop())
	if left, _ := os.ReadDir(filepath.Join(f.store.Dir(), "tmp")); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}
