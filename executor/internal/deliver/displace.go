package deliver

import (
	"fmt"
	"os"
	"strconv"

	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// A Displacer moves aside, and keeps, the files that are in tq's way.
type Displacer struct {
	Folder    string   // made when first needed
	Displaced []string // where files went
}

// Displace moves what stands at from to a name of its own, after its workspace path.
func (r *Displacer) Displace(from, path string) error {
	to := hostpath.Join(r.Folder, path)
	for n := 2; ; n++ {
		if _, err := os.Lstat(to); os.IsNotExist(err) {
			break
		} else if n > 10000 {
			return fmt.Errorf("%s is in the way, and %s has no room for it", path, r.Folder)
		}
		to = hostpath.Join(r.Folder+"."+strconv.Itoa(n), path)
	}
	if err := fsutil.MoveInto(from, to); err != nil {
		return fmt.Errorf("%s is in the way, and cannot be moved: %w", path, err)
	}
	r.Displaced = append(r.Displaced, to)
	return nil
}
