package session

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/bucket"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/cas/httpcache"
	"github.com/tq/tq/cas/remote"
	"github.com/tq/tq/internal/hostpath"
)

// RemoteOptions says how to reach a remote.
type RemoteOptions = remote.Options

// OpenRemote returns the shared store of a project with the given instance name. It dials nothing.
// Every kind of remote is chosen here.
func OpenRemote(options RemoteOptions, instance string) (cas.Remote, error) {
	if strings.ContainsAny(options.Address, "@?#") { // Not echoed, as these parts tend to hold credentials.
		return nil, errors.New("the remote's address takes no user, query or fragment: put credentials in TQ_TOKEN, TQ_REMOTE_HEADERS or the AWS variables, and in a path write @ ? # % as %40 %3F %23 %25")
	}
	trusted := scope.Trusted.Instance(instance)
	address, err := url.Parse(options.Address)
	if _, badEscape := errors.AsType[url.EscapeError](err); badEscape {
		return nil, fmt.Errorf("remote %q has a %% that starts no escape: write it as %%25", options.Address)
	}
	if err == nil {
		switch address.Scheme {
		case "grpc", "grpcs":
			return opened(remote.New(options, trusted))
		case "http", "https":
			return opened(httpcache.Open(address, options, trusted))
		case "s3", "file":
			return opened(bucket.Open(address, options, trusted, actions.MergeEntries))
		}
	}
	return nil, fmt.Errorf("remote %q is not of the form s3://BUCKET/PREFIX, grpcs://HOST[:PORT], grpc://HOST:PORT, https://HOST/PATH or file:///PATH", options.Address)
}

func opened[T cas.Remote](r T, err error) (cas.Remote, error) {
	if err != nil {
		return nil, err
	}
	return r, nil
}

// OpenStore opens the disk store that TQ_CACHE_DIR and TQ_CACHE_SIZE describe.
func OpenStore(getenv func(string) string) (*disk.Store, error) {
	limit := uint64(10 << 30)
	if text := getenv("TQ_CACHE_SIZE"); text != "" {
		var err error
		if limit, err = humanize.ParseBytes(text); err != nil || int64(limit) <= 0 {
			return nil, fmt.Errorf("TQ_CACHE_SIZE=%q is not a size; write one such as 10GiB or 500MB", text)
		}
	}
	dir := getenv("TQ_CACHE_DIR")
	if dir == "" {
		caches, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("no place for the store: %w; set TQ_CACHE_DIR", err)
		}
		dir = hostpath.Join(caches, "tq")
	}
	return disk.Open(dir, int64(limit))
}
