package observe

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/isolate"
	"github.com/tq/tq/internal/access"
)

// Two threads each ask for a folder, one within the other, before the kernel has made either.
func TestCallWithinAFolderThatIsBeingMade(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	r, err := newRecorder(&isolate.View{Root: root, Isolated: true, Zones: map[string]isolate.Zone{root: isolate.ZoneWorkspace}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(r.fd)
	outer, inner := root+"/outer", root+"/outer/inner"
	r.makeFolder(r.find(0, outer, false))
	r.makeFolder(r.find(0, inner, false))
	if err := cmp.Or(os.Mkdir(outer, 0o777), os.Mkdir(inner, 0o777)); err != nil {
		t.Fatal(err)
	}
	r.note(r.find(0, inner, true), access.Stat)
	a := r.find(0, inner, true).access
	if a == nil || a.Unstable || a.Exists || a.Ops != access.Write {
		t.Errorf("the inner folder is recorded as %+v, want as the command's own", a)
	}
}
