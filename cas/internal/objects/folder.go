package objects

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"syscall"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/link"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// unfinished starts the name of a file that is still being written.
const unfinished = ".tmp-"

// Folder returns the objects at an address file:///PATH.
func Folder(address *url.URL, l *link.Link) (*Store, error) {
	if address.Host != "" || !strings.HasPrefix(address.Path, "/") {
		return nil, fmt.Errorf("remote %q is not of the form file:///ABSOLUTE/PATH, or on Windows file:///C:/PATH", l.Address)
	}
	path := address.Path
	if hostpath.Volume(path[1:]) != "" { // as in file:///C:/cache
		path = path[1:]
	}
	return newStore(l, folder(path)), nil
}

type folder string

func (f folder) path(name string) string { return hostpath.Join(string(f), name) }

// check keeps tq from filling the empty mount point of a share that is not mounted.
func (f folder) check() error {
	if _, err := os.Stat(string(f)); err != nil {
		return fatal(err.Error() + ": mount or make the folder")
	}
	return nil
}

func (f folder) explain(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return cmp.Or(f.check(), fmt.Errorf("%w: %w", cas.ErrNotFound, err))
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%w: %w", cas.ErrDenied, err)
	}
	return err
}

func (f folder) get(_ context.Context, name string, offset int64) (io.ReadCloser, error) {
	file, err := os.Open(f.path(name))
	if err != nil {
		return nil, f.explain(err)
	}
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (f folder) size(_ context.Context, name string) (int64, error) {
	info, err := os.Stat(f.path(name))
	if err != nil {
		return 0, f.explain(err)
	}
	return info.Size(), nil
}

func (f folder) put(_ context.Context, name string, _ int64, body io.Reader) error {
	dir := hostpath.Dir(f.path(name))
	if err := f.check(); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return f.explain(err)
	}
	// Unlike os.CreateTemp, this leaves the mode to the umask, so that the team can read the file.
	file, err := os.OpenFile(hostpath.Join(dir, unfinished+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return f.explain(err)
	}
	_, err = io.Copy(file, body)
	if err = cmp.Or(err, file.Sync(), file.Close()); err == nil {
		err = fsutil.Rename(file.Name(), f.path(name))
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return f.explain(err)
}

func (f folder) list(_ context.Context, name string) (found []Object, _ error) {
	entries, err := os.ReadDir(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, f.check()
	}
	for _, entry := range entries {
		if entry.Type().IsRegular() && !strings.HasPrefix(entry.Name(), unfinished) {
			// One that has just gone stays in the list, so that its reader knows to look again.
			object := Object{Name: entry.Name()}
			if info, err := entry.Info(); err == nil {
				object.Size, object.Modified = info.Size(), info.ModTime()
			}
			found = append(found, object)
		}
	}
	return found, f.explain(err)
}

func (f folder) remove(_ context.Context, name string) error {
	return f.explain(os.Remove(f.path(name)))
}

// renew writes the file anew, since only its owner may set its time.
func (f folder) renew(ctx context.Context, name string) error {
	old, err := f.get(ctx, name, 0)
	if err != nil {
		return err
	}
	defer old.Close()
	return f.put(ctx, name, 0, old)
}
