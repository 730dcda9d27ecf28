package auth

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
)

func hasTLS(server *url.URL) bool { return server.Scheme == "grpcs" || server.Scheme == "https" }

func isLoopback(u *url.URL) bool {
	return u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
}

// TLS returns the settings of TQ_REMOTE_CA, TQ_REMOTE_CERT and TQ_REMOTE_KEY, or nil for a server without TLS.
func TLS(server *url.URL, getenv func(string) string) (*tls.Config, error) {
	ca, cert, key := getenv("TQ_REMOTE_CA"), getenv("TQ_REMOTE_CERT"), getenv("TQ_REMOTE_KEY")
	if !hasTLS(server) {
		if ca+cert+key != "" {
			return nil, fmt.Errorf("TQ_REMOTE_CA, TQ_REMOTE_CERT and TQ_REMOTE_KEY need TLS, which %s lacks: write %ss://, or unset them", server, server.Scheme)
		}
		return nil, nil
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
	return config, nil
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
