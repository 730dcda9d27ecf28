package objects

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tq/tq/cas/internal/auth"
	"github.com/tq/tq/cas/internal/link"
)

// Web returns the objects of a server that answers GET, HEAD and PUT. They cannot be listed, renewed or removed.
func Web(address *url.URL, getenv func(string) string, l *link.Link) (*Store, error) {
	if address.Hostname() == "" {
		return nil, fmt.Errorf("remote %q is not of the form https://HOST[:PORT][/PATH]", l.Address)
	}
	config, err := auth.TLS(address, getenv)
	if err != nil {
		return nil, err
	}
	w := &web{link: l, base: address, transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, ForceAttemptHTTP2: true, ExpectContinueTimeout: time.Second}}
	configure(w.transport, l)
	w.credentials, err = auth.NewSource(address, getenv, l.StallTimeout)
	return newStore(l, w), err
}

type web struct {
	link        *link.Link
	base        *url.URL
	transport   *http.Transport
	credentials *auth.Source
}

// send follows no redirect, which could take the credentials elsewhere.
func (w *web) send(ctx context.Context, method, name string, prepare func(*http.Request)) (*http.Response, error) {
	target := *w.base
	target.Path, target.RawPath = strings.TrimSuffix(target.Path, "/")+"/"+name, ""
	request, err := http.NewRequestWithContext(ctx, method, target.String(), nil)
	if err != nil {
		return nil, err
	}
	use := auth.Use{Source: w.credentials}
	headers, err := use.Headers(w.link.Lifetime)
	if err != nil {
		return nil, fatal(err.Error())
	}
	request.Header.Set("User-Agent", "tq")
	for name, values := range headers {
		request.Header[http.CanonicalHeaderKey(name)] = values
	}
	prepare(request)
	response, err := w.transport.RoundTrip(request)
	if err != nil {
		return nil, unanswered(err)
	}
	if response.StatusCode != http.StatusUnauthorized {
		use.Accepted()
	}
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // so that the connection can be used again
	response.Body.Close()
	text := fmt.Sprintf("%d %s", response.StatusCode, http.StatusText(response.StatusCode))
	if response.StatusCode == http.StatusUnauthorized && use.Refused() {
		return nil, &passing{link.Failure{Text: text}}
	}
	return nil, refused(w.link, response, text, "set TQ_TOKEN or TQ_REMOTE_HEADERS to credentials that allow it")
}

func (w *web) get(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	response, err := w.send(ctx, http.MethodGet, name, func(r *http.Request) {
		if offset > 0 {
			r.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
		}
	})
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusPartialContent { // a server may ignore the range
		if _, err := io.CopyN(io.Discard, response.Body, offset); err != nil {
			response.Body.Close()
			return nil, unanswered(err)
		}
	}
	return response.Body, nil
}

func (w *web) size(ctx context.Context, name string) (int64, error) {
	response, err := w.send(ctx, http.MethodHead, name, func(*http.Request) {})
	if err != nil {
		return 0, err
	}
	return response.ContentLength, response.Body.Close()
}

func (w *web) put(ctx context.Context, name string, size int64, body io.Reader) error {
	response, err := w.send(ctx, http.MethodPut, name, func(r *http.Request) {
		r.Body, r.ContentLength = io.NopCloser(body), size
		if size >= shownBytes { // a server that refuses it would otherwise just hang up
			r.Header.Set("Expect", "100-continue")
		}
	})
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func (*web) list(context.Context, string) ([]Object, error) { return nil, errors.ErrUnsupported }
func (*web) remove(context.Context, string) error           { return errors.ErrUnsupported }
func (*web) renew(context.Context, string) error            { return errors.ErrUnsupported }
