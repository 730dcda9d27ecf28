package files

import "slices"

// Explored visits the folders below n that were listed or had a name looked up,
// parents first. It enters those for which visit returns true.
func (n *Node) Explored(visit func(path string) bool) {
	n.mu.Lock()
	children := slices.Clone(n.children)
	n.mu.Unlock()
	for _, child := range children {
		child.mu.Lock()
		explored := child.kind == Dir && (child.flags&listed != 0 || len(child.children) > 0)
		child.mu.Unlock()
		if explored && visit(child.Path()) {
			child.Explored(visit)
		}
	}
}
