package objects

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/link"
	"github.com/tq/tq/internal/remotetest/peers"
)

const secret = "made-up-session-token"

var content = bytes.Repeat([]byte("0123456789"), 50_000)

func serve(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	if r.Method != http.MethodPut {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}

func connect(t *testing.T, kind, server string, stall time.Duration) (s *Store) {
	for name, value := range peers.AWSEnv(strings.TrimPrefix(server, "http://"), "user") {
		t.Setenv(name, value)
	}
	t.Setenv("AWS_SESSION_TOKEN", secret)
	return connectAsSet(t, kind, server, stall)
}

func connectAsSet(t *testing.T, kind, server string, stall time.Duration) *Store {
	open, address := Web, server
	if kind == "s3" {
		open, address = S3, "s3://bucket/prefix"
	}
	u, _ := url.Parse(address)
	s, err := open(u, os.Getenv, link.New(link.Options{Address: address, StallTimeout: stall}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// A cutWriter breaks the connection once it has carried some bytes.
type cutWriter struct {
	http.ResponseWriter
	left int
}

func (w *cutWriter) Write(p []byte) (int, error) {
	if w.left <= 0 {
		panic(http.ErrAbortHandler)
	}
	w.left -= len(p)
	return w.ResponseWriter.Write(p)
}

func TestFaults(t *testing.T) {
	answer := func(code int) func(int64, http.ResponseWriter, *http.Request) {
		return func(_ int64, w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(code)
			fmt.Fprintf(w, "<Error><Code>Refused</Code><Message>for %s</Message></Error>", secret)
		}
	}
	onWrite := func(code int) func(int64, http.ResponseWriter, *http.Request) {
		return func(n int64, w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPut {
				answer(code)(n, w, r)
			} else {
				serve(w, r)
			}
		}
	}
	errOther := errors.New("any other")
	for _, c := range []struct {
		name        string
		handle      func(n int64, w http.ResponseWriter, r *http.Request) // nil for a server that is down
		stall       time.Duration
		write, read error
	}{
		{"down", nil, time.Minute, cas.ErrUnavailable, cas.ErrUnavailable},
		{"stalls", func(_ int64, _ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}, 200 * time.Millisecond, cas.ErrUnavailable, cas.ErrUnavailable},
		{"stalls in a download", func(_ int64, w http.ResponseWriter, r *http.Request) {
			if _, _ = io.Copy(io.Discard, r.Body); r.Method == http.MethodGet {
				_, _ = w.Write(content[:10_000])
				<-r.Context().Done()
			}
		}, time.Second, nil, cas.ErrUnavailable},
		{"fails now and then", func(n int64, w http.ResponseWriter, r *http.Request) {
			switch n % 3 {
			case 1:
				answer(http.StatusServiceUnavailable)(n, w, r)
			case 2:
				panic(http.ErrAbortHandler)
			default:
				serve(w, r)
			}
		}, time.Minute, nil, nil},
		{"asks for a long rest", func(n int64, w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Retry-After", "600")
			answer(http.StatusTooManyRequests)(n, w, r)
		}, time.Minute, cas.ErrUnavailable, cas.ErrUnavailable},
		{"breaks each download", func(_ int64, w http.ResponseWriter, r *http.Request) { serve(&cutWriter{w, 100_000}, r) }, time.Minute, nil, nil},
		{"sends too much", func(_ int64, w http.ResponseWriter, r *http.Request) {
			if _, _ = io.Copy(io.Discard, r.Body); r.Method == http.MethodGet {
				_, _ = w.Write(append(bytes.Clone(content), 0))
			}
		}, time.Minute, nil, cas.ErrDamaged},
		{"is full", onWrite(http.StatusInsufficientStorage), time.Minute, errOther, nil},
		{"is read-only", onWrite(http.StatusForbidden), time.Minute, cas.ErrDenied, nil},
		{"has nothing", answer(http.StatusNotFound), time.Minute, cas.ErrNotFound, cas.ErrNotFound},
	} {
		for _, kind := range []string{"http", "s3"} {
			t.Run(kind+" "+c.name, func(t *testing.T) {
				var requests atomic.Int64
				server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { c.handle(requests.Add(1), w, r) }))
				t.Cleanup(server.Close)
				if c.handle == nil {
					server.Close()
				}
				s := connect(t, kind, server.URL, c.stall)
				check := func(what string, got, want error) {
					if !errors.Is(got, want) && (!errors.Is(want, errOther) || got == nil) || strings.Contains(fmt.Sprint(got), secret) {
						t.Errorf("%s: got %v, want %v", what, got, want)
					}
				}
				check("write", s.Write(t.Context(), "name", content), c.write)
				data, err := s.Read(t.Context(), "name", int64(len(content)))
				if check("read", err, c.read); err == nil && !bytes.Equal(data, content) {
					t.Errorf("read %d other bytes", len(data))
				}
			})
		}
	}
}

func TestAGitHubJobNeedsOnlyItsRole(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/token":
			fmt.Fprintf(w, `{"value": "token for %s"}`, r.FormValue("audience"))
		case r.FormValue("WebIdentityToken") == "token for sts.amazonaws.com" && r.FormValue("RoleArn") == "arn:aws:iam::1:role/tq":
			fmt.Fprint(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>ofrole</AccessKeyId>
<SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration></Credentials>
</AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`)
		case !strings.Contains(r.Header.Get("Authorization"), "Credential=ofrole/"):
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer server.Close()
	settings := peers.AWSEnv(strings.TrimPrefix(server.URL, "http://"), "")
	maps.Copy(settings, map[string]string{
		"AWS_SECRET_ACCESS_KEY": "", "AWS_WEB_IDENTITY_TOKEN_FILE": "", "AWS_ROLE_ARN": "arn:aws:iam::1:role/tq",
		"GITHUB_ACTIONS": "true", "ACTIONS_ID_TOKEN_REQUEST_URL": server.URL + "/token", "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "made-up",
	})
	for name, value := range settings {
		t.Setenv(name, value)
	}
	if has, err := connectAsSet(t, "s3", server.URL, time.Minute).Has(t.Context(), "name", 0); !has {
		t.Errorf("the role's credentials were not used: %v", err)
	}
}
