package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/google/uuid"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
)

// A fetcher gets headers that expire.
type fetcher func(context.Context) (headers metadata.MD, expires time.Time, err error)

// authHeaders holds the headers to send with each call, until they are due for renewal.
type authHeaders struct {
	headers metadata.MD
	renewal time.Time
	// unproven is set if these headers replaced refused ones and the server has not yet accepted them.
	// If they are refused too, fetching again will not help.
	unproven atomic.Bool
	refused  atomic.Bool
}

// A credentialSource supplies headers, and remembers every secret in them so that it can be masked.
type credentialSource struct {
	fixed metadata.MD
	fetch fetcher // or nil

	fetching sync.Mutex
	current  atomic.Pointer[authHeaders]

	mu      sync.Mutex
	secrets []string
}

func newCredentialSource(server endpoint, getenv func(string) string, stallTimeout time.Duration) (*credentialSource, error) {
	headers, err := parseHeaders(getenv("TQ_REMOTE_HEADERS"))
	if err != nil {
		return nil, err
	}
	if token := strings.TrimSpace(getenv("TQ_TOKEN")); token != "" {
		if len(headers["authorization"]) > 0 {
			return nil, errors.New("TQ_TOKEN and TQ_REMOTE_HEADERS both set the authorization header: keep one")
		}
		if !addHeader(headers, "authorization", "Bearer "+token) {
			return nil, errors.New("TQ_TOKEN holds a character that is not printable ASCII: copy the token again")
		}
	}
	s := &credentialSource{fixed: headers}
	s.addSecrets(headers)

	private := server.tls || server.loopback
	helper := getenv("TQ_CREDENTIAL_HELPER")
	if !private && (len(headers) > 0 || helper != "") && getenv("TQ_REMOTE_INSECURE") != "1" {
		return nil, fmt.Errorf("credentials would go in clear to %s: write grpcs://, or set TQ_REMOTE_INSECURE=1 if the network is trusted", server.address)
	}
	hasOther := len(headers) > 0 || getenv("TQ_REMOTE_CERT") != ""
	switch {
	case helper != "":
		s.fetch = helperFetcher(helper, server.address, 2*stallTimeout)
	case private && len(headers["authorization"]) == 0 && (!hasOther || getenv("TQ_OIDC_AUDIENCE") != ""):
		s.fetch = gitHubFetcher(getenv, server.address, stallTimeout)
	}

	toolInfo, err := proto.Marshal(&repb.RequestMetadata{ToolDetails: &repb.ToolDetails{ToolName: "tq"}, ToolInvocationId: uuid.NewString()})
	if err != nil {
		return nil, err
	}
	headers.Set("build.bazel.remote.execution.v2.requestmetadata-bin", string(toolInfo))
	if s.fetch == nil {
		s.current.Store(&authHeaders{headers: headers})
	}
	return s, nil
}

// parseHeaders reads NAME=VALUE entries, separated by commas or newlines.
func parseHeaders(text string) (metadata.MD, error) {
	headers := metadata.MD{}
	for i, entry := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		if name, value, ok := strings.Cut(entry, "="); !ok || !addHeader(headers, name, value) {
			return nil, fmt.Errorf("entry %d of TQ_REMOTE_HEADERS is not NAME=VALUE in printable ASCII", i+1)
		}
	}
	return headers, nil
}

// addHeader adds a header, or returns false if gRPC cannot carry it.
func addHeader(headers metadata.MD, name, value string) bool {
	name, value = strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(value)
	if name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" ||
		strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }) {
		return false
	}
	headers.Append(name, value)
	return true
}

// get returns the current headers. Concurrent callers that find them stale share one fetch.
func (s *credentialSource) get(ctx context.Context) (*authHeaders, error) {
	if s.fetch == nil {
		return s.current.Load(), nil
	}
	s.fetching.Lock()
	defer s.fetching.Unlock()
	old := s.current.Load()
	if old != nil && !old.refused.Load() && time.Now().Before(old.renewal) {
		return old, nil
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	headers, expires, err := s.fetch(ctx)
	if err != nil {
		return nil, err
	}
	s.addSecrets(headers)
	for name, values := range s.fixed {
		headers[name] = values
	}
	// Wait at least a second, so that a wrong clock does not cause a fetch for each call. Round drops
	// the monotonic reading, which stands still while a laptop sleeps.
	fresh := &authHeaders{headers: headers, renewal: time.Now().Add(max(time.Until(expires)/4*3, time.Second)).Round(0)}
	fresh.unproven.Store(old != nil && old.refused.Load())
	s.current.Store(fresh)
	return fresh, nil
}

// markRefused records that the server did not accept g, and reports whether fetching again may help.
func (s *credentialSource) markRefused(g *authHeaders) bool {
	if s.fetch == nil || g.unproven.Load() {
		return false
	}
	g.refused.Store(true)
	return true
}

func (s *credentialSource) addSecrets(headers metadata.MD) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, values := range headers {
		for _, value := range values {
			// A server may echo a token without the scheme before it.
			for _, secret := range []string{value, value[strings.IndexByte(value, ' ')+1:]} {
				if secret != "" && !slices.Contains(s.secrets, secret) {
					s.secrets = append(s.secrets, secret)
				}
			}
		}
	}
	slices.SortFunc(s.secrets, func(a, b string) int { return len(b) - len(a) })
}

// mask hides every credential in text that came from a server.
func (s *credentialSource) mask(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, secret := range s.secrets {
		text = strings.ReplaceAll(text, secret, "***")
	}
	return text
}
