package servecmd

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/tq/tq/cas/server"
	"github.com/tq/tq/cmd/tq/internal/servecmd/auth"
)

// credentials holds the access file and the certificate, which SIGHUP reloads.
type credentials struct {
	options options
	policy  atomic.Pointer[auth.Policy]
	tls     atomic.Pointer[tls.Config]
}

// load reads all the files, and changes nothing unless every one is valid.
func (c *credentials) load() (err error) {
	var policy *auth.Policy
	if c.options.access != "" {
		if policy, err = auth.Load(c.options.access); err != nil {
			return fmt.Errorf("--auth: %w", err)
		}
	}
	config, err := c.options.loadTLS()
	if err != nil {
		return err
	}
	c.policy.Store(policy)
	c.tls.Store(config)
	return nil
}

func (o options) loadTLS() (*tls.Config, error) {
	if o.cert == "" {
		return nil, nil
	}
	pair, err := tls.LoadX509KeyPair(o.cert, o.key)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	if o.clientCA == "" {
		return config, nil
	}
	authorities, err := os.ReadFile(o.clientCA)
	if err != nil {
		return nil, fmt.Errorf("--tls-client-ca: %w", err)
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !config.ClientCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("--tls-client-ca: %s holds no PEM certificate", o.clientCA)
	}
	return config, nil
}

func (c *credentials) applyTo(config *server.Config) {
	if c.options.access != "" {
		config.Authorize = func(ctx context.Context, instance string) (server.Grant, error) {
			return c.policy.Load().Authorize(ctx, instance)
		}
	}
	if c.options.cert != "" {
		config.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return c.tls.Load(), nil }}
	}
}
