package auth

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode"
)

const (
	maxFileSize = 16 << 20
	minToken    = 16
)

type file struct {
	Tokens    []tokenRule `json:"tokens"`
	OIDC      []oidcRule  `json:"oidc"`
	Anonymous *rights     `json:"anonymous"`
}

type tokenRule struct {
	Name    string `json:"name"`
	Token   string `json:"token"`
	SHA256  string `json:"sha256"`
	Expires string `json:"expires"`
	rights
}

// Load reads an access file. It contacts no issuer.
func Load(path string) (*Policy, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	data, err := io.ReadAll(io.LimitReader(opened, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is past the limit of %d MiB", path, maxFileSize>>20)
	}
	policy, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return policy, nil
}

func decode(data []byte) (f file, err error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	line := func(offset int64) int { return 1 + bytes.Count(data[:min(offset, int64(len(data)))], []byte("\n")) }
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&f)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return f, fmt.Errorf("line %d: %w", line(syntax.Offset), err)
	}
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return f, fmt.Errorf("line %d: %s cannot be a JSON %s", line(mistyped.Offset), cmp.Or(mistyped.Field, "the file"), mistyped.Value)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return f, errors.New(`the file ends too soon; it holds one JSON object with "tokens", "oidc" or "anonymous"`)
	}
	if err == nil && len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return f, fmt.Errorf("line %d: there is more after the object's end", line(decoder.InputOffset()))
	}
	return f, err
}

func parse(data []byte) (*Policy, error) {
	f, err := decode(data)
	if err != nil {
		return nil, err
	}
	p := &Policy{tokens: map[tokenHash]caller{}, issuers: map[string]*issuer{}, verified: map[tokenHash]caller{}, now: time.Now}
	for i, rule := range f.Tokens {
		if err := p.addToken(rule); err != nil {
			return nil, fmt.Errorf("tokens[%d]: %w", i, err)
		}
	}
	for i, rule := range f.OIDC {
		if err := p.addIssuer(rule); err != nil {
			return nil, fmt.Errorf("oidc[%d]: %w", i, err)
		}
	}
	if f.Anonymous != nil {
		if err := f.Anonymous.check(); err != nil {
			return nil, fmt.Errorf("anonymous: %w", err)
		}
		if len(f.Anonymous.Write) > 0 {
			return nil, errors.New("anonymous: callers with no token may only read; give the writers tokens")
		}
		p.anonymous = &caller{name: "a caller with no token", rights: []rights{*f.Anonymous}}
	}
	return p, nil
}

func (p *Policy) addToken(rule tokenRule) error {
	if rule.Name == "" {
		return errors.New(`give the token a "name", for the log`)
	}
	if err := rule.check(); err != nil {
		return err
	}
	hash, err := rule.hash()
	if err != nil {
		return err
	}
	if other, taken := p.tokens[hash]; taken {
		return fmt.Errorf("%q is the same as %s; make each token different", rule.Name, other.name)
	}
	c := caller{name: fmt.Sprintf("the token %q", rule.Name), rights: []rights{rule.rights}}
	if rule.Expires != "" {
		if c.expires, err = time.Parse(time.RFC3339, rule.Expires); err != nil || c.expires.IsZero() {
			return fmt.Errorf(`"expires" is %q; write a time such as 2030-01-31T00:00:00Z`, rule.Expires)
		}
	}
	p.tokens[hash] = c
	return nil
}

func (rule tokenRule) hash() (tokenHash, error) {
	if (rule.Token == "") == (rule.SHA256 == "") {
		return tokenHash{}, errors.New(`give either the "token" or its "sha256"`)
	}
	if rule.Token != "" {
		if len(rule.Token) < minToken || strings.ContainsFunc(rule.Token, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
			return tokenHash{}, fmt.Errorf("a token needs at least %d ASCII characters and no spaces; 'openssl rand -hex 32' makes one", minToken)
		}
		return sha256.Sum256([]byte(rule.Token)), nil
	}
	raw, err := hex.DecodeString(rule.SHA256)
	if err != nil || len(raw) != sha256.Size {
		return tokenHash{}, errors.New(`"sha256" is not 64 hex digits; 'printf %s "$TQ_TOKEN" | sha256sum' prints them`)
	}
	if tokenHash(raw) == sha256.Sum256(nil) {
		return tokenHash{}, errors.New(`"sha256" is that of the empty token; was the variable set?`)
	}
	return tokenHash(raw), nil
}
