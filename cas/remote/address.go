package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tq/tq/cas/internal/auth"
	"github.com/tq/tq/cas/internal/instances"
	"github.com/tq/tq/cas/internal/link"
)

// An endpoint is a parsed server address.
type endpoint struct {
	url      *url.URL
	hostPort string
	instance string // if set, the one instance name that the server is sent
}

func parseAddress(address string) (endpoint, error) {
	if strings.ContainsAny(address, "@?#") { // Not echoed, as these parts tend to hold credentials.
		return endpoint{}, errors.New("the remote's address takes no user, query or fragment: put credentials in TQ_TOKEN or TQ_REMOTE_HEADERS")
	}
	malformed := fmt.Errorf("remote %q is not of the form grpcs://HOST[:PORT] or grpc://HOST:PORT", address)
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "grpc" && u.Scheme != "grpcs" || u.Hostname() == "" || strings.ContainsAny(u.Hostname(), "[]") {
		return endpoint{}, malformed
	}
	port := u.Port()
	if u.Scheme == "grpcs" {
		port = cmp.Or(port, "443")
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return endpoint{}, malformed
	}
	instance := strings.Trim(u.Path, "/")
	return endpoint{u, net.JoinHostPort(u.Hostname(), port), instance}, instances.Check(instance)
}

// meteredTransport wraps the connection during the handshake to count its traffic. A custom dialer
// could do the same, but would turn off gRPC's support for proxies.
type meteredTransport struct {
	credentials.TransportCredentials
	link *link.Link
}

func newTransport(server *url.URL, getenv func(string) string, l *link.Link) (meteredTransport, error) {
	config, err := auth.TLS(server, getenv)
	if config == nil {
		return meteredTransport{insecure.NewCredentials(), l}, err
	}
	return meteredTransport{credentials.NewTLS(config), l}, nil
}

func (m meteredTransport) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return m.TransportCredentials.ClientHandshake(ctx, authority, m.link.Meter(conn))
}

func (m meteredTransport) Clone() credentials.TransportCredentials {
	return meteredTransport{m.TransportCredentials.Clone(), m.link}
}
