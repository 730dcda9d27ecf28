package checkout

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/wire"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// A DerivedFile is a file in .tq that holds something worked out from one other file. It is bound
// to that file's stamp, so one that is damaged, outdated or copied from elsewhere counts as missing.
type DerivedFile struct{ path, header string }

// Derived returns the file called name, for the workspace file source as it is now.
func Derived(root, name, source string) DerivedFile {
	_, info, _ := files.NewTree().Reader().Resolve(hostpath.Join(root, source))
	return derived(root, name, info.Stamp)
}

func derived(root, name string, source files.Stamp) DerivedFile {
	return DerivedFile{hostpath.Join(root, ".tq", name), fmt.Sprintln(source)}
}

// Load returns what Save was given.
func (d DerivedFile) Load() (string, bool) {
	data, _ := os.ReadFile(d.path)
	body, _ := wire.Unseal(data)
	return strings.CutPrefix(body, d.header)
}

// Save may fail unnoticed, as it does before a first run has made .tq.
func (d DerivedFile) Save(text string) { _ = replaceFile(d.path, wire.Seal([]byte(d.header+text))) }

// replaceFile makes a file of tq's own appear whole.
func replaceFile(path string, data []byte) error {
	temp, err := os.CreateTemp(hostpath.Dir(path), hostpath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if err = cmp.Or(err, temp.Close()); err == nil {
		// ext4 would write the data out at once for a rename over a file.
		_ = os.Remove(path)
		err = fsutil.Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}
