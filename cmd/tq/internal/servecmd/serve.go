package servecmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/cas/server"
)

// addresses is what tq serve prints once it listens.
type addresses struct {
	Remote  string `json:"remote"`
	Metrics string `json:"metrics,omitempty"`
}

func serve(ctx context.Context, o options, stdout, stderr io.Writer) error {
	if err := o.check(); err != nil {
		return err
	}
	address, err := o.address()
	if err != nil {
		return err
	}
	log, err := o.logger(stderr)
	if err != nil {
		return err
	}
	creds := &credentials{options: o}
	if err := creds.load(); err != nil {
		return err
	}
	config := server.Config{Logger: log, Grace: o.grace}
	creds.applyTo(&config)
	if config.Store, err = o.openStore(); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)
	go handleSignals(ctx, stop, signals, creds, log)

	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return fmt.Errorf("%w; choose another --listen", err)
	}
	defer listener.Close()
	at := addresses{Remote: "grpc://" + listener.Addr().String()}
	if config.TLS != nil {
		at.Remote = "grpcs://" + listener.Addr().String()
	} else if o.access != "" && !address.IP.IsLoopback() {
		log.Warn("tokens will arrive in clear; give --tls-cert and --tls-key, unless a proxy in front does TLS")
	}
	if o.metricsListen != "" {
		webListener, err := net.Listen("tcp", o.metricsListen)
		if err != nil {
			return fmt.Errorf("%w; choose another --metrics-listen", err)
		}
		registry := prometheus.NewRegistry()
		config.Metrics, at.Metrics = registry, "http://"+webListener.Addr().String()+"/metrics"
		defer serveMetrics(ctx, webListener, registry, log).Close()
	}

	log.Info("listening", "remote", at.Remote, "metrics", at.Metrics, "dir", config.Store.Dir(), "limit_bytes", config.Store.Limit())
	if o.json {
		err = json.NewEncoder(stdout).Encode(at)
	} else {
		_, err = fmt.Fprintln(stdout, "listening on", at.Remote)
	}
	if err != nil {
		return err
	}
	if err := server.Serve(ctx, listener, config); err != nil {
		return err
	}
	log.Info("stopped")
	return nil
}

func (o options) logger(w io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(o.logLevel)) != nil {
		return nil, fmt.Errorf("--log-level is %q; write debug, info, warn or error", o.logLevel)
	}
	if o.json {
		return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level})), nil
	}
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level})), nil
}

func (o options) openStore() (*disk.Store, error) {
	limit, err := o.limit()
	if err != nil {
		return nil, err
	}
	store, err := disk.Open(o.dir, limit)
	if err == nil {
		err = os.MkdirAll(o.dir, 0o700)
	}
	if err == nil {
		err = store.CheckOwnership()
	}
	if err != nil {
		return nil, fmt.Errorf("--dir: %w", err)
	}
	return store, nil
}

func handleSignals(ctx context.Context, stop func(), signals chan os.Signal, creds *credentials, log *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case received := <-signals:
			if received != syscall.SIGHUP {
				signal.Reset(os.Interrupt, syscall.SIGTERM) // a second one ends the process at once
				log.Info("stopping", "signal", received.String())
				stop()
			} else if err := creds.load(); err != nil {
				log.Error("reload failed, so the earlier files still apply", "error", err)
			} else {
				log.Info("reloaded")
			}
		}
	}
}

func serveMetrics(ctx context.Context, listener net.Listener, registry *prometheus.Registry, log *slog.Logger) io.Closer {
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if ctx.Err() != nil {
			http.Error(w, "stopping", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	web := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	go func() {
		if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the metrics listener failed", "error", err)
		}
	}()
	return web
}
