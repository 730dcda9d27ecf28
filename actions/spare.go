package actions

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tq/tq/actions/internal/files"
)

// A Spare is a file in .tq that holds something worked out from one other file. It is
// bound to that file's stamp, so one that is damaged, outdated or copied is not there.
type Spare struct{ path, header string }

// Spare returns the one called name, for a workspace file as it is now.
func (c *Checkout) Spare(name, of string) Spare {
	_, info, _ := files.NewTree().Reader().Resolve(filepath.Join(c.root, of))
	return c.spare(name, info.Stamp)
}

func (c *Checkout) spare(name string, of files.Stamp) Spare {
	return Spare{filepath.Join(c.root, stateFolder, name), fmt.Sprintln(of)}
}

// Load returns what Keep was given.
func (s Spare) Load() (string, bool) {
	data, _ := os.ReadFile(s.path)
	body, _ := unseal(data)
	return strings.CutPrefix(body, s.header)
}

// Keep may fail unnoticed, as it does before a first run has made .tq.
func (s Spare) Keep(text string) { _ = replaceFile(s.path, seal([]byte(s.header+text))) }
