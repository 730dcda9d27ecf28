// Package httpcache is a client of Bazel's HTTP cache protocol: a cas.Remote on nginx, Artifactory
// or bazel-remote. An instance's blobs are at INSTANCE/cas/HASH, and its results at INSTANCE/ac/HASH.
package httpcache

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"path"
	"slices"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/link"
	"github.com/tq/tq/cas/internal/objects"
)

const (
	maxResultBytes = 4 << 20
	checksAtOnce   = 64
)

// A Cache is safe for concurrent use.
type Cache struct {
	objects *objects.Store
	base    string
}

// Open returns the cache at an http:// or https:// address. It dials nothing. Every instance may use
// the blobs of the instance base.
func Open(address *url.URL, options link.Options, base string) (*Cache, error) {
	store, err := objects.Web(address, options.Getenv, link.New(options))
	return &Cache{store, base}, err
}

// In returns the store for an instance.
func (c *Cache) In(instance string) cas.Store {
	if instance == c.base {
		return store{c.objects, instance}
	}
	return cas.Over(store{c.objects, instance}, c.In(c.base))
}

// Flush has nothing to do, since every put waits for the server's answer.
func (c *Cache) Flush(context.Context) error { return nil }

// CanWrite finds out by storing a result that no action has.
func (c *Cache) CanWrite(ctx context.Context, instance string) (bool, error) {
	data, err := proto.Marshal(&repb.ActionResult{ExitCode: 1})
	if err != nil {
		return false, err
	}
	return c.objects.CanWrite(ctx, resultName(instance, cas.Key(cas.Sum([]byte("tq doctor")))), data)
}

// Close ends all requests.
func (c *Cache) Close() error {
	c.objects.Close()
	return nil
}

type store struct {
	objects  *objects.Store
	instance string
}

func (s store) blobName(digest cas.Digest) string { return path.Join(s.instance, "cas", digest.Hex()) }

func resultName(instance string, key cas.Key) string {
	return path.Join(instance, "ac", cas.Digest(key).Hex())
}

func (s store) Missing(ctx context.Context, digests []cas.Digest) ([]cas.Digest, error) {
	missing := slices.Clone(digests)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(checksAtOnce)
	for i, digest := range digests {
		if !digest.IsEmpty() {
			group.Go(func() error {
				has, err := s.objects.Has(ctx, s.blobName(digest), digest.Size)
				if has {
					missing[i] = cas.Sum(nil)
				}
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(missing, cas.Digest.IsEmpty), nil
}

func (s store) Get(ctx context.Context, digest cas.Digest) (io.ReadCloser, error) {
	if digest.IsEmpty() {
		return cas.Bytes(nil)()
	}
	blob, err := s.objects.Open(ctx, s.blobName(digest), digest.Size)
	if err != nil {
		return nil, err
	}
	return cas.Verify(blob, digest), nil
}

func (s store) Put(ctx context.Context, digest cas.Digest, source cas.Source) error {
	if digest.Size == 0 {
		_, err := source.Verified(digest).ReadAll()
		return err
	}
	return s.objects.Put(ctx, s.blobName(digest), digest.Size, source.Verified(digest))
}

func (s store) GetResult(ctx context.Context, instance string, key cas.Key) (*repb.ActionResult, error) {
	data, err := s.objects.Read(ctx, resultName(instance, key), maxResultBytes)
	if err != nil {
		return nil, err
	}
	result := &repb.ActionResult{}
	if err := proto.Unmarshal(data, result); err != nil {
		return nil, fmt.Errorf("result %s is %w: %w", key, cas.ErrDamaged, err)
	}
	return result, nil
}

func (s store) PutResult(ctx context.Context, instance string, key cas.Key, result *repb.ActionResult) error {
	data, err := proto.Marshal(result)
	if err != nil {
		return err
	}
	return s.objects.Write(ctx, resultName(instance, key), data)
}
