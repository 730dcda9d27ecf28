package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"golang.org/x/sync/errgroup"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/remote"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// maxTreeBytes bounds the list of returned files, which is read into memory.
const maxTreeBytes = 512 << 20

// download writes into a folder the returned files that differ from those sent, and returns their paths.
func download(ctx context.Context, client *remote.Client, back, sent *cas.Folder, into string) ([]string, error) {
	work, _ := back.Find(workFolder)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(blobsAtOnce)
	u := &unpacker{client: client, group: group, into: into}
	err := work.Folder.CheckNames()
	if err == nil {
		err = u.folder(ctx, ".", work.Folder, sent)
	}
	return u.paths, cmp.Or(group.Wait(), err)
}

// returned fetches the listing of the return folder, or nil. All other outputs that a result names are ignored.
func returned(ctx context.Context, client *remote.Client, made *repb.ActionResult) (*cas.Folder, error) {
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
		tree, err := cas.ReadAll(ctx, client, digest)
		if err != nil {
			return nil, err
		}
		return cas.ParseTree(tree)
	}
	return nil, nil
}

// scriptFailure explains why the script ended early. Its standard error is its own, as the command's goes to the log.
func scriptFailure(ctx context.Context, client *remote.Client, made *repb.ActionResult) error {
	var said strings.Builder
	if made.GetStderrDigest().GetSizeBytes() < 1<<16 {
		_ = stream(ctx, client, &said, made.GetStderrRaw(), made.GetStderrDigest()) // without it, the exit code is still reported
	}
	text := fmt.Sprintf("the worker's shell ended early, with exit %d", made.GetExitCode())
	if said.Len() > 0 {
		text += fmt.Sprintf(": %.200q", strings.TrimSpace(said.String()))
	}
	return errors.New(text)
}

// stream copies an output stream, which a result may hold inline, name by digest or leave out.
func stream(ctx context.Context, client *remote.Client, to io.Writer, inlined []byte, named *repb.Digest) error {
	if len(inlined) > 0 || named == nil {
		_, err := to.Write(inlined)
		return err
	}
	digest, err := cas.FromProto(named)
	if err != nil {
		return err
	}
	return copyBlob(ctx, client, to, digest)
}

func copyBlob(ctx context.Context, client *remote.Client, to io.Writer, digest cas.Digest) error {
	blob, err := client.Get(ctx, digest)
	if err != nil {
		return err
	}
	defer blob.Close()
	_, err = io.Copy(to, blob)
	return err
}

// An unpacker creates every path anew, so that nothing is written through a link.
type unpacker struct {
	client *remote.Client
	group  *errgroup.Group
	into   string
	paths  []string
}

func (u *unpacker) folder(ctx context.Context, dir string, back, sent *cas.Folder) error {
	for _, entry := range back.Entries() {
		old, wasSent := sent.Find(entry.Name)
		if wasSent && sameContent(old, entry) {
			continue
		}
		name := path.Join(dir, entry.Name)
		u.paths = append(u.paths, name)
		to, err := hostpath.Join(u.into, name), ctx.Err()
		switch {
		case err != nil:
		case entry.Mode.IsDir():
			if err = os.Mkdir(to, 0o700); err == nil {
				err = cmp.Or(os.Chmod(to, entry.Mode.Perm()|0o700), u.folder(ctx, name, entry.Folder, old.Folder))
			}
		case entry.Mode.IsRegular():
			u.group.Go(func() error {
				return fsutil.Create(to, func(file *os.File) error {
					return cmp.Or(copyBlob(ctx, u.client, file, entry.Digest), file.Chmod(entry.Mode.Perm()|0o400))
				})
			})
		default:
			err = fsutil.Symlink(entry.Target, to, func() bool { return back.LeadsToFolder(entry.Name, hostpath.Dir(to)) })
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
