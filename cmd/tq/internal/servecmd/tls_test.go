package servecmd

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/grpc"
	transport "google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// selfSigned writes a certificate for loopback that is its own authority.
func selfSigned(t *testing.T, dir string) (certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	write := func(name, kind string, der []byte) string {
		return writeFile(t, filepath.Join(dir, name), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return write("cert.pem", "CERTIFICATE", cert), write("key.pem", "PRIVATE KEY", private)
}

func TestTLSAndClientCertificates(t *testing.T) {
	serverDir := t.TempDir()
	cert, key := selfSigned(t, serverDir)
	clientCert, clientKey := selfSigned(t, t.TempDir())
	p := startServer(t, t.TempDir(), "--tls-cert", cert, "--tls-key", key, "--tls-client-ca", clientCert)
	connect := func() error {
		_, err := p.client(t, map[string]string{"TQ_REMOTE_CA": cert, "TQ_REMOTE_CERT": clientCert, "TQ_REMOTE_KEY": clientKey}).CanWrite(t.Context(), "trusted")
		return err
	}
	must(t, connect())

	pair, err := tls.LoadX509KeyPair(cert, key)
	must(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	for name, creds := range map[string]transport.TransportCredentials{
		"no TLS":              insecure.NewCredentials(),
		"no certificate":      transport.NewTLS(&tls.Config{RootCAs: roots}),
		"another certificate": transport.NewTLS(&tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}),
	} {
		conn, err := grpc.NewClient(strings.TrimPrefix(p.Remote, "grpcs://"), grpc.WithTransportCredentials(creds))
		must(t, err)
		if _, err := repb.NewCapabilitiesClient(conn).GetCapabilities(t.Context(), &repb.GetCapabilitiesRequest{}); err == nil {
			t.Errorf("a client with %s was served", name)
		}
		conn.Close()
	}

	selfSigned(t, serverDir)
	p.reload(t, "reloaded")
	must(t, connect())
}
