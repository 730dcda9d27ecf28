package files

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tq/tq/actions/internal/wire"
)

func TestAListingIsWholeAfterOneOfItsFilesWasSaved(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a", "b", "c"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	tree := NewTree()
	lister, user := tree.Reader(), tree.Reader()
	folder := lister.Locate(dir)
	if _, err := lister.List(folder); err != nil {
		t.Fatal(err)
	}
	folder.flags |= trusted // as once the clock has moved on
	user.Stat(folder.Child("b"))

	var out wire.Writer
	tree.Encode(&out, tree.Top().Child("elsewhere"), []Deps{user.Deps()})
	loaded := Decode(&wire.Reader{Data: string(out.Data)})
	loaded.Scan()
	r := loaded.Reader()
	if entries, err := r.List(r.Locate(dir)); err != nil || len(entries) != 3 {
		t.Errorf("the folder has %d entries, not 3: %v", len(entries), err)
	}
}
