package cascmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

func catCommand() *cobra.Command {
	return verb{least: 1, most: 2, refs: 1, bytesOnly: true, run: func(ctx context.Context, s *source, args []string) error {
		t, err := s.resolve(ctx, args[0])
		if err == nil && t.result != nil {
			t.blob, err = s.output(ctx, t.result, args[1:])
		} else if err == nil && len(args) > 1 {
			err = fmt.Errorf("%s is a blob, which has no paths in it", args[0])
		}
		if err != nil {
			return err
		}
		return s.copyBlob(ctx, s.out, t.blob)
	}}.on(&cobra.Command{
		Use:     "cat BLOB, or RESULT [PATH]",
		Short:   "Print a blob, or an output file of a result",
		Long:    "Print a blob, or the output at PATH, counted from the workspace's root. PATH is\nnot needed where the result has one file.\n\n" + namingHelp,
		Example: "  tq cas cat docs out/index.html\n  tq cas cat app --remote | sha256sum\n  tq cas cat 9c1185a5",
	})
}

// output finds the file at a path or, with none, the only one.
func (s *source) output(ctx context.Context, result *actions.Result, paths []string) (cas.Digest, error) {
	if err := s.loadPass(ctx, result); err != nil {
		return cas.Digest{}, err
	}
	step := report.Label(result.Step)
	listing := fmt.Sprintf("'tq cas show %.*s --all' lists them", shownDigits, hashOf(result))
	if len(paths) == 0 {
		files := filesOf(result.Outputs)
		if len(files) == 0 {
			return cas.Digest{}, fmt.Errorf("%s has no outputs; 'tq log' prints its log", step)
		} else if len(files) > 1 {
			return cas.Digest{}, fmt.Errorf("%s has %d outputs, so add the path of one; %s", step, len(files), listing)
		}
		paths = []string{files[0].Path}
	}
	switch entry, found := result.Outputs.Find(path.Clean(paths[0])); {
	case !found:
		return cas.Digest{}, fmt.Errorf("%q is not among the outputs of %s; %s", paths[0], step, listing)
	case entry.Mode.IsDir():
		return cas.Digest{}, fmt.Errorf("%q is a folder; 'tq cas get' copies folders", paths[0])
	case !entry.Mode.IsRegular():
		return cas.Digest{}, fmt.Errorf("%q is a link to %q", paths[0], entry.Target)
	default:
		return entry.Digest, nil
	}
}

func (s *source) copyBlob(ctx context.Context, to io.Writer, digest cas.Digest) error {
	blob, err := s.Store.Get(ctx, digest)
	if err != nil {
		return err
	}
	defer blob.Close()
	_, err = io.Copy(to, blob)
	return err
}

func getCommand() *cobra.Command {
	return verb{least: 2, most: 2, refs: 1, run: func(ctx context.Context, s *source, args []string) error {
		t, err := s.resolve(ctx, args[0])
		if err != nil {
			return err
		}
		to, files := args[1], []file{{Path: args[1], Type: "file", Digest: t.blob}}
		if t.result == nil {
			err = s.getFile(ctx, to, t.blob, 0o666)
		} else if err = s.loadPass(ctx, t.result); err == nil {
			if files = filesOf(t.result.Outputs); len(files) == 0 {
				return fmt.Errorf("%s has no outputs; 'tq log' prints its log", report.Label(t.result.Step))
			}
			err = incomplete(t.result, s.getFolder(ctx, to, t.result.Outputs))
		}
		if errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%w, and get replaces nothing; name a new path", err)
		} else if err != nil {
			return err
		}
		return s.print(map[string]any{"to": to, "files": files}, []string{"wrote " + summarize(files, "") + ", to " + to})
	}}.on(&cobra.Command{
		Use:     "get RESULT FOLDER, or BLOB FILE",
		Short:   "Copy a result's outputs to a new folder, or a blob to a new file",
		Long:    "Copy a result's outputs to a new or empty folder, or a blob to a new file.\nNothing is replaced, and a copy that fails is removed.\n\n" + namingHelp,
		Example: "  tq cas get app /tmp/app\n  tq cas get app@pr/12 /tmp/theirs --remote",
	})
}

// getFile makes a new file, and leaves none if it fails.
func (s *source) getFile(ctx context.Context, to string, digest cas.Digest, mode fs.FileMode) error {
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if err = errors.Join(s.copyBlob(ctx, out, digest), out.Close()); err != nil {
		_ = os.Remove(to)
	}
	return err
}

// getFolder creates every path anew, so that it neither replaces a file nor writes through a link.
func (s *source) getFolder(ctx context.Context, to string, outputs *cas.Folder) (err error) {
	if held, readErr := os.ReadDir(to); readErr != nil || len(held) > 0 {
		if err := os.Mkdir(to, 0o777); err != nil {
			return err
		}
		defer func() {
			if err != nil {
				_ = os.Remove(to)
			}
		}()
	}
	// The copy appears only when whole, so that one cut short is not taken for the outputs.
	staging, err := os.MkdirTemp(to, ".partial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	if err := s.unpack(ctx, staging, outputs); err != nil {
		return err
	}
	for _, entry := range outputs.Entries() {
		path := hostpath.Join(to, entry.Name)
		if _, err := os.Lstat(path); err == nil {
			return &fs.PathError{Op: "create", Path: path, Err: fs.ErrExist}
		}
		if err := fsutil.Rename(hostpath.Join(staging, entry.Name), path); err != nil {
			return err
		}
	}
	return setFolderModes(to, outputs)
}

func (s *source) unpack(ctx context.Context, to string, outputs *cas.Folder) error {
	if err := outputs.CheckNames(); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(callsAtOnce)
	for name, entry := range outputs.All() {
		var err error
		switch path := hostpath.Join(to, name); {
		case ctx.Err() != nil:
			err = ctx.Err()
		case entry.Mode.IsDir():
			err = os.Mkdir(path, 0o700)
		case entry.Mode.IsRegular():
			group.Go(func() error {
				if err := s.getFile(ctx, path, entry.Digest, 0o600); err != nil {
					return err
				}
				return os.Chmod(path, entry.Mode)
			})
		default:
			err = fsutil.Symlink(entry.Target, path, func() bool { return outputs.LeadsToFolder(name, to) })
		}
		if err != nil {
			return cmp.Or(group.Wait(), err)
		}
	}
	return group.Wait()
}

// setFolderModes goes from the leaves up, as a mode may shut a folder.
func setFolderModes(to string, folder *cas.Folder) error {
	for _, entry := range folder.Entries() {
		if path := hostpath.Join(to, entry.Name); entry.Mode.IsDir() {
			if err := errors.Join(setFolderModes(path, entry.Folder), os.Chmod(path, entry.Mode.Perm())); err != nil {
				return err
			}
		}
	}
	return nil
}
