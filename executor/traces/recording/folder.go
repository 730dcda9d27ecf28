package recording

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/hostpath"
)

// version names the folder of this format. Change it whenever a recording comes to mean something else.
const version = "v1"

// A Folder keeps the newest recording of each step, a file each. Only Save creates it.
type Folder struct{ dir string }

// FolderOf returns a workspace's folder, which need not exist.
func FolderOf(root string, getenv func(string) string) Folder {
	return Folder{hostpath.Join(cmp.Or(getenv("TQ_TRACE_DIR"), hostpath.Join(root, ".tq", "traces")), version)}
}

// Exists returns an error if nothing was ever recorded in this format.
func (s Folder) Exists() error {
	if _, err := os.Stat(s.dir); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there are no traces in %s; make them with 'tq trace record'", s.dir)
	} else if err != nil {
		return err
	}
	return nil
}

func (s Folder) path(step string) string {
	return hostpath.Join(s.dir, cas.Sum([]byte(step)).Hex()[:32]+".json")
}

// Save replaces a step's recording in one move.
func (s Folder) Save(r *Recording) error {
	if err := os.MkdirAll(s.dir, 0o777); err != nil {
		return err
	}
	temp := fmt.Sprintf("%s.%d", s.path(r.Step), os.Getpid())
	defer os.Remove(temp)
	data, err := json.Marshal(r)
	if err == nil {
		err = os.WriteFile(temp, data, 0o666)
	}
	if err != nil {
		return fmt.Errorf("the traces of %s cannot be stored: %w", r.Step, err)
	}
	return os.Rename(temp, s.path(r.Step))
}

// Load returns a step's recording, or nil if it has none.
func (s Folder) Load(step string) (*Recording, error) {
	data, err := os.ReadFile(s.path(step))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r, err := Decode(data)
	if err != nil {
		return nil, fmt.Errorf("the traces of %s in %s are damaged: %w; make them again with 'tq trace record'", step, s.path(step), err)
	}
	return r, nil
}
