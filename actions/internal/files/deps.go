package files

// Deps is the versions of the nodes from which something was worked out.
type Deps struct{ list []dep }

type dep struct {
	node    *Node
	aspect  aspect
	version uint32
}

func (d *Deps) note(n *Node, a aspect) {
	d.list = append(d.list, dep{n, a, n.versions[a].Load()})
}

// Len counts the dependencies.
func (d Deps) Len() int { return len(d.list) }

// Valid reports whether this process has seen no change to any of the nodes.
func (d Deps) Valid() bool {
	for _, one := range d.list {
		if one.node.versions[one.aspect].Load() != one.version {
			return false
		}
	}
	return true
}

// Below returns one dependency on everything at or below n, to replace the many that d
// has there. It is false if d is no longer valid.
func (d Deps) Below(n *Node) (Deps, bool) {
	var all Deps
	all.note(n, deep)
	return all, d.Valid()
}

// Compact drops repeats.
func (d Deps) Compact() Deps {
	if len(d.list) < 2 {
		return d
	}
	seen := make(map[dep]struct{}, len(d.list)/2)
	var kept []dep
	for _, one := range d.list {
		if _, repeated := seen[one]; !repeated {
			seen[one] = struct{}{}
			kept = append(kept, one)
		}
	}
	return Deps{kept}
}
