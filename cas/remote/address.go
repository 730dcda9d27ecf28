package remote

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// An endpoint is a parsed server address.
type endpoint struct {
	address, hostPort string
	tls, loopback     bool
}

func parseAddress(address string) (endpoint, error) {
	if strings.ContainsAny(address, "@?#") { // Not echoed, as these parts tend to hold credentials.
		return endpoint{}, errors.New("the remote's address takes only a host and a port: put credentials in TQ_TOKEN or TQ_REMOTE_HEADERS")
	}
	malformed := fmt.Errorf("remote %q is not of the form grpcs://HOST[:PORT] or grpc://HOST:PORT", address)
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "grpc" && u.Scheme != "grpcs" || u.Hostname() == "" {
		return endpoint{}, malformed
	}
	if u.Path != "" && u.Path != "/" {
		return endpoint{}, fmt.Errorf("remote %q has a path: give that as the instance name", address)
	}
	port := u.Port()
	if u.Scheme == "grpcs" {
		port = cmp.Or(port, "443")
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return endpoint{}, malformed
	}
	return endpoint{address: address, hostPort: net.JoinHostPort(u.Hostname(), port), tls: u.Scheme == "grpcs", loopback: isLoopback(u)}, nil
}

func isLoopback(u *url.URL) bool {
	return u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
}

func transportCredentials(server endpoint, getenv func(string) string) (credentials.TransportCredentials, error) {
	ca, cert, key := getenv("TQ_REMOTE_CA"), getenv("TQ_REMOTE_CERT"), getenv("TQ_REMOTE_KEY")
	if !server.tls {
		if ca+cert+key != "" {
			return nil, fmt.Errorf("TQ_REMOTE_CA, TQ_REMOTE_CERT and TQ_REMOTE_KEY need TLS, which %s lacks: write grpcs://, or unset them", server.address)
		}
		return insecure.NewCredentials(), nil
	}
	config := &tls.Config{}
	if ca != "" {
		pem, err := readPEM("TQ_REMOTE_CA", ca)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("TQ_REMOTE_CA: %s holds no certificate in PEM form", ca)
		}
	}
	if cert+key != "" {
		pair, err := readKeyPair(cert, key)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return credentials.NewTLS(config), nil
}

func readKeyPair(certPath, keyPath string) (tls.Certificate, error) {
	if certPath == "" || keyPath == "" {
		return tls.Certificate{}, errors.New("TQ_REMOTE_CERT and TQ_REMOTE_KEY go together: set both")
	}
	cert, certErr := readPEM("TQ_REMOTE_CERT", certPath)
	key, keyErr := readPEM("TQ_REMOTE_KEY", keyPath)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("TQ_REMOTE_CERT and TQ_REMOTE_KEY: %w", err)
	}
	return pair, nil
}

// readPEM leaves path out of its error, because people sometimes set the variable to the key itself.
func readPEM(variable, path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s must be the path of a PEM file: %w", variable, errors.Unwrap(err))
	}
	return []byte(strings.TrimPrefix(string(data), "\ufeff")), nil
}
