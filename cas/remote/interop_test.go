//go:build interop

package remote_test

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"testing"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/proto"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/remote"
	"github.com/tq/tq/internal/remotetest"
)

// justInstance has one segment: Justbuild streams blobs under no other name.
const justInstance = "pr-1"

// An action is a script and the blobs that it needs.
type action struct {
	key   cas.Key
	blobs map[cas.Digest][]byte
}

func newAction(t *testing.T, script string, input []byte) action {
	a := action{blobs: map[cas.Digest][]byte{cas.Sum(input): input}}
	add := func(message proto.Message) cas.Digest {
		data, err := proto.Marshal(message)
		wantError(t, err, nil)
		a.blobs[cas.Sum(data)] = data
		return cas.Sum(data)
	}
	a.key = cas.Key(add(&repb.Action{
		CommandDigest: add(&repb.Command{
			Arguments:            []string{"/bin/sh", "-c", script},
			EnvironmentVariables: []*repb.Command_EnvironmentVariable{{Name: "PATH", Value: "/usr/bin:/bin"}},
			OutputPaths:          []string{"out"},
			OutputFiles:          []string{"out"}, //nolint:staticcheck // Justbuild reads only this.
		}).Proto(),
		InputRootDigest: add(&repb.Directory{Files: []*repb.FileNode{{Name: "in", Digest: cas.Sum(input).Proto()}}}).Proto(),
		Salt:            []byte(rand.Text()),
	}))
	return a
}

func (a action) run(ctx context.Context, client *remote.Client, skipCache bool) (*repb.ExecuteResponse, error) {
	for _, data := range a.blobs {
		if err := put(ctx, client, data); err != nil {
			return nil, err
		}
	}
	return client.Execute(ctx, justInstance, a.key, skipCache, func(context.Context, []cas.Digest) error {
		return errors.New("nothing should be missing")
	})
}

func read(t *testing.T, client *remote.Client, named *repb.Digest) string {
	t.Helper()
	digest, err := cas.FromProto(named)
	wantError(t, err, nil)
	data, err := cas.ReadAll(t.Context(), client, digest)
	wantError(t, err, nil)
	return string(data)
}

func TestInteropJustbuild(t *testing.T) {
	address, stop := remotetest.StartJustbuild(t)
	client := connect(t, remote.Options{Address: address + "/" + justInstance, StallTimeout: 2 * time.Second})

	t.Run("outputs and logs come back", func(t *testing.T) {
		for _, input := range [][]byte{randomBytes(small), randomBytes(6 << 20)} {
			response, err := newAction(t, "cat in in >out; echo said; echo warned >&2", input).run(t.Context(), client, true)
			wantError(t, err, nil)
			result := response.GetResult()
			if result.GetExitCode() != 0 || len(result.GetOutputFiles()) != 1 {
				t.Fatalf("got %v", response)
			}
			if read(t, client, result.GetOutputFiles()[0].GetDigest()) != string(input)+string(input) {
				t.Error("the output is not the input twice")
			}
			if got := read(t, client, result.GetStdoutDigest()) + read(t, client, result.GetStderrDigest()); got != "said\nwarned\n" {
				t.Errorf("the logs are %q", got)
			}
		}
	})
	t.Run("a failure is an exit code", func(t *testing.T) {
		response, err := newAction(t, "exit 3", nil).run(t.Context(), client, true)
		if err != nil || response.GetResult().GetExitCode() != 3 {
			t.Errorf("got %v, %v", response, err)
		}
	})
	t.Run("a cached result is never passed off as fresh", func(t *testing.T) {
		a := newAction(t, "touch out", nil)
		for _, wantCached := range []bool{false, true} {
			if response, err := a.run(t.Context(), client, false); err != nil || response.GetCachedResult() != wantCached {
				t.Errorf("got %v, %v, want cached_result %t", response, err, wantCached)
			}
		}
		// Justbuild 1.5 ignores skip_cache_lookup.
		if response, err := a.run(t.Context(), client, true); response.GetCachedResult() || err != nil && !strings.Contains(err.Error(), "from its cache") {
			t.Errorf("got %v, %v", response, err)
		}
	})
	t.Run("a missing input is an error and no hang", func(t *testing.T) {
		a := newAction(t, "cat in >out", []byte("gone"))
		delete(a.blobs, cas.Sum([]byte("gone")))
		if response, err := a.run(t.Context(), client, true); err == nil {
			t.Errorf("got %v", response)
		}
	})
	t.Run("silence is no stall", func(t *testing.T) {
		_, err := newAction(t, "sleep 5; touch out", nil).run(t.Context(), client, true)
		wantError(t, err, nil)
	})
	t.Run("an engine that is gone is unavailable", func(t *testing.T) {
		stop()
		_, err := client.Execute(t.Context(), justInstance, newAction(t, "true", nil).key, true, nil)
		wantError(t, err, cas.ErrUnavailable)
	})
}
