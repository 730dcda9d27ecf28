package auth

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"time"

	retry "github.com/cenkalti/backoff/v5"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/tq/tq/cas/internal/link"
)

const (
	maxCredentialBytes = 1 << 20
	// helperLifetime is how long an answer without an expiry is used. It is Bazel's default.
	helperLifetime = 30 * time.Minute
)

// helperFetcher speaks Bazel's credential helper protocol. Its errors never quote the helper's output,
// which may hold secrets.
func helperFetcher(program, address string, timeout time.Duration) fetcher {
	return func(ctx context.Context) (Headers, time.Time, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		request, err := json.Marshal(map[string]string{"uri": address})
		if err != nil {
			return nil, time.Time{}, err
		}
		var output cappedBuffer
		cmd := exec.CommandContext(ctx, program, "get")
		cmd.Stdin, cmd.Stdout = bytes.NewReader(request), &output
		cmd.WaitDelay = 100 * time.Millisecond // A helper may leave an agent behind that holds the pipe.
		if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			return nil, time.Time{}, fmt.Errorf("TQ_CREDENTIAL_HELPER failed (%w): run it by hand with the argument get to see why", cmp.Or(ctx.Err(), err))
		}
		return parseHelperAnswer(output.data)
	}
}

func parseHelperAnswer(data []byte) (Headers, time.Time, error) {
	answer := struct {
		Headers map[string][]string `json:"headers"`
		Expires time.Time           `json:"expires"`
	}{Expires: time.Now().Add(helperLifetime)}
	if json.Unmarshal(data, &answer) != nil {
		return nil, time.Time{}, errors.New(`TQ_CREDENTIAL_HELPER must print {"headers": {"NAME": ["VALUE"]}, "expires": "RFC 3339 time"}`)
	}
	headers := Headers{}
	for name, values := range answer.Headers {
		for _, value := range values {
			if !addHeader(headers, name, value) {
				return nil, time.Time{}, errors.New("TQ_CREDENTIAL_HELPER printed a header that is not printable ASCII")
			}
		}
	}
	return headers, answer.Expires, nil
}

type cappedBuffer struct{ data []byte }

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > maxCredentialBytes {
		return 0, errors.New("it printed more than 1 MiB")
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

// GitHubToken returns a function that asks GitHub Actions for the job's OIDC token, for the audience in
// TQ_OIDC_AUDIENCE or else the given one. It is nil outside a job that has the permission id-token: write.
func GitHubToken(getenv func(string) string, audience string, timeout time.Duration) func(context.Context) (string, error) {
	location, bearer := getenv("ACTIONS_ID_TOKEN_REQUEST_URL"), getenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN")
	if getenv("GITHUB_ACTIONS") != "true" || location == "" || bearer == "" {
		return nil
	}
	return func(ctx context.Context) (string, error) {
		u, err := url.Parse(location)
		if err != nil || u.Scheme != "https" && !isLoopback(u) {
			return "", errors.New("ACTIONS_ID_TOKEN_REQUEST_URL is not an https URL")
		}
		query := u.Query()
		query.Set("audience", cmp.Or(getenv("TQ_OIDC_AUDIENCE"), audience))
		u.RawQuery = query.Encode()
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		token, err := retry.Retry(ctx, func() (string, error) { return requestIDToken(ctx, u.String(), bearer) },
			retry.WithBackOff(link.NewBackOff()), retry.WithMaxTries(3))
		if err != nil {
			return "", fmt.Errorf("GitHub Actions gave no OIDC token: %w", err)
		}
		return token, nil
	}
}

// gitHubFetcher is nil where GitHubToken is.
func gitHubFetcher(getenv func(string) string, address string, timeout time.Duration) fetcher {
	ask := GitHubToken(getenv, address, timeout)
	if ask == nil {
		return nil
	}
	return func(ctx context.Context) (Headers, time.Time, error) {
		token, err := ask(ctx)
		if err != nil {
			return nil, time.Time{}, err
		}
		// The server checks the signature. Here only the expiry matters.
		var claims jwt.Claims
		headers := Headers{}
		parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.RS256, jose.ES256})
		if err != nil || parsed.UnsafeClaimsWithoutVerification(&claims) != nil || !addHeader(headers, "authorization", "Bearer "+token) {
			return nil, time.Time{}, errors.New("the OIDC token from GitHub Actions is not a JWT")
		}
		return headers, claims.Expiry.Time(), nil
	}
}

func requestIDToken(ctx context.Context, location, bearer string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+bearer)
	request.Close = true
	// RoundTrip follows no redirect, and its errors do not quote the URL.
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var answer struct {
		Value string `json:"value"`
	}
	if response.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(response.Body, maxCredentialBytes)).Decode(&answer) != nil {
		return "", fmt.Errorf("its answer, with HTTP status %d, holds none", response.StatusCode)
	}
	return answer.Value, nil
}
