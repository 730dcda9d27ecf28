package remote

import (
	"cmp"
	"context"
	"fmt"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"

	"github.com/tq/tq/cas"
)

// GetResult returns a result whose digests are well formed and agree with any
// bytes inlined beside them. Its paths are the caller's to check.
func (c *Client) GetResult(ctx context.Context, instance string, key cas.Key) (result *repb.ActionResult, err error) {
	c.prefetchCapabilities(c.instance) // After a hit, the downloads need them.
	request := &repb.GetActionResultRequest{InstanceName: c.named(instance), ActionDigest: cas.Digest(key).Proto()}
	err = c.unary(ctx, func(ctx context.Context) (err error) {
		result, err = c.results.GetActionResult(ctx, request)
		return err
	})
	if err == nil {
		err = checkResult(result)
	}
	if err != nil {
		return nil, annotate("result", cas.Digest(key), err)
	}
	return result, nil
}

// PutResult stores a result. The protocol asks that its Action and Command be
// stored first, beside the blobs that it names.
func (c *Client) PutResult(ctx context.Context, instance string, key cas.Key, result *repb.ActionResult) error {
	request := &repb.UpdateActionResultRequest{InstanceName: c.named(instance), ActionDigest: cas.Digest(key).Proto(), ActionResult: result}
	return c.unary(ctx, func(ctx context.Context) error {
		_, err := c.results.UpdateActionResult(ctx, request)
		return err
	})
}

func checkResult(result *repb.ActionResult) error {
	var err error
	if digest := result.GetStdoutDigest(); digest != nil {
		err = checkDigest(digest, result.GetStdoutRaw())
	}
	if digest := result.GetStderrDigest(); digest != nil {
		err = cmp.Or(err, checkDigest(digest, result.GetStderrRaw()))
	}
	for _, file := range result.GetOutputFiles() {
		err = cmp.Or(err, checkDigest(file.GetDigest(), file.GetContents()))
	}
	for _, folder := range result.GetOutputDirectories() {
		err = cmp.Or(err, checkDigest(cmp.Or(folder.GetTreeDigest(), folder.GetRootDirectoryDigest()), nil))
	}
	return err
}

func checkDigest(named *repb.Digest, inlined []byte) error {
	digest, err := cas.FromProto(named)
	if err != nil {
		return fmt.Errorf("the server's result is %w: it holds a malformed digest", cas.ErrDamaged)
	}
	if len(inlined) > 0 && cas.Sum(inlined) != digest {
		return fmt.Errorf("the server's result is %w: the bytes inlined for %s have another digest", cas.ErrDamaged, digest)
	}
	return nil
}
