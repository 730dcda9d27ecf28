package httpcache_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/httpcache"
	"github.com/tq/tq/cas/internal/link"
	"github.com/tq/tq/cas/internal/storetest"
)

func conform(t *testing.T, address string) {
	storetest.Run(t, func(t *testing.T) cas.Store {
		u, err := url.Parse(address)
		if err != nil {
			t.Fatal(err)
		}
		cache, err := httpcache.Open(u, link.Options{Address: address, Getenv: func(string) string { return "" }, StallTimeout: time.Minute}, "trusted")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { cache.Close() })
		return cache.In(storetest.Instance)
	})
}

func TestConformance(t *testing.T) {
	var files sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			if data, err := io.ReadAll(r.Body); err == nil {
				files.Store(r.URL.Path, data)
			}
		} else if data, ok := files.Load(r.URL.Path); ok {
			_, _ = w.Write(data.([]byte))
		} else {
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	conform(t, server.URL+"/cache")
}
