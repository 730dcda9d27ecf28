// Package auth decides, from a call's bearer token, what it may do on tq serve.
//
// A caller may do only what a rule in the access file gives it. A CI job's scope
// comes from the signed claims of its OIDC token, never from what it asks for.
// No error or name holds a token.
package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/tq/tq/cas/server"
)

// maxVerified bounds the cache of verified OIDC tokens.
const maxVerified = 4096

type tokenHash [sha256.Size]byte

// A Policy is an access file, ready for use. It is safe for concurrent use.
type Policy struct {
	tokens    map[tokenHash]caller // by hash, so that the time of a lookup reveals nothing about a token
	issuers   map[string]*issuer
	anonymous *caller
	now       func() time.Time

	mu       sync.RWMutex
	verified map[tokenHash]caller
}

type caller struct {
	name    string
	expires time.Time // zero for never
	rights  []rights
}

// Authorize is a server.Authorizer.
func (p *Policy) Authorize(ctx context.Context, instance string) (server.Grant, error) {
	c, err := p.identify(ctx)
	if err != nil {
		return server.Grant{}, err
	}
	if !c.expires.IsZero() && !p.now().Before(c.expires) {
		return server.Grant{}, fmt.Errorf("%s expired at %s; get a new token", c.name, c.expires.UTC().Format(time.RFC3339))
	}
	grant := server.Grant{Caller: c.name}
	for _, r := range c.rights {
		grant.ReadBlobs = grant.ReadBlobs || len(r.Read) > 0
		grant.WriteBlobs = grant.WriteBlobs || len(r.Write) > 0
		grant.ReadResults = grant.ReadResults || r.match(r.Read, instance)
		grant.WriteResults = grant.WriteResults || r.match(r.Write, instance)
	}
	return grant, nil
}

func (p *Policy) identify(ctx context.Context) (caller, error) {
	headers := metadata.ValueFromIncomingContext(ctx, "authorization")
	if len(headers) == 0 {
		if p.anonymous == nil {
			return caller{}, errors.New("this server needs a token; set TQ_TOKEN, or send the header 'authorization: Bearer TOKEN'")
		}
		return *p.anonymous, nil
	}
	scheme, token, _ := strings.Cut(headers[0], " ")
	if len(headers) > 1 || !strings.EqualFold(scheme, "bearer") {
		return caller{}, errors.New("send one authorization header, of the form 'Bearer TOKEN'")
	}
	token = strings.TrimSpace(token)
	hash := tokenHash(sha256.Sum256([]byte(token)))
	if c, ok := p.tokens[hash]; ok {
		return c, nil
	}
	p.mu.RLock()
	c, ok := p.verified[hash]
	p.mu.RUnlock()
	if ok {
		return c, nil
	}
	c, err := p.verify(ctx, token)
	if err != nil {
		return caller{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.verified) >= maxVerified {
		clear(p.verified)
	}
	p.verified[hash] = c
	return c, nil
}
