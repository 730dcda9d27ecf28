package auth

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/cas/server"
)

const audience = "grpcs://cache.example.com"

type fields = map[string]any

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type mockIssuer struct {
	url      string
	key      *rsa.PrivateKey
	down     atomic.Bool
	requests atomic.Int64
}

func newIssuer(t *testing.T) *mockIssuer {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	m, handler := &mockIssuer{key: key}, &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "k", Algorithm: oidc.RS256}}}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if m.requests.Add(1); m.down.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(web.Close)
	m.url = web.URL
	handler.SetIssuer(m.url)
	return m
}

// token is that of a push to acme/app's master on GitHub, but for changes.
func (m *mockIssuer) token(t *testing.T, changes ...fields) string {
	all := fields{
		"iss": m.url, "aud": audience, "exp": time.Now().Add(time.Hour).Unix(),
		"repository": "acme/app", "repository_id": "7", "event_name": "push", "ref": "refs/heads/master",
	}
	for _, change := range changes {
		maps.Copy(all, change)
	}
	payload, err := json.Marshal(all)
	must(t, err)
	return oidctest.SignIDToken(m.key, "k", oidc.RS256, string(payload))
}

func (m *mockIssuer) policy(t *testing.T, provider string) *Policy {
	p, err := parse(fmt.Appendf(nil, `{
		"tokens": [
			{"name": "ci", "token": "ci-0123456789abcdef", "prefix": "acme", "read": ["*"], "write": ["trusted"]},
			{"name": "laptop", "sha256": "%x", "prefix": "acme", "read": ["trusted", "pr/*"]},
			{"name": "pr", "token": "pr-0123456789abcdef", "prefix": "acme", "read": ["pr/1"], "write": ["pr/1"]},
			{"name": "old", "token": "old-0123456789abcdef", "prefix": "acme", "read": ["*"], "write": ["*"], "expires": "2020-01-01T00:00:00Z"}
		],
		"oidc": [{"provider": %q, "issuer": %q, "audience": %q, "repository": "acme/app", "repository_id": "7", "default_branch": "master", "prefix": "acme"}]
	}`, sha256.Sum256([]byte("laptop-0123456789abcdef")), provider, m.url, audience))
	must(t, err)
	return p
}

func bearing(t *testing.T, token string) context.Context {
	return metadata.NewIncomingContext(t.Context(), metadata.Pairs("authorization", "Bearer "+token))
}

// methods calls each method of a real server, under the instance name acme/trusted.
func methods(t *testing.T, policy *Policy) map[string]func(context.Context) error {
	const instance = "acme/trusted"
	store, err := disk.Open(t.TempDir(), 0)
	must(t, err)
	empty := cas.Sum(nil)
	must(t, store.PutResult(t.Context(), instance, cas.Key(empty), &repb.ActionResult{}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	served := make(chan error)
	go func() {
		served <- server.Serve(t.Context(), listener, server.Config{Store: store, Authorize: policy.Authorize})
	}()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(conn.Close(), <-served)) })

	// On the wire, a call with one message each way looks the same whether or not it may stream.
	call := func(method string, request, response any) func(context.Context) error {
		return func(ctx context.Context) error { return conn.Invoke(ctx, method, request, response) }
	}
	upload := fmt.Sprint(instance, "/uploads/id/blobs/", empty)
	const stream = "/google.bytestream.ByteStream/"
	return map[string]func(context.Context) error{
		"capabilities": call(repb.Capabilities_GetCapabilities_FullMethodName, &repb.GetCapabilitiesRequest{InstanceName: instance}, &repb.ServerCapabilities{}),
		"find":         call(repb.ContentAddressableStorage_FindMissingBlobs_FullMethodName, &repb.FindMissingBlobsRequest{InstanceName: instance}, &repb.FindMissingBlobsResponse{}),
		"batch-read":   call(repb.ContentAddressableStorage_BatchReadBlobs_FullMethodName, &repb.BatchReadBlobsRequest{InstanceName: instance}, &repb.BatchReadBlobsResponse{}),
		"tree":         call(repb.ContentAddressableStorage_GetTree_FullMethodName, &repb.GetTreeRequest{InstanceName: instance, RootDigest: empty.Proto()}, &repb.GetTreeResponse{}),
		"stream-read":  call(stream+"Read", &bytestream.ReadRequest{ResourceName: fmt.Sprint(instance, "/blobs/", empty)}, &bytestream.ReadResponse{}),
		"batch-write":  call(repb.ContentAddressableStorage_BatchUpdateBlobs_FullMethodName, &repb.BatchUpdateBlobsRequest{InstanceName: instance}, &repb.BatchUpdateBlobsResponse{}),
		"stream-write": call(stream+"Write", &bytestream.WriteRequest{ResourceName: upload, FinishWrite: true}, &bytestream.WriteResponse{}),
		"query":        call(stream+"QueryWriteStatus", &bytestream.QueryWriteStatusRequest{ResourceName: upload}, &bytestream.QueryWriteStatusResponse{}),
		"lookup":       call(repb.ActionCache_GetActionResult_FullMethodName, &repb.GetActionResultRequest{InstanceName: instance, ActionDigest: empty.Proto()}, &repb.ActionResult{}),
		"update": call(repb.ActionCache_UpdateActionResult_FullMethodName,
			&repb.UpdateActionResultRequest{InstanceName: instance, ActionDigest: empty.Proto(), ActionResult: &repb.ActionResult{}}, &repb.ActionResult{}),
		"update-enabled": func(ctx context.Context) error {
			got, err := repb.NewCapabilitiesClient(conn).GetCapabilities(ctx, &repb.GetCapabilitiesRequest{InstanceName: instance})
			if err == nil && !got.GetCacheCapabilities().GetActionCacheUpdateCapabilities().GetUpdateEnabled() {
				return status.Error(codes.PermissionDenied, "update_enabled is false")
			}
			return err
		},
	}
}

func TestEveryMethodWithEveryCaller(t *testing.T) {
	m, stranger := newIssuer(t), newIssuer(t)
	calls := methods(t, m.policy(t, "github"))
	signed := m.token(t)
	for _, test := range []struct {
		name, token string
		code        codes.Code // of every method but those denied
		denied      string
	}{
		{"static", "ci-0123456789abcdef", codes.OK, ""},
		{"master", signed, codes.OK, ""},
		{"reader", "laptop-0123456789abcdef", codes.OK, "batch-write stream-write query update update-enabled"},
		{"static for another scope", "pr-0123456789abcdef", codes.OK, "lookup update update-enabled"},
		{"pull request", m.token(t, fields{"event_name": "pull_request", "ref": "refs/pull/1/merge"}), codes.OK, "update update-enabled"},
		{"another repository", m.token(t, fields{"repository": "other/app"}), codes.PermissionDenied, ""},
		{"a reused repository name", m.token(t, fields{"repository_id": "8"}), codes.PermissionDenied, ""},
		{"none", "", codes.Unauthenticated, ""},
		{"unknown", "ci-0123456789abcdeg", codes.Unauthenticated, ""},
		{"static and expired", "old-0123456789abcdef", codes.Unauthenticated, ""},
		{"expired", m.token(t, fields{"exp": time.Now().Add(-time.Second).Unix()}), codes.Unauthenticated, ""},
		{"no expiry", m.token(t, fields{"exp": 0}), codes.Unauthenticated, ""},
		{"not yet valid", m.token(t, fields{"nbf": time.Now().Add(30 * time.Minute).Unix()}), codes.Unauthenticated, ""},
		{"another audience", m.token(t, fields{"aud": "grpcs://other.example.com"}), codes.Unauthenticated, ""},
		{"another issuer", stranger.token(t), codes.Unauthenticated, ""},
		{"another key", stranger.token(t, fields{"iss": m.url}), codes.Unauthenticated, ""},
		{"unsigned", "eyJhbGciOiJub25lIn0." + strings.Split(signed, ".")[1] + ".", codes.Unauthenticated, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			ctx := t.Context()
			if test.token != "" {
				ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+test.token)
			}
			for method, call := range calls {
				want := test.code
				if strings.Contains(" "+test.denied+" ", " "+method+" ") {
					want = codes.PermissionDenied
				}
				if err := call(ctx); status.Code(err) != want || test.token != "" && strings.Contains(fmt.Sprint(err), test.token) {
					t.Errorf("%s: got %v, want %v", method, err, want)
				}
			}
		})
	}
	if stranger.requests.Load() > 0 {
		t.Error("an issuer that only a token named was contacted")
	}
}

func TestScopesComeFromClaims(t *testing.T) {
	m := newIssuer(t)
	policies := map[string]*Policy{"github": m.policy(t, "github"), "gitlab": m.policy(t, "gitlab")}
	gitLab := fields{"project_path": "acme/app", "project_id": "7", "ref_type": "branch", "ref_protected": "true"}
	for _, test := range []struct {
		provider, event, ref string
		more                 fields
		writes               string
	}{
		{"github", "push", "refs/heads/master", nil, "acme/trusted"},
		{"github", "schedule", "refs/heads/master", nil, "acme/trusted"},
		{"github", "pull_request", "refs/pull/1/merge", nil, "acme/pr-1"},
		{"github", "push", "refs/heads/x/master", nil, "acme/branch-x%2Fmaster"},
		{"github", "push", "refs/heads/*", nil, ""},
		{"github", "push", "refs/tags/master", nil, ""},
		{"github", "push", "master", nil, ""},
		{"github", "pull_request", "refs/heads/master", nil, ""},
		{"github", "pull_request_target", "refs/heads/master", nil, ""},
		{"github", "pull_request_target", "refs/heads/x/master", nil, ""},
		{"github", "workflow_run", "refs/heads/master", nil, ""},
		{"github", "workflow_dispatch", "refs/heads/master", nil, ""},
		{"github", "merge_group", "refs/heads/x/master", nil, ""},
		{"gitlab", "push", "master", nil, "acme/trusted"},
		{"gitlab", "schedule", "master", nil, "acme/trusted"},
		{"gitlab", "push", "x/master", nil, "acme/branch-x%2Fmaster"},
		{"gitlab", "merge_request_event", "x/master", nil, "acme/branch-x%2Fmaster"},
		{"gitlab", "merge_request_event", "master", nil, ""},
		{"gitlab", "web", "master", nil, ""},
		{"gitlab", "parent_pipeline", "master", nil, ""},
		{"gitlab", "push", "master", fields{"ref_type": "tag"}, ""},
		{"gitlab", "push", "master", fields{"ref_protected": "false"}, ""},
		{"gitlab", "push", "master", fields{"project_id": "8"}, ""},
	} {
		ctx := bearing(t, m.token(t, gitLab, fields{"event_name": test.event, "pipeline_source": test.event, "ref": test.ref}, test.more))
		for _, instance := range []string{"acme/trusted", "acme/pr-1", "acme/pr-2", "acme/branch-x%2Fmaster", "acme/branch-master", "acme/local", "acme", "trusted", "other/trusted"} {
			grant, err := policies[test.provider].Authorize(ctx, instance)
			own := instance == test.writes
			if reads := own || instance == "acme/trusted" && test.more["project_id"] == nil; err != nil || grant.WriteResults != own || grant.ReadResults != reads {
				t.Errorf("%+v under %s: %+v, %v", test, instance, grant, err)
			}
		}
	}
}

func TestAnIssuerThatIsDownAndATokenThatAges(t *testing.T) {
	m, clock := newIssuer(t), time.Now()
	p, ctx := m.policy(t, "github"), bearing(t, m.token(t))
	p.now = func() time.Time { return clock }
	authorize := func() error {
		_, err := p.Authorize(ctx, "acme/trusted")
		return err
	}
	m.down.Store(true)
	for range 3 {
		if err := authorize(); !errors.Is(err, server.ErrUndecided) || m.requests.Load() != 1 {
			t.Errorf("after %d requests: %v", m.requests.Load(), err)
		}
	}
	m.down.Store(false)
	clock = clock.Add(retryAfter)
	must(t, authorize())
	clock = clock.Add(2 * time.Hour)
	if err := authorize(); err == nil || !strings.Contains(err.Error(), "expired") {
		t.Errorf("a remembered token did not expire: %v", err)
	}
}
