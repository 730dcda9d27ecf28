// Package classify turns what the observer saw into reads: which paths enter the key, and
// under which name another machine would find them. It gives the reads no values.
package classify

import (
	"context"
	"slices"

	"github.com/tq/tq/actions/internal/toolchain"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/paths"
)

// neverKeyed is the host paths whose content says nothing about a step, or changes by itself.
var neverKeyed = []string{
	"/proc", "/sys", "/dev", "/run", "/var/run", "/var/lock",
	"/etc/ld.so.cache", "/etc/resolv.conf", "/etc/hosts", "/etc/hostname", "/etc/mtab",
}

// A rule says what an access at or below a root folder means.
type rule struct {
	root   string
	policy func(*access.Access)
}

// rules is the whole policy. The first rule whose root holds a path decides.
func rules(c *classifier) (all []rule) {
	add := func(policy func(*access.Access), roots ...string) {
		for _, root := range roots {
			all = append(all, rule{root, policy})
		}
	}
	addTools := func(policy func(*access.Access, toolFolder), templates func(*spec.Tool) []string) {
		for _, folder := range c.toolFolders(templates) {
			add(func(a *access.Access) { policy(a, folder) }, folder.Path)
		}
	}
	ignore := func(*access.Access) {}

	add(c.gitPath, c.View.Grants.Layout.Checkout.Repository().Folders()...)
	add(c.workspacePath, c.root)
	add(c.hostPath, "/dev/shm")
	add(ignore, neverKeyed...)
	add(ignore, c.Unkeyed...)
	addTools(func(*access.Access, toolFolder) {}, func(t *spec.Tool) []string { return t.Unkeyed })
	addTools(c.download, func(t *spec.Tool) []string { return t.Downloads })
	addTools(c.installedPackage, func(t *spec.Tool) []string { return t.Packages })
	addTools(c.toolFile, func(t *spec.Tool) []string { return t.Folders })
	add(c.hostPath, toolchain.LocalFolder)
	add(c.systemPath, toolchain.SystemFolders...)
	add(c.hostPath, "/")
	return all
}

// Trace classifies all that an observed step did. It fails if the step ran a tool that does not tell its version,
// or changed the repository.
func Trace(ctx context.Context, in Input) (*Reads, error) {
	c := newClassifier(ctx, in)
	if err := c.findTools(); err != nil {
		return nil, err
	}
	c.skims = skimmable(in, c.installs)
	c.findQuestions()
	apply(c, rules(c))
	c.finishGit()
	c.finishTimes()
	slices.SortStableFunc(c.out.Downloads, func(a, b readset.Read) int { return paths.Depth(a.Path) - paths.Depth(b.Path) })
	return &c.out, c.err
}

// Workspace classifies only the accesses within the workspace.
func Workspace(ctx context.Context, in Input) *Reads {
	c := newClassifier(ctx, in)
	apply(c, []rule{{c.root + "/.git", func(*access.Access) {}}, {c.root, c.workspacePath}})
	return &c.out
}

func apply(c *classifier, table []rule) {
	for i := range c.Trace.Accesses {
		a := &c.Trace.Accesses[i]
		if i := slices.IndexFunc(table, func(r rule) bool { return paths.Within(a.Path, r.root) }); i >= 0 {
			table[i].policy(a)
		}
	}
}
