package objects

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/link"
)

// configure makes a transport's traffic count as a link's progress, and keeps its connections.
func configure(t *http.Transport, l *link.Link) {
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return l.Meter(conn), nil
	}
	t.MaxIdleConnsPerHost = requestsAtOnce
	context.AfterFunc(l.Lifetime, t.CloseIdleConnections)
}

// unanswered explains a request that got no answer.
func unanswered(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fatal(err.Error())
	}
	op, ok := errors.AsType[*net.OpError](err)
	return &passing{link.Failure{Text: err.Error(), Unreachable: ok && op.Op == "dial"}}
}

// refused explains an answer that is no success. text is free of credentials, and advice is for one about them.
func refused(l *link.Link, response *http.Response, text, advice string) error {
	final := fmt.Sprintf("remote %s answered %s", l.Address, text)
	switch code := response.StatusCode; {
	case code == http.StatusNotFound:
		return fmt.Errorf("%w: %s", cas.ErrNotFound, final)
	case code == http.StatusUnauthorized, code == http.StatusForbidden, code == http.StatusMethodNotAllowed:
		return fmt.Errorf("%w: %s: %s", cas.ErrDenied, final, advice)
	case code == http.StatusInsufficientStorage:
		return &passing{link.Failure{Text: text, Full: errors.New(final)}}
	case code == http.StatusRequestTimeout, code == http.StatusTooManyRequests, code >= 500 && code != http.StatusNotImplemented:
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
		return &passing{link.Failure{Text: text, After: time.Duration(seconds) * time.Second}}
	}
	return errors.New(final)
}
