package outputs

import (
	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/paths"
)

// EditedSources returns the sources that a step without automatic outputs has changed or removed.
func (c Claim) EditedSources(trace *access.Trace) (edited []string) {
	if c.Step.AutoOutputs || !c.Step.Sandbox || len(trace.Changes) == 0 {
		return nil
	}
	co := c.Layout.Checkout
	v, written := view.New(c.grants, co.Tree.Reader()), files.NewTree().Reader()
	before := map[string]*access.Access{}
	for i := range trace.Accesses {
		if a := &trace.Accesses[i]; !trace.Isolated && a.Did(access.Write) {
			before[a.Path] = a
		}
	}
	for _, change := range trace.Changes {
		path := change.Path
		if view.InGitFolder(path) || v.Owner(path) != nil || v.Unkeyed(path) || v.Ignores(path) {
			continue
		}
		var old [32]byte // stays zero for a file in place that it overwrote unread
		if a := before[paths.Join(co.Root, path)]; a != nil && a.Exists && a.Mode.IsRegular() {
			if a.SHA256 != nil {
				old = *a.SHA256
			}
		} else if node, _ := v.Find(path); !trace.Isolated || node == nil || v.Reader.Stat(node).Kind != files.File {
			continue
		} else if _, digest, err := v.Reader.Hash(node); err == nil {
			old = digest.Hash
		}
		if node := written.Locate(paths.Join(trace.Writes, path)); change.Removed || node == nil {
			edited = append(edited, path)
		} else if _, now, err := written.Hash(node); err == nil && now.Hash != old {
			edited = append(edited, path)
		}
	}
	return edited
}
