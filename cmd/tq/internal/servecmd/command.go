// Package servecmd is tq serve: the shared cache's flags, listeners and signals.
//
// It refuses to listen beyond loopback without authentication, unless given --no-auth.
package servecmd

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
)

type options struct {
	listen, metricsListen string
	dir, size             string
	access                string
	noAuth                bool
	cert, key, clientCA   string
	logLevel              string
	json                  bool
	grace                 time.Duration
}

// Command returns tq serve.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "serve --dir DIR",
		Short: "Serve a shared cache to tq, Bazel and other clients of the Remote Execution API",
		Long: `Serve a shared cache to tq, Bazel and other clients of the Remote Execution API.

It prints its address once it listens, and logs to standard error. SIGTERM or SIGINT
lets the calls in flight end first. SIGHUP reads the access file and the certificate again.`,
		Example: `  tq serve --dir /tmp/cache
  tq serve --dir /var/cache/tq --size 200GiB --listen :9092 \
      --auth access.json --tls-cert cert.pem --tls-key key.pem --metrics-listen 127.0.0.1:9093`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return serve(cmd.Context(), o, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.dir, "dir", "", "keep the store in `DIR`")
	flags.StringVar(&o.size, "size", "", "keep the store under `SIZE` (default TQ_CACHE_SIZE, else 10GiB)")
	flags.StringVar(&o.listen, "listen", "127.0.0.1:9092", "listen on `ADDR`; port 0 picks a free one")
	flags.StringVar(&o.access, "auth", "", "admit only the callers that the access `FILE` names")
	flags.BoolVar(&o.noAuth, "no-auth", false, "let anyone who can connect write any result, even beyond loopback")
	flags.StringVar(&o.cert, "tls-cert", "", "serve TLS with the certificate chain in the PEM `FILE`")
	flags.StringVar(&o.key, "tls-key", "", "the PEM `FILE` with the certificate's key")
	flags.StringVar(&o.clientCA, "tls-client-ca", "", "require client certificates from an authority in the PEM `FILE`")
	flags.StringVar(&o.metricsListen, "metrics-listen", "", "serve /metrics and /healthz over HTTP on `ADDR`")
	flags.StringVar(&o.logLevel, "log-level", "info", "log from `LEVEL` up: debug (every call), info, warn or error")
	flags.BoolVar(&o.json, "json", false, "print the address, and log, as JSON")
	flags.DurationVar(&o.grace, "grace", 20*time.Second, "on a stop, give calls in flight this long")
	return cmd
}

func (o options) check() error {
	switch {
	case o.dir == "":
		return errors.New("name the store's folder with --dir")
	case o.access != "" && o.noAuth:
		return errors.New("--auth and --no-auth contradict each other; give one")
	case (o.cert == "") != (o.key == ""):
		return errors.New("--tls-cert and --tls-key go together; give both")
	case o.clientCA != "" && o.cert == "":
		return errors.New("--tls-client-ca needs TLS; give --tls-cert and --tls-key too")
	}
	return nil
}

func (o options) limit() (int64, error) {
	const least = 1 << 20
	text := cmp.Or(o.size, os.Getenv("TQ_CACHE_SIZE"), "10GiB")
	size, err := humanize.ParseBytes(text)
	if err != nil || size < least || size > math.MaxInt64 {
		return 0, fmt.Errorf("the size %q is not one of 1MiB or more; give --size as in 200GiB", text)
	}
	return int64(size), nil
}

// address resolves --listen once, so that what is checked is what gets bound.
func (o options) address() (*net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", o.listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w; write HOST:PORT", err)
	}
	if !address.IP.IsLoopback() && o.access == "" && o.clientCA == "" && !o.noAuth {
		return nil, fmt.Errorf("on %q anyone who can connect could write trusted results; give --auth or --tls-client-ca, or --no-auth if that is meant", o.listen)
	}
	return address, nil
}
