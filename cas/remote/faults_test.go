package remote_test

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/remote"
	"github.com/tq/tq/internal/remotetest"
)

const shortPatience = 300 * time.Millisecond

func failWith(code codes.Code) func(context.Context, string) error {
	return func(context.Context, string) error { return status.Error(code, "on purpose") }
}

func TestGivesUpForGood(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name   string
		faults remotetest.Faults
		upload bool
		size   int
	}{
		{"stall", remotetest.Faults{Stall: true}, false, small},
		{"stalled batch download", remotetest.Faults{StallDownloads: true}, false, small},
		{"stalled stream download", remotetest.Faults{StallDownloads: true}, false, large},
		{"stalled batch upload", remotetest.Faults{StallUploads: true}, true, small},
		{"stalled stream upload", remotetest.Faults{StallUploads: true}, true, large},
		{"drip", remotetest.Faults{Drip: true}, false, large},
		{"reset", remotetest.Faults{Reset: true}, false, small},
		{"uploads always cut", remotetest.Faults{CutAfter: 1}, true, large},
		{"internal errors", remotetest.Faults{Before: failWith(codes.Internal)}, false, small},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			mock := remotetest.Start(t, remotetest.Config{})
			client := connect(t, remote.Options{Address: mock.Address, StallTimeout: shortPatience})
			mock.SetFaults(c.faults)
			data, move := randomBytes(c.size), put
			if !c.upload {
				mock.AddBlob(data)
				move = get
			}
			wantError(t, atOnce(5, -1, func(int) error { return move(t.Context(), client, data) }), cas.ErrUnavailable)

			mock.SetFaults(remotetest.Faults{})
			wantError(t, lookUp(t.Context(), client), cas.ErrUnavailable)
			wantError(t, move(t.Context(), client, data), cas.ErrUnavailable)
			if n := mock.Calls("GetActionResult"); n != 0 {
				t.Errorf("%d lookups reached the server after the client gave up", n)
			}
		})
	}
}

// The client has an hour of patience here, so only the refusal can end the call.
func TestStoppedServer(t *testing.T) {
	t.Parallel()
	for _, usedBefore := range []bool{false, true} {
		mock := remotetest.Start(t, remotetest.Config{})
		client := connect(t, remote.Options{Address: mock.Address, StallTimeout: time.Hour})
		if usedBefore {
			wantError(t, lookUp(t.Context(), client), cas.ErrNotFound)
		}
		mock.Stop()
		wantError(t, lookUp(t.Context(), client), cas.ErrUnavailable)
	}
}

func TestAnsweredLookupsDoNotExcuseAStalledDownload(t *testing.T) {
	t.Parallel()
	mock := remotetest.Start(t, remotetest.Config{})
	client := connect(t, remote.Options{Address: remotetest.Proxy(t, mock.Address, 10*time.Millisecond), StallTimeout: shortPatience})
	mock.SetFaults(remotetest.Faults{StallDownloads: true})
	go func() { _ = get(t.Context(), client, []byte("stalls")) }()
	err := cas.ErrNotFound
	for errors.Is(err, cas.ErrNotFound) {
		err = lookUp(t.Context(), client)
	}
	wantError(t, err, cas.ErrUnavailable)
}

func TestPassingFailuresAreRetried(t *testing.T) {
	t.Parallel()
	for _, code := range []codes.Code{codes.Unavailable, codes.Aborted, codes.Internal, codes.Unknown, codes.DeadlineExceeded, codes.Canceled, codes.ResourceExhausted} {
		mock, client := startMock(t, remotetest.Config{})
		var calls atomic.Int32
		mock.SetFaults(remotetest.Faults{Before: func(_ context.Context, method string) error {
			if method != "GetCapabilities" && calls.Add(1)%2 == 1 {
				return status.Error(code, "every other call")
			}
			return nil
		}})
		for _, data := range [][]byte{randomBytes(small), randomBytes(large)} {
			wantError(t, put(t.Context(), client, data), nil)
			wantError(t, get(t.Context(), client, data), nil)
		}
		wantError(t, lookUp(t.Context(), client), cas.ErrNotFound)
	}
}

func TestFailedEntriesOfABatchAreRetried(t *testing.T) {
	mock, client := startMock(t, remotetest.Config{})
	var entries atomic.Int32
	mock.SetFaults(remotetest.Faults{Entry: func() error {
		if n := entries.Add(1); n%25 == 0 && n <= 150 {
			return status.Error(codes.Unavailable, "this entry")
		}
		return nil
	}})
	wantError(t, atOnce(100, -1, func(int) error {
		data := randomBytes(100)
		return errors.Join(put(t.Context(), client, data), get(t.Context(), client, data))
	}), nil)
}

func TestRetryInfoBeyondPatienceEndsTheWait(t *testing.T) {
	mock, client := startMock(t, remotetest.Config{})
	later, err := status.New(codes.Unavailable, "busy").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(time.Hour)})
	wantError(t, err, nil)
	mock.SetFaults(remotetest.Faults{Before: func(context.Context, string) error { return later.Err() }})
	wantError(t, lookUp(t.Context(), client), cas.ErrUnavailable)
	if n := mock.Calls("GetActionResult"); n > 1 {
		t.Errorf("%d lookups, though the server asked for an hour's rest", n)
	}
}

func TestCutDownloadResumes(t *testing.T) {
	t.Parallel()
	mock, client := startMock(t, remotetest.Config{})
	data := randomBytes(3 << 20)
	mock.AddBlob(data)
	mock.SetFaults(remotetest.Faults{CutAfter: 200_000})
	wantError(t, get(t.Context(), client, data), nil)
	if n := mock.Calls("Read"); n < 10 {
		t.Errorf("%d reads, so the stream was not cut", n)
	}
}

func TestResetConnectionMidStream(t *testing.T) {
	mock, client := startMock(t, remotetest.Config{})
	data := randomBytes(8 << 20)
	digest, opened := cas.Sum(data), 0
	wantError(t, client.Put(t.Context(), digest, func() (io.ReadCloser, error) {
		blob, err := cas.Bytes(data)()
		if opened++; opened == 1 {
			blob = &interrupted{ReadCloser: blob, left: 1 << 20, interrupt: mock.ResetConnections}
		}
		return blob, err
	}), nil)
	blob, err := client.Get(t.Context(), digest)
	wantError(t, err, nil)
	defer blob.Close()
	got, err := cas.SumReader(&interrupted{ReadCloser: blob, left: 1, interrupt: mock.ResetConnections})
	if err != nil || got != digest || opened != 2 || mock.Calls(remotetest.Connect) != 3 {
		t.Errorf("got %v, %v, after %d uploads and %d connections", got, err, opened, mock.Calls(remotetest.Connect))
	}
}

// interrupted calls interrupt once, when it has yielded left bytes.
type interrupted struct {
	io.ReadCloser
	left      int
	interrupt func()
}

func (r *interrupted) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if r.left > 0 && n >= r.left {
		r.interrupt()
	}
	r.left -= n
	return n, err
}

func TestBadAnswersCostOnlyTheirBlob(t *testing.T) {
	for _, compressors := range [][]repb.Compressor_Value{nil, {repb.Compressor_ZSTD}} {
		mock, client := startMock(t, remotetest.Config{Capabilities: func(c *repb.ServerCapabilities) {
			c.CacheCapabilities.SupportedCompressors = compressors
		}})
		for _, c := range []struct {
			faults remotetest.Faults
			want   error
		}{
			{remotetest.Faults{DropBlobs: true}, cas.ErrNotFound},
			{remotetest.Faults{WrongBytes: true}, cas.ErrDamaged},
			{remotetest.Faults{Overlong: true}, cas.ErrDamaged},
			{remotetest.Faults{Before: failWith(codes.DataLoss)}, cas.ErrDamaged},
			{remotetest.Faults{}, nil},
		} {
			mock.SetFaults(c.faults)
			for _, size := range []int{10, small, large} {
				var yielded int64
				blob, err := client.Get(t.Context(), mock.AddBlob(randomBytes(size)))
				if err == nil {
					yielded, err = io.Copy(io.Discard, blob)
					_ = blob.Close()
				}
				if !errors.Is(err, c.want) || yielded > int64(size) {
					t.Errorf("%+v, %v: got %d bytes of %d and %v, want %v", c.faults, compressors, yielded, size, err, c.want)
				}
			}
		}
	}
}

func TestMalformedResultsAreDamaged(t *testing.T) {
	mock, client := startMock(t, remotetest.Config{})
	sound := cas.Sum([]byte("sound")).Proto()
	for _, result := range []*repb.ActionResult{
		{OutputFiles: []*repb.OutputFile{{Path: "a"}}},
		{OutputFiles: []*repb.OutputFile{{Path: "a", Digest: sound, Contents: []byte("other")}}},
		{OutputDirectories: []*repb.OutputDirectory{{Path: "a", TreeDigest: &repb.Digest{Hash: "../x"}}}},
		{StdoutDigest: sound, StdoutRaw: []byte("other")},
		{StderrDigest: &repb.Digest{Hash: sound.Hash, SizeBytes: -1}},
	} {
		mock.SetResult(remotetest.ResultKey{Instance: "trusted", Key: cas.Key(cas.Sum([]byte("action")))}, result)
		wantError(t, lookUp(t.Context(), client), cas.ErrDamaged)
	}
}

func TestRefusedUploadsLeaveReadsWorking(t *testing.T) {
	for _, faults := range []remotetest.Faults{{ReadOnly: true}, {Full: true}} {
		mock, client := startMock(t, remotetest.Config{})
		mock.SetFaults(faults)
		if can, err := client.CanWrite(t.Context(), "trusted"); err != nil || can == faults.ReadOnly {
			t.Errorf("%+v: CanWrite = %t, %v", faults, can, err)
		}
		for _, data := range [][]byte{randomBytes(small), randomBytes(large)} {
			if err := put(t.Context(), client, data); err == nil || errors.Is(err, cas.ErrDenied) != faults.ReadOnly {
				t.Errorf("%+v: Put gave %v", faults, err)
			}
			mock.AddBlob(data)
			wantError(t, get(t.Context(), client, data), nil)
		}
	}
}

func TestCancellingOneCallLeavesTheClientWorking(t *testing.T) {
	mock, client := startMock(t, remotetest.Config{})
	for _, data := range [][]byte{randomBytes(small), randomBytes(large)} {
		for _, move := range []func(context.Context, *remote.Client, []byte) error{put, get} {
			ctx, cancel := context.WithCancel(t.Context())
			mock.SetFaults(remotetest.Faults{StallDownloads: true, StallUploads: true, Before: func(_ context.Context, method string) error {
				if method != "GetCapabilities" {
					cancel()
				}
				return nil
			}})
			wantError(t, move(ctx, client, data), context.Canceled)
			mock.SetFaults(remotetest.Faults{})
			wantError(t, move(t.Context(), client, data), nil)
		}
	}
}
