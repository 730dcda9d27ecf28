// Package launch works out the world in which a step runs on this machine: its variables,
// the host paths that it may use, and its caches.
package launch

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/hostpath"

	"github.com/tq/tq/actions/internal/fingerprint"
	"github.com/tq/tq/actions/internal/git"
	"github.com/tq/tq/actions/readset"

	"github.com/tq/tq/actions/internal/env"
	"github.com/tq/tq/actions/internal/toolchain"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/fsutil"
)

// A Setup is what a sandbox needs to know, beyond the command and what to hide.
type Setup struct {
	Env      map[string]string
	Writable []string       // host paths
	Exposed  []string       // host paths that a private /tmp must not hide
	Mounts   []access.Mount // writable host folders that lie in the workspace
	Caches   []access.Mount // one with no Source is not mounted; in place none has one

	Unkeyed   []string // the host paths that the step is given outside its key
	ToolCache string   // the folder of the tools' own caches
	// Inherited is the reads on which the content of its caches rests.
	Inherited readset.Set

	// TempFlags is the options by which tools that ignore TMPDIR are told of it.
	TempFlags map[string]string
	// ToolEnv is what each tool has added to Env, as NAME=value.
	ToolEnv map[*spec.Tool][]string

	kept        string            // the folder that holds Caches, if they may serve a later run
	generations map[string]string // by tool, the caches that serve one state of its unhashed files
	gitLog      string
}

// A Request is one step that is about to run.
type Request struct {
	Today    *fingerprint.Fingerprinter
	View     *view.View
	Env      env.Sources
	Tools    toolchain.Finder
	Dirs     *CacheDirs
	InPlace  bool
	Observed bool
	Secret   bool // a secret can reach it, which must not stay in any cache
}

// Prepare makes the folders that the step needs, and says what it gets.
func Prepare(ctx context.Context, r Request) (s Setup, err error) {
	g := r.View.Grants
	if err := s.addCaches(r); err != nil {
		return s, err
	}
	if err := s.addToolCaches(r); err != nil {
		return s, err
	}
	own := slices.AppendSeq([]string{s.ToolCache}, maps.Values(s.generations))
	s.Unkeyed = slices.Concat(own, []string{r.Dirs.StoreDir}, g.UnkeyedHost, g.Writable)
	downloads, err := buildEnv(ctx, r, &s)
	if err != nil {
		return s, err
	}
	if !r.Observed {
		dir, err := s.addGitStandIn(r)
		if err != nil {
			return s, err
		}
		own = append(own, dir...)
	}
	for _, path := range slices.Concat(own, downloads, g.Writable) {
		if _, err := os.Lstat(path); err != nil && os.MkdirAll(path, 0o777) != nil {
			continue // the step will say so, if it needs the folder
		}
		if inside, ok := g.Layout.Checkout.Rel(path); ok {
			s.Mounts = append(s.Mounts, access.Mount{Source: path, Target: inside})
		} else {
			s.Writable = append(s.Writable, path)
		}
	}
	s.Exposed = topTempFolders(slices.Concat(s.Exposed, r.Tools.SearchPath(r.View.Reader).Dirs, s.Unkeyed, own, g.Layout.Checkout.Repository().Folders(), []string{g.Layout.Checkout.Root}))
	return s, nil
}

// buildEnv fills in the variables, with the host paths that they name. It returns the folders of downloads that the step may write.
func buildEnv(ctx context.Context, r Request, s *Setup) (downloads []string, _ error) {
	s.Env = map[string]string{"PATH": r.Env.Path()}
	maps.Copy(s.Env, git.StepEnv)
	s.ToolEnv, s.TempFlags = map[*spec.Tool][]string{}, map[string]string{}
	keyed, network := r.Env.Keyed(), r.Env.Network()
	for _, tool := range r.Tools.Tools() {
		in := r.Tools.Install(r.View.Reader, tool)
		if in == nil {
			continue
		}
		settings := in.Settings(ctx, s.cacheOf(tool))
		maps.Copy(s.Env, settings.Env)
		maps.Copy(s.TempFlags, tool.TempFlags)
		for _, set := range []map[string]string{settings.Env, settings.Flags} {
			for name, value := range set {
				s.ToolEnv[tool] = append(s.ToolEnv[tool], name+"="+value)
			}
		}
		for name, flags := range settings.Flags {
			keyed[name] = strings.TrimSpace(flags + " " + keyed[name])
		}
		s.Exposed = append(slices.AppendSeq(s.Exposed, maps.Values(settings.Env)), settings.Downloads...)
		if r.Env.Step.Network {
			own, err := in.NetworkEnv(ctx)
			if err != nil {
				return nil, err
			}
			maps.Copy(network, own)
			downloads = append(downloads, settings.Downloads...)
		}
	}
	for _, value := range network {
		if hostpath.IsAbs(value) && value != "/" { // a file of certificates or credentials
			s.Unkeyed = append(s.Unkeyed, hostpath.Clean(value), fsutil.RealPath(hostpath.Clean(value)))
		}
	}
	for _, env := range []map[string]string{network, keyed, r.Env.Unkeyed()} {
		maps.Copy(s.Env, env)
	}
	return downloads, nil
}

// topTempFolders returns the topmost folders under /tmp and its likes that lead to paths, so
// that a project there has the same neighbours in the sandbox as it would anywhere.
func topTempFolders(paths []string) (tops []string) {
	for _, path := range paths {
		for _, temp := range []string{"/tmp/", "/var/tmp/", "/dev/shm/"} {
			rest, ok := strings.CutPrefix(path, temp)
			if name, _, _ := strings.Cut(rest, "/"); ok && !slices.Contains(tops, temp+name) {
				if _, err := os.Lstat(temp + name); err == nil {
					tops = append(tops, temp+name)
				}
			}
		}
	}
	return tops
}
