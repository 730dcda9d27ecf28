package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/grpc/codes"
)

// capabilities is a server's answer for one instance name, once ready is closed.
type capabilities struct {
	ready  chan struct{}
	answer *repb.ServerCapabilities
	err    error
}

// prefetchCapabilities starts fetching an instance's capabilities in the background, at most once.
func (c *Client) prefetchCapabilities(instance string) *capabilities {
	known, ok := c.capabilities.Load(instance)
	if !ok {
		fresh := &capabilities{ready: make(chan struct{})}
		if known, ok = c.capabilities.LoadOrStore(instance, fresh); !ok {
			go func() {
				defer close(fresh.ready)
				fresh.answer, fresh.err = c.getCapabilities(c.link.Lifetime, instance)
			}()
		}
	}
	return known.(*capabilities)
}

func (c *Client) capabilitiesOf(ctx context.Context, instance string) (*repb.ServerCapabilities, error) {
	if err := c.link.Stopped(ctx); err != nil {
		return nil, err
	}
	known := c.prefetchCapabilities(instance)
	if err := c.link.Await(ctx, known.ready); err != nil {
		return nil, err
	}
	return known.answer, known.err
}

func (c *Client) getCapabilities(ctx context.Context, instance string) (answer *repb.ServerCapabilities, err error) {
	err = c.unary(ctx, func(ctx context.Context) (err error) {
		answer, err = repb.NewCapabilitiesClient(c.conn).GetCapabilities(ctx, &repb.GetCapabilitiesRequest{InstanceName: c.named(instance)})
		return err
	})
	if err != nil {
		return nil, err
	}
	if major := answer.GetLowApiVersion().GetMajor(); major > 2 {
		return nil, c.link.GiveUp(fmt.Sprintf("it needs version %d of the protocol, and tq speaks version 2", major))
	}
	cache := answer.GetCacheCapabilities()
	if functions := cache.GetDigestFunctions(); len(functions) > 0 && !slices.Contains(functions, repb.DigestFunction_SHA256) {
		return nil, c.link.GiveUp("it does not offer SHA-256")
	}
	if limit := cache.GetMaxBatchTotalSizeBytes(); limit > 0 {
		c.shrinkBatches(limit)
	}
	return answer, nil
}

// cacheCapabilities returns nil, meaning no optional features, if the server answers with an error. If
// that error was about credentials, the next call reports it.
func (c *Client) cacheCapabilities(ctx context.Context) (*repb.CacheCapabilities, error) {
	answer, err := c.capabilitiesOf(ctx, c.instance)
	if codeOf(err) != codes.OK {
		return nil, nil
	}
	return answer.GetCacheCapabilities(), err
}

// CanWrite reports whether the server lets this caller store results in instance.
func (c *Client) CanWrite(ctx context.Context, instance string) (bool, error) {
	answer, err := c.capabilitiesOf(ctx, instance)
	switch codeOf(err) {
	case codes.PermissionDenied:
		return false, nil
	case codes.Unimplemented:
		return true, nil // Only trying will tell.
	}
	return answer.GetCacheCapabilities().GetActionCacheUpdateCapabilities().GetUpdateEnabled(), err
}

// CanExecute returns why the server runs no actions for this caller in instance, or nil.
func (c *Client) CanExecute(ctx context.Context, instance string) error {
	answer, err := c.capabilitiesOf(ctx, instance)
	if err == nil && !answer.GetExecutionCapabilities().GetExecEnabled() {
		return fmt.Errorf("remote %s executes no actions in instance %q: %w", c.link.Address, instance, errors.ErrUnsupported)
	}
	return err
}
