package remote_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/remote"
	"github.com/tq/tq/internal/remotetest"
)

const secret = "made-up-s3cret"

func wantNoSecret(t *testing.T, err error) {
	t.Helper()
	if err == nil || strings.Contains(err.Error(), secret) {
		t.Errorf("got %v, want an error without the credential", err)
	}
}

func writeFile(t *testing.T, data string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(data), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

// New dials nothing, so none of these addresses is ever reached.
func TestNewChecksSettings(t *testing.T) {
	for _, c := range []struct {
		address, instance string
		env               env
		want              string // in the error, or "" for none
	}{
		{"grpcs://cache.invalid", "a/b", env{"TQ_TOKEN": secret}, ""},
		{"grpc://cache.invalid:1", "", nil, ""},
		{"grpc://localhost:1/", "", env{"TQ_TOKEN": secret}, ""},
		{"grpc://[::1]:1", "", env{"TQ_TOKEN": secret}, ""},
		{"grpc://cache.invalid:1", "", env{"TQ_TOKEN": secret, "TQ_REMOTE_INSECURE": "1"}, ""},
		{"grpc://cache.invalid:1", "", env{"TQ_TOKEN": secret}, "TQ_REMOTE_INSECURE"},
		{"grpc://localhost.invalid:1", "", env{"TQ_REMOTE_HEADERS": "key=" + secret}, "TQ_REMOTE_INSECURE"},
		{"grpc://cache.invalid:1", "", env{"TQ_CREDENTIAL_HELPER": "helper"}, "TQ_REMOTE_INSECURE"},
		{"cache.invalid:1", "", nil, "grpcs://HOST"},
		{"https://cache.invalid", "", nil, "grpcs://HOST"},
		{"grpc://cache.invalid", "", nil, "grpc://HOST:PORT"},
		{"grpcs://cache.invalid:70000", "", nil, "PORT"},
		{"grpcs://cache.invalid/blobs", "", nil, "instance"},
		{"grpcs://user:" + secret + "@cache.invalid", "", nil, "TQ_TOKEN"},
		{"grpcs://cache.invalid", "a/blobs", nil, `"blobs"`},
		{"grpcs://cache.invalid", "", env{"TQ_TOKEN": secret + "\nx"}, "TQ_TOKEN"},
		{"grpcs://cache.invalid", "", env{"TQ_REMOTE_HEADERS": "a=b,key: " + secret + "=="}, "entry 2"},
		{"grpcs://cache.invalid", "", env{"TQ_REMOTE_HEADERS": "Authorization=x", "TQ_TOKEN": secret}, "keep one"},
		{"grpcs://cache.invalid", "", env{"TQ_REMOTE_CA": writeFile(t, "junk")}, "TQ_REMOTE_CA"},
		{"grpcs://cache.invalid", "", env{"TQ_REMOTE_CERT": "a"}, "set both"},
		{"grpcs://cache.invalid", "", env{"TQ_REMOTE_CERT": writeFile(t, ""), "TQ_REMOTE_KEY": secret}, "TQ_REMOTE_KEY must be the path"},
		{"grpc://localhost:1", "", env{"TQ_REMOTE_CA": "a"}, "grpcs://"},
	} {
		client, err := remote.New(remote.Options{Address: c.address, Getenv: c.env.get}, c.instance)
		if err == nil {
			_ = client.Close()
		} else {
			wantNoSecret(t, err)
		}
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s with %v: got %v, want %q", c.address, c.env, err, c.want)
		}
	}
}

func TestTokenAndHeadersAreSent(t *testing.T) {
	mock := remotetest.Start(t, remotetest.Config{})
	mock.SetFaults(remotetest.Faults{Token: secret, Before: func(ctx context.Context, method string) error {
		got := slices.Concat(metadata.ValueFromIncomingContext(ctx, "x-team"), metadata.ValueFromIncomingContext(ctx, "x-key"))
		if !slices.Equal(got, []string{"web", "api", "a2V5=="}) {
			t.Errorf("%s has the headers %q", method, got)
		}
		return nil
	}})
	client := connect(t, remote.Options{Address: mock.Address, Getenv: env{
		"TQ_TOKEN": secret + "\r\n", "TQ_REMOTE_HEADERS": "X-Team=web, x-team = api\r\n\r\nx-key=a2V5==\r\n",
	}.get})
	for _, data := range [][]byte{randomBytes(small), randomBytes(large)} {
		wantError(t, put(t.Context(), client, data), nil)
		wantError(t, get(t.Context(), client, data), nil)
	}
}

func TestRefusedTokenIsNotEchoed(t *testing.T) {
	mock := remotetest.Start(t, remotetest.Config{})
	mock.SetFaults(remotetest.Faults{Token: "another"})
	client := connect(t, remote.Options{Address: mock.Address, Getenv: env{"TQ_TOKEN": secret}.get})
	ctx := t.Context()
	_, canWriteErr := client.CanWrite(ctx, "trusted")
	for _, err := range []error{
		canWriteErr, lookUp(ctx, client),
		put(ctx, client, randomBytes(small)), put(ctx, client, randomBytes(large)),
		get(ctx, client, randomBytes(small)), get(ctx, client, randomBytes(large)),
	} {
		wantError(t, err, cas.ErrDenied)
		wantNoSecret(t, err)
	}
}

func TestCredentialHelper(t *testing.T) {
	mock := remotetest.Start(t, remotetest.Config{})
	// Its Nth run gives the token that ends in N.
	helper := writeFile(t, `#!/bin/sh
{ printf '%s ' "$1"; cat; echo; } >>"$0.runs"
printf '{"headers": {"Authorization": ["Bearer `+secret+`%d"]}, "unknown": 1}' $(wc -l <"$0.runs")`)
	client := connect(t, remote.Options{Address: mock.Address, Getenv: env{"TQ_CREDENTIAL_HELPER": helper}.get})
	for _, c := range []struct {
		accepted string
		want     error
		runs     int
	}{
		{secret + "1", cas.ErrNotFound, 1},
		{secret + "2", cas.ErrNotFound, 2},
		{"none that the helper gives", cas.ErrDenied, 3},
		{"still none", cas.ErrDenied, 3},
	} {
		mock.SetFaults(remotetest.Faults{Token: c.accepted})
		for range 3 {
			err := atOnce(10, -1, func(int) error { return lookUp(t.Context(), client) })
			wantError(t, err, c.want)
			wantNoSecret(t, err)
		}
		runs, _ := os.ReadFile(helper + ".runs")
		if want := strings.Repeat(`get {"uri":"`+mock.Address+`"}`+"\n", c.runs); string(runs) != want {
			t.Fatalf("the helper was run with\n%swant\n%s", runs, want)
		}
	}
}

func TestBrokenCredentialHelper(t *testing.T) {
	mock := remotetest.Start(t, remotetest.Config{})
	for _, script := range []string{"echo " + secret + " >&2; exit 1", "echo " + secret, `echo '{"expires": "` + secret + `"}'`, "exec sleep 60", "exec yes"} {
		helper := writeFile(t, "#!/bin/sh\n"+script)
		err := lookUp(t.Context(), connect(t, remote.Options{Address: mock.Address, StallTimeout: shortPatience, Getenv: env{"TQ_CREDENTIAL_HELPER": helper}.get}))
		wantError(t, err, cas.ErrUnavailable)
		wantNoSecret(t, err)
		if !strings.Contains(err.Error(), "TQ_CREDENTIAL_HELPER") {
			t.Errorf("%s: %v does not name the helper", script, err)
		}
	}
}

// startIssuer plays GitHub's token service, whose Nth token is idToken(N, ...).
func startIssuer(t *testing.T, audience string, expires time.Time) (env, *atomic.Int32) {
	issued := &atomic.Int32{}
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+secret || r.FormValue("audience") != audience || r.FormValue("job") != "7" {
			http.Error(w, "no token for "+r.Header.Get("Authorization"), http.StatusForbidden)
			return
		}
		fmt.Fprintf(w, `{"value": %q}`, idToken(issued.Add(1), expires))
	}))
	t.Cleanup(issuer.Close)
	return env{"GITHUB_ACTIONS": "true", "ACTIONS_ID_TOKEN_REQUEST_URL": issuer.URL + "?job=7", "ACTIONS_ID_TOKEN_REQUEST_TOKEN": secret}, issued
}

func idToken(n int32, expires time.Time) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"RS256"}`)) + "." + encode(fmt.Appendf(nil, `{"exp":%d,"jti":"%d"}`, expires.Unix(), n)) + ".c2ln"
}

func TestGitHubToken(t *testing.T) {
	mock := remotetest.Start(t, remotetest.Config{})
	expires := time.Now().Add(time.Hour)
	mock.SetFaults(remotetest.Faults{Token: idToken(1, expires)})
	for _, c := range []struct {
		name, audience string
		more           env
		want           error
		issued         int32
	}{
		{"for the address", mock.Address, nil, cas.ErrNotFound, 1},
		{"for a stated audience, beside headers", "tq", env{"TQ_OIDC_AUDIENCE": "tq", "TQ_REMOTE_HEADERS": "x-team=web"}, cas.ErrNotFound, 1},
		{"not beside a token", mock.Address, env{"TQ_TOKEN": "other"}, cas.ErrDenied, 0},
		{"not beside headers", mock.Address, env{"TQ_REMOTE_HEADERS": "x-key=other"}, cas.ErrDenied, 0},
		{"not without the permission", mock.Address, env{"ACTIONS_ID_TOKEN_REQUEST_TOKEN": ""}, cas.ErrDenied, 0},
		{"refused by GitHub", "another", nil, cas.ErrUnavailable, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			settings, issued := startIssuer(t, c.audience, expires)
			for name, value := range c.more {
				settings[name] = value
			}
			client := connect(t, remote.Options{Address: mock.Address, Getenv: settings.get})
			err := atOnce(10, -1, func(int) error { return lookUp(t.Context(), client) })
			wantError(t, err, c.want)
			wantNoSecret(t, err)
			if issued.Load() != c.issued {
				t.Errorf("%d tokens were issued, want %d", issued.Load(), c.issued)
			}
		})
	}
}

// The server never refuses, so only the expiry can bring a second token.
func TestGitHubTokenIsRenewed(t *testing.T) {
	t.Parallel()
	mock := remotetest.Start(t, remotetest.Config{})
	settings, issued := startIssuer(t, mock.Address, time.Now().Add(time.Second))
	slow := remotetest.Proxy(t, mock.Address, 50*time.Millisecond)
	settings["TQ_OIDC_AUDIENCE"] = mock.Address
	client := connect(t, remote.Options{Address: slow, Getenv: settings.get})
	for lookups := 0; issued.Load() < 2; lookups++ {
		wantError(t, lookUp(t.Context(), client), cas.ErrNotFound)
		if lookups > 100 {
			t.Fatal("the token was not renewed")
		}
	}
}

// newCertificate returns one that is its own authority, and the paths of its two files.
func newCertificate(t *testing.T) (pair tls.Certificate, certPath, keyPath string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	wantError(t, err, nil)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	wantError(t, err, nil)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	wantError(t, err, nil)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	pair, err = tls.X509KeyPair(certPEM, keyPEM)
	wantError(t, err, nil)
	return pair, writeFile(t, "\ufeff"+strings.ReplaceAll(string(certPEM), "\n", "\r\n")), writeFile(t, string(keyPEM))
}

func TestTLS(t *testing.T) {
	t.Parallel()
	serverPair, ca, _ := newCertificate(t)
	clientPair, cert, key := newCertificate(t)
	clients := x509.NewCertPool()
	clients.AddCert(clientPair.Leaf)
	mock := remotetest.Start(t, remotetest.Config{TLS: credentials.NewTLS(&tls.Config{
		Certificates: []tls.Certificate{serverPair}, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert,
	})})
	for _, c := range []struct {
		env  env
		want error
	}{
		{env{"TQ_REMOTE_CA": ca, "TQ_REMOTE_CERT": cert, "TQ_REMOTE_KEY": key}, cas.ErrNotFound},
		{env{"TQ_REMOTE_CA": cert, "TQ_REMOTE_CERT": cert, "TQ_REMOTE_KEY": key}, cas.ErrUnavailable},
		{env{"TQ_REMOTE_CA": ca}, cas.ErrUnavailable},
	} {
		wantError(t, lookUp(t.Context(), connect(t, remote.Options{Address: mock.Address, Getenv: c.env.get})), c.want)
	}
}
