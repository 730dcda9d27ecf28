package gotest

import (
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/tq/tq/executor/traces/internal/subject"
	"github.com/tq/tq/executor/traces/recording"
	"github.com/tq/tq/internal/paths"
)

// A goPackage is a package with tests, and how its test binary uses the workspace's Go files.
type goPackage struct {
	importPath, dir string
	covered         []string          // import paths
	aspects         map[string]string // by workspace path; any other file counts whole
	profiled        map[string]string // the workspace path of a file, by its name in a coverage profile
	imported        map[string]bool   // the folders that are listed only for their Go files
	testFiles       []string
	outside         string // a package that is built from files which no trace can hold
}

// narrow says how much of what the build read counts.
func (p *goPackage) narrow(files *subject.Files, u subject.Use) subject.Use {
	if aspect, ok := p.aspects[u.File.Path]; ok {
		u.File = files.Narrow(u.File, aspect)
	}
	if u.Listing.Path != p.dir && p.imported[u.Listing.Path] {
		u.Listing.Aspect = recording.Search
	}
	return u
}

type listed struct {
	ImportPath, Dir, Name                              string
	Deps                                               []string
	GoFiles, IgnoredGoFiles, TestGoFiles, XTestGoFiles []string
	EmbedFiles, TestEmbedFiles, XTestEmbedFiles        []string
	Module                                             *listedModule
}

type listedModule struct {
	Main    bool
	Version string
	Replace *listedModule
}

const listedFields = "ImportPath,Dir,Name,Deps,GoFiles,IgnoredGoFiles,TestGoFiles,XTestGoFiles,EmbedFiles,TestEmbedFiles,XTestEmbedFiles,Module"

// editable reports whether the module is a folder of the user's, and not a download.
func (m *listedModule) editable() bool {
	return m != nil && (m.Main || m.Replace != nil && m.Replace.Version == "")
}

// packages asks the go command which of the step's packages have tests.
func (r *runner) packages(ctx context.Context, patterns []string) ([]*goPackage, error) {
	s, c := r.s, r.command
	a, err := s.MustPass(ctx, "go list", &subject.Command{Args: slices.Concat([]string{c.program, "list", "-test", "-deps", "-json=" + listedFields}, c.build, patterns)})
	if err != nil {
		return nil, err
	}
	defer a.Discard()
	out, err := a.Stdout()
	if err != nil {
		return nil, err
	}
	defer out.Close()
	all := map[string]*listed{}
	var mains []*listed
	for decoder := json.NewDecoder(out); decoder.More(); {
		l := &listed{}
		if err := decoder.Decode(l); err != nil {
			return nil, subject.Refuse("go list printed something else than packages: %w", err)
		}
		if all[l.ImportPath] = l; l.Name == "main" && strings.HasSuffix(l.ImportPath, ".test") {
			mains = append(mains, l)
		}
	}
	var packages []*goPackage
	for _, main := range mains {
		p := &goPackage{importPath: strings.TrimSuffix(main.ImportPath, ".test"), aspects: map[string]string{}, profiled: map[string]string{}, imported: map[string]bool{}}
		var inside bool
		if p.dir, inside = paths.Rel(s.Files.Root, main.Dir); !inside {
			return nil, subject.Refuse("the package %s lies outside the workspace", p.importPath)
		}
		for _, name := range main.Deps {
			if dep := all[name]; dep != nil {
				p.link(s.Files.Root, dep)
			}
		}
		packages = append(packages, p)
	}
	return packages, nil
}

func (p *goPackage) link(root string, dep *listed) {
	importPath, _, _ := strings.Cut(dep.ImportPath, " [") // a variant, built for this test
	dir, inside := paths.Rel(root, dep.Dir)
	if !inside && dep.Module.editable() {
		p.outside = importPath
	}
	if !inside || !dep.Module.editable() {
		return
	}
	// Of the ways in which a file is used, the one that depends on the most of it holds.
	order := []string{"", recording.Header, recording.Declarations, recording.Content}
	use := func(aspect string, lists ...[]string) {
		for _, name := range slices.Concat(lists...) {
			if name = path.Join(dir, name); slices.Index(order, aspect) > slices.Index(order, p.aspects[name]) {
				p.aspects[name] = aspect
			}
		}
	}
	use(recording.Header, dep.IgnoredGoFiles, dep.TestGoFiles, dep.XTestGoFiles)
	use(recording.Declarations, dep.GoFiles)
	p.imported[dir] = len(dep.EmbedFiles) == 0
	use(recording.Content, dep.EmbedFiles, dep.TestEmbedFiles, dep.XTestEmbedFiles)
	for _, name := range dep.GoFiles {
		if strings.HasSuffix(name, "_test.go") {
			p.testFiles = append(p.testFiles, path.Join(dir, name))
			continue
		}
		if p.profiled[importPath+"/"+name] = path.Join(dir, name); !slices.Contains(p.covered, importPath) {
			p.covered = append(p.covered, importPath)
		}
	}
}
