package traces

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// version names the folder of this format. Change it whenever a recording comes to mean something else.
const version = "v1"

// A Store keeps the newest recording of each step, a file each. Only Save creates it.
type Store struct{ dir string }

// StoreAt returns the store in dir, which need not exist.
func StoreAt(dir string) Store { return Store{filepath.Join(dir, version)} }

// Exists returns an error if nothing was ever recorded in this format.
func (s Store) Exists() error {
	if _, err := os.Stat(s.dir); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there are no traces in %s; make them with 'tq trace record'", s.dir)
	} else if err != nil {
		return err
	}
	return nil
}

func (s Store) path(step string) string { return filepath.Join(s.dir, hash([]byte(step))[:32]+".json") }

// Save replaces a step's recording in one move.
func (s Store) Save(r *Recording) error {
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
func (s Store) Load(step string) (*Recording, error) {
	data, err := os.ReadFile(s.path(step))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r, err := decode(data)
	if err != nil {
		return nil, fmt.Errorf("the traces of %s in %s are damaged: %w; make them again with 'tq trace record'", step, s.path(step), err)
	}
	return r, nil
}

func decode(data []byte) (*Recording, error) {
	r := &Recording{}
	if err := json.Unmarshal(data, r); err != nil {
		return nil, err
	}
	if r.Step == "" || slices.Contains(r.Groups, nil) {
		return nil, errors.New("a part is missing")
	}
	beyond := func(size int) func(int) bool { return func(place int) bool { return place < 0 || place >= size } }
	for _, g := range r.Groups {
		for _, t := range append([]Trace{g.Build, g.Setup}, g.Tests...) {
			if slices.ContainsFunc(t.Files, beyond(len(g.Files))) || slices.ContainsFunc(t.Functions, beyond(len(g.Functions))) {
				return nil, errors.New("a trace points beyond its tables")
			}
		}
	}
	return r, nil
}
