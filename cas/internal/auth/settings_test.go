package auth

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/metadata"
)

func TestGitHubTokenNeverGoesInClear(t *testing.T) {
	settings := map[string]string{
		"GITHUB_ACTIONS": "true", "ACTIONS_ID_TOKEN_REQUEST_URL": "https://issuer.invalid", "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "made-up",
		"TQ_REMOTE_INSECURE": "1",
	}
	for address, want := range map[string]bool{"grpcs://cache.invalid": true, "grpc://127.0.0.1:1": true, "grpc://cache.invalid:1": false} {
		server, err := url.Parse(address)
		if err != nil {
			t.Fatal(err)
		}
		source, err := NewSource(server, func(name string) string { return settings[name] }, time.Second)
		if err != nil || (source.fetch != nil) != want {
			t.Errorf("%s: want a token to be asked for: %t; error: %v", address, want, err)
		}
	}
}

func FuzzHeaders(f *testing.F) {
	for _, seed := range []string{"a=b,C=d=\r\n", `{"headers": {"A": ["b"]}, "expires": "2030-01-02T03:04:05Z"}`, "null"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		fromVariable, _ := parseHeaders(text)
		fromHelper, _, _ := parseHelperAnswer([]byte(text))
		for name, values := range metadata.Join(metadata.MD(fromVariable), metadata.MD(fromHelper)) {
			if name != strings.ToLower(name) || strings.ContainsAny(name, ": ") || strings.ContainsAny(name+strings.Join(values, ""), "\r\n\x00") {
				t.Errorf("%q gave the header %q: %q", text, name, values)
			}
		}
	})
}
