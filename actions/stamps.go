package actions

import (
	"errors"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/cas"
)

// stampsKey names the record of the tools' and the platform's files that a result was made with here.
func (c *Cache) stampsKey(key cas.Key) cas.Key {
	identity := c.storeIdentity.Load()
	if identity == nil || *identity == "" { // a store has none until its first write
		identity = new(c.Store.Identity())
		c.storeIdentity.Store(identity)
	}
	return keyOf([]byte(*identity + " " + key.String()))
}

// changedHere names a file of a tool or the platform that has changed since this machine made a result.
func (l *lookup) changedHere(key cas.Key) string {
	entry, err := l.Store.GetResult(l.ctx, machineInstance, l.stampsKey(key))
	if errors.Is(err, cas.ErrNotFound) {
		return ""
	}
	if err != nil {
		return lossOf(err)
	}
	// Steps that run the same programs have the same record.
	digest, _ := cas.FromProto(entry.GetStdoutDigest())
	check, _, err := share(l.Cache, stampsOf(digest), func(r *files.Reader) (*stampCheck, files.Basis, error) {
		stamps, err := loadReadSet(l.ctx, l.Store, digest)
		check, v := &stampCheck{}, l.newValuer(l.ctx, l.cloneView(r))
		for _, read := range stamps {
			if today, err := v.stamp(read); err != nil || today != read.Value {
				check.changed = read.Path + " changed on this machine"
				break
			}
		}
		check.basis.live = r.Basis().Compact()
		return check, check.basis.live, err
	})
	if err != nil {
		return lossOf(err)
	}
	l.shared = append(l.shared, &check.basis)
	return check.changed
}

type stampsOf cas.Digest

type stampCheck struct {
	changed string
	basis   basis
}
