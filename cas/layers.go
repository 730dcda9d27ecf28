package cas

import (
	"context"
	"errors"
	"io"
)

// Over returns top, but for the blobs that only base has, which it reads there. It never writes to base.
func Over(top Store, base Blobs) Store { return layers{top, base} }

type layers struct {
	Store
	base Blobs
}

func (l layers) Missing(ctx context.Context, digests []Digest) ([]Digest, error) {
	missing, err := l.Store.Missing(ctx, digests)
	if err != nil || len(missing) == 0 {
		return nil, err
	}
	inNeither, err := l.base.Missing(ctx, missing)
	if errors.Is(err, ErrDenied) {
		return missing, nil
	}
	return inNeither, err
}

func (l layers) Get(ctx context.Context, digest Digest) (io.ReadCloser, error) {
	blob, err := l.Store.Get(ctx, digest)
	if errors.Is(err, ErrNotFound) || errors.Is(err, ErrDenied) {
		return l.base.Get(ctx, digest)
	}
	return blob, err
}
