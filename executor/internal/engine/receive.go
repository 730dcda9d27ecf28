package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/executor/internal/outputs"
	"golang.org/x/sync/errgroup"
)

// maxTreeBytes bounds the list of returned files, which is read into memory.
const maxTreeBytes = 512 << 20

// receive fetches a command's files, and then its log.
func (e *Engine) receive(ctx context.Context, c *Command, made *repb.ActionResult, result *Result) error {
	back, err := e.returned(ctx, made)
	if err != nil {
		return err
	}
	if _, done := back.Find(doneFile); !done && !result.TimedOut {
		return e.scriptFailure(ctx, made)
	}
	if _, late := back.Find(timedOutFile); late {
		result.TimedOut = true
	}
	work, _ := back.Find(workFolder)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(blobsAtOnce)
	u := &unpacking{Engine: e, ctx: groupCtx, group: group, into: c.Writes}
	err = u.folder(".", work.Folder, c.Files)
	if err := cmp.Or(group.Wait(), err); err != nil {
		return err
	}
	result.Changes = u.paths
	return e.stream(ctx, c.Log, made.GetStdoutRaw(), made.GetStdoutDigest())
}

// returned gives the return folder, or nil. All other outputs that a result names are ignored.
func (e *Engine) returned(ctx context.Context, made *repb.ActionResult) (*cas.Folder, error) {
	for _, folder := range made.GetOutputDirectories() {
		if folder.GetPath() != returnFolder {
			continue
		}
		digest, err := cas.FromProto(folder.GetTreeDigest())
		if err != nil {
			return nil, err
		}
		if digest.Size > maxTreeBytes {
			return nil, fmt.Errorf("the list of its files is over the limit of %d MiB", maxTreeBytes>>20)
		}
		tree, err := cas.ReadAll(ctx, e.Client, digest)
		if err != nil {
			return nil, err
		}
		return cas.ParseTree(tree)
	}
	return nil, nil
}

// scriptFailure quotes the standard error, which the command does not write to.
func (e *Engine) scriptFailure(ctx context.Context, made *repb.ActionResult) error {
	var said strings.Builder
	if made.GetStderrDigest().GetSizeBytes() < 1<<16 {
		_ = e.stream(ctx, &said, made.GetStderrRaw(), made.GetStderrDigest()) // the exit code alone must do
	}
	text := fmt.Sprintf("the worker's shell ended early, with exit %d", made.GetExitCode())
	if said.Len() > 0 {
		text += fmt.Sprintf(": %.200q", strings.TrimSpace(said.String()))
	}
	return errors.New(text)
}

// stream copies bytes that are inlined or named, if either.
func (e *Engine) stream(ctx context.Context, to io.Writer, inlined []byte, named *repb.Digest) error {
	if len(inlined) > 0 || named == nil {
		_, err := to.Write(inlined)
		return err
	}
	digest, err := cas.FromProto(named)
	if err != nil {
		return err
	}
	return e.copyBlob(ctx, to, digest)
}

func (e *Engine) copyBlob(ctx context.Context, to io.Writer, digest cas.Digest) error {
	blob, err := e.Client.Get(ctx, digest)
	if err != nil {
		return err
	}
	defer blob.Close()
	_, err = io.Copy(to, blob)
	return err
}

// An unpacking writes what came back other than as it was sent. Every path is
// made anew, so none is written through a link.
type unpacking struct {
	*Engine
	ctx   context.Context
	group *errgroup.Group
	into  string
	paths []string
}

func (u *unpacking) folder(dir string, back, sent *cas.Folder) error {
	for _, entry := range back.Entries() {
		old, wasSent := sent.Find(entry.Name)
		if wasSent && sameContent(old, entry) {
			continue
		}
		name := path.Join(dir, entry.Name)
		u.paths = append(u.paths, name)
		to, err := filepath.Join(u.into, name), u.ctx.Err()
		switch {
		case err != nil:
		case entry.Mode.IsDir():
			if err = os.Mkdir(to, 0o700); err == nil {
				err = cmp.Or(os.Chmod(to, entry.Mode.Perm()|0o700), u.folder(name, entry.Folder, old.Folder))
			}
		case entry.Mode.IsRegular():
			u.group.Go(func() error {
				return outputs.Create(to, func(file *os.File) error {
					return cmp.Or(u.copyBlob(u.ctx, file, entry.Digest), file.Chmod(entry.Mode.Perm()|0o400))
				})
			})
		default:
			err = os.Symlink(entry.Target, to)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func sameContent(a, b cas.Entry) bool {
	return a.Mode.Type() == b.Mode.Type() && a.Digest == b.Digest && a.Target == b.Target && a.Folder.Digest() == b.Folder.Digest()
}
