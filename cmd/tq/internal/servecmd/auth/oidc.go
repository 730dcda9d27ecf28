package auth

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/tq/tq/cas/server"
)

const (
	issuerTimeout = 4 * time.Second // within the time that tq waits for a server
	retryAfter    = 5 * time.Second
	// rediscoverAfter bounds how long a key is still trusted after its issuer has withdrawn it.
	rediscoverAfter = time.Hour
)

// An oidcRule admits the CI jobs of one repository.
type oidcRule struct {
	Provider      string   `json:"provider"`
	Issuer        string   `json:"issuer"`
	Audience      string   `json:"audience"`
	Repository    string   `json:"repository"`
	RepositoryID  string   `json:"repository_id"`
	DefaultBranch string   `json:"default_branch"`
	Prefix        string   `json:"prefix"`
	Read          []string `json:"read"`
}

func (p *Policy) addIssuer(rule oidcRule) error {
	address, err := url.Parse(rule.Issuer)
	switch {
	case rule.Provider != "github" && rule.Provider != "gitlab":
		return fmt.Errorf(`"provider" is %q; write "github" or "gitlab"`, rule.Provider)
	case err != nil || address.Host == "" || address.Scheme != "https" && (address.Scheme != "http" || !net.ParseIP(address.Hostname()).IsLoopback()):
		return fmt.Errorf(`"issuer" is %q; write the https URL that the tokens have in "iss"`, rule.Issuer)
	case rule.Audience == "":
		return errors.New(`"audience" is missing; write this server's address as its clients give it`)
	case rule.Repository == "" && rule.RepositoryID == "":
		return errors.New(`give "repository" or "repository_id": any project can get a token for any audience`)
	case rule.DefaultBranch == "":
		return errors.New(`"default_branch" is missing; name the branch whose results are trusted`)
	}
	if err := (rights{Prefix: rule.Prefix, Read: rule.Read}).check(); err != nil {
		return err
	}
	if p.issuers[rule.Issuer] == nil {
		p.issuers[rule.Issuer] = &issuer{url: rule.Issuer}
	}
	p.issuers[rule.Issuer].rules = append(p.issuers[rule.Issuer].rules, rule)
	return nil
}

type issuer struct {
	url   string
	rules []oidcRule

	mu       sync.Mutex
	verifier *oidc.IDTokenVerifier
	failure  error
	due      time.Time // of the next discovery
}

// discover returns the issuer's verifier. It runs when a token arrives, and not at start-up, so that
// the server can start while an issuer is down.
func (i *issuer) discover(ctx context.Context, now func() time.Time) (*oidc.IDTokenVerifier, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if !now().Before(i.due) {
		ctx := oidc.ClientContext(context.WithoutCancel(ctx), &http.Client{Timeout: issuerTimeout})
		var provider *oidc.Provider
		provider, i.failure = oidc.NewProvider(ctx, i.url)
		if i.failure == nil {
			// Each rule has an audience of its own, which verify checks.
			i.verifier = provider.Verifier(&oidc.Config{SkipClientIDCheck: true, Now: now})
			i.due = now().Add(rediscoverAfter)
		} else if i.verifier != nil {
			i.due = now().Add(12 * retryAfter)
		} else {
			i.due = now().Add(retryAfter)
		}
	}
	if i.verifier == nil {
		return nil, fmt.Errorf("%w: the issuer %s: %.200s", server.ErrUndecided, i.url, i.failure.Error())
	}
	return i.verifier, nil
}

func (p *Policy) verify(ctx context.Context, token string) (caller, error) {
	// The unverified issuer is safe to use here, as it only selects one of those in the access file.
	var unchecked struct {
		Issuer string `json:"iss"`
	}
	parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.RS256})
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&unchecked) != nil {
		return caller{}, errors.New("this server does not know the token")
	}
	from := p.issuers[unchecked.Issuer]
	if from == nil {
		return caller{}, fmt.Errorf("this server does not accept tokens of the issuer %.200q", unchecked.Issuer)
	}
	verifier, err := from.discover(ctx, p.now)
	if err != nil {
		return caller{}, err
	}
	id, err := verifier.Verify(ctx, token)
	if err != nil {
		return caller{}, fmt.Errorf("the token is not valid: %.300s", err.Error())
	}
	var signed claims
	if err := id.Claims(&signed); err != nil {
		return caller{}, fmt.Errorf("the token is not valid: %w", err)
	}

	c := caller{expires: id.Expiry}
	for _, rule := range from.rules {
		if !slices.Contains(id.Audience, rule.Audience) {
			continue
		}
		j := signed.job(rule)
		if rule.admits(j) {
			c.name = j.String()
			c.rights = append(c.rights, rule.rightsOf(j))
		} else if len(c.rights) == 0 {
			c.name = fmt.Sprintf("a job of %q (id %q), which no rule names,", j.repository, j.repositoryID)
		}
	}
	if c.name == "" {
		return caller{}, fmt.Errorf("the token is for the audience %.200q, which is not this server's; set TQ_OIDC_AUDIENCE, or the job's aud", id.Audience)
	}
	return c, nil
}
