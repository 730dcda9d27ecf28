// Package service starts the programs that run beside a step, and tells when they can be used.
package service

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/command"
)

// A Probe asks whether one service is ready.
type Probe struct {
	spec.Service
	Dir     string   // in which its commands run
	Environ []string // theirs, whole
	Log     func() []byte
}

// The question is only whether it answers, so any certificate will do.
var client = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}, //nolint:gosec // see above
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (p Probe) holds(ctx context.Context) bool {
	switch r := p.Ready; {
	case r.Port != 0:
		for _, host := range []string{"127.0.0.1", "::1"} {
			if conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(r.Port))); err == nil {
				return conn.Close() == nil
			}
		}
		return false
	case r.URL != "":
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, r.URL, nil) // the WORKSPACE's loader has parsed it
		response, err := client.Do(request)
		return err == nil && response.Body.Close() == nil && response.StatusCode < http.StatusBadRequest
	case r.Cmd != nil:
		return command.New(ctx, p.Dir, p.Environ, r.Cmd).Run() == nil
	default:
		return r.Line == "" || bytes.Contains(p.Log(), []byte(r.Line))
	}
}

// CheckFree is for before the service starts. Another program that answers in its place would be taken for it.
func (p Probe) CheckFree(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if (p.Ready.Port != 0 || p.Ready.URL != "") && p.holds(ctx) {
		return fmt.Errorf("the service %s was not started, as another program answers at %s; stop that, or choose another port", p.Name, p.Ready)
	}
	return nil
}

// Await returns when the service is ready. It fails after the service's timeout, or with the cause of ctx.
func (p Probe) Await(ctx context.Context) error {
	late := fmt.Errorf("the service %s was not ready after %v; tq waited for %s", p.Name, p.Timeout, p.Ready)
	ctx, cancel := context.WithTimeoutCause(ctx, p.Timeout, late)
	defer cancel()
	for pause := 2 * time.Millisecond; !p.holds(ctx); pause = min(pause*5/4, 100*time.Millisecond) {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
	return nil
}

// Environ returns the variables with a service's own added.
func Environ(base []string, s spec.Service) []string {
	all := slices.DeleteFunc(slices.Clone(base), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		_, own := s.Env[name]
		return own
	})
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		all = append(all, name+"="+s.Env[name])
	}
	return all
}
