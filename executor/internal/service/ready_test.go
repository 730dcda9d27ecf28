package service

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tq/tq/actions/spec"
)

func TestAURLIsReadyOnceItGivesNoError(t *testing.T) {
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if asked.Add(1) < 4 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	probe := Probe{Service: spec.Service{Ready: spec.Readiness{URL: server.URL}, Timeout: time.Minute}}
	if err := probe.Await(t.Context()); err != nil || asked.Load() != 4 {
		t.Errorf("after %d requests: %v", asked.Load(), err)
	}
	if probe.CheckFree(t.Context()) == nil {
		t.Error("the address counts as free")
	}
}

func TestEachLineGetsOnePrefix(t *testing.T) {
	var out strings.Builder
	p := &Prefixer{To: &out, Prefix: "> "}
	for _, part := range []string{"a", "b\n\nc\nd"} {
		_, _ = p.Write([]byte(part))
	}
	if p.Flush(); out.String() != "> ab\n> \n> c\n> d\n" {
		t.Errorf("got %q", out.String())
	}
}
