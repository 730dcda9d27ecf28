// Package auth says what a client shows a remote: headers, tokens that expire, and certificates. It
// sends no credential in clear, and masks each in what a server says.
package auth

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Headers are keyed by their names in lower case.
type Headers map[string][]string

// A fetcher gets headers that expire.
type fetcher func(context.Context) (headers Headers, expires time.Time, err error)

// A grant holds the headers to send with each call, until they are due for renewal.
type grant struct {
	headers Headers
	renewal time.Time
	// unproven is set if these headers replaced refused ones and the server has not yet accepted them.
	// If they are refused too, fetching again will not help.
	unproven atomic.Bool
	refused  atomic.Bool
}

// A Source supplies headers, and remembers every secret in them so that it can be masked.
type Source struct {
	fixed Headers
	fetch fetcher // or nil

	fetching sync.Mutex
	current  atomic.Pointer[grant]

	mu      sync.Mutex
	secrets []string
}

// NewSource reads the credentials for a server from the environment.
func NewSource(server *url.URL, getenv func(string) string, stallTimeout time.Duration) (*Source, error) {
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
	s := &Source{fixed: headers}
	s.addSecrets(headers)

	private := hasTLS(server) || isLoopback(server)
	helper := getenv("TQ_CREDENTIAL_HELPER")
	if !private && (len(headers) > 0 || helper != "") && getenv("TQ_REMOTE_INSECURE") != "1" {
		return nil, fmt.Errorf("credentials would go in clear to %s: write %ss://, or set TQ_REMOTE_INSECURE=1 if the network is trusted", server, server.Scheme)
	}
	hasOther := len(headers) > 0 || getenv("TQ_REMOTE_CERT") != ""
	switch {
	case helper != "":
		s.fetch = helperFetcher(helper, server.String(), 2*stallTimeout)
	case private && len(headers["authorization"]) == 0 && (!hasOther || getenv("TQ_OIDC_AUDIENCE") != ""):
		s.fetch = gitHubFetcher(getenv, server.String(), stallTimeout)
	}
	if s.fetch == nil {
		s.current.Store(&grant{headers: headers})
	}
	return s, nil
}

// parseHeaders reads NAME=VALUE entries, separated by commas or newlines.
func parseHeaders(text string) (Headers, error) {
	headers := Headers{}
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

// addHeader adds a header, or returns false if a request cannot carry it.
func addHeader(headers Headers, name, value string) bool {
	name, value = strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(value)
	if name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" ||
		strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }) {
		return false
	}
	headers[name] = append(headers[name], value)
	return true
}

// get returns the current headers. Concurrent callers that find them stale share one fetch.
func (s *Source) get(ctx context.Context) (*grant, error) {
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
	fresh := &grant{headers: headers, renewal: time.Now().Add(max(time.Until(expires)/4*3, time.Second)).Round(0)}
	fresh.unproven.Store(old != nil && old.refused.Load())
	s.current.Store(fresh)
	return fresh, nil
}

// A Use is one call's use of the credentials, over all its attempts.
type Use struct {
	Source *Source

	sent    *grant
	renewed bool
}

// Headers returns those for the next attempt. The caller must not change them.
func (u *Use) Headers(ctx context.Context) (_ Headers, err error) {
	if u.sent, err = u.Source.get(ctx); err != nil {
		return nil, err
	}
	return u.sent.headers, nil
}

// Accepted records that the server did not refuse the attempt's headers.
func (u *Use) Accepted() { u.sent.unproven.Store(false) }

// Refused records that it did, and reports whether an attempt with new ones may help.
func (u *Use) Refused() bool {
	if u.renewed || u.Source.fetch == nil || u.sent.unproven.Load() {
		return false
	}
	u.renewed = true
	u.sent.refused.Store(true)
	return true
}

// Progressed lets a long call renew its credentials again.
func (u *Use) Progressed() { u.renewed = false }

func (s *Source) addSecrets(headers Headers) {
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

// Mask hides every credential in text that came from a server.
func (s *Source) Mask(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, secret := range s.secrets {
		text = strings.ReplaceAll(text, secret, "***")
	}
	return text
}
