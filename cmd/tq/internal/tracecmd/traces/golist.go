package traces

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A goPackage is a package with tests, and how its test binary uses the workspace's Go files.
type goPackage struct {
	importPath, dir string
	covered         []string          // import paths
	aspects         map[string]string // by workspace path; any other file counts whole
	profiled        map[string]string // the workspace path of a file, by its name in a coverage profile
	testFiles       []string
	outside         string // a package that is built from files which no trace can hold
}

func (p *goPackage) aspectOf(name string) string {
	if aspect, ok := p.aspects[name]; ok {
		return aspect
	}
	return content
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
func (s *subject) packages(ctx context.Context, c *goCommand) ([]*goPackage, error) {
	a, err := s.mustPass(ctx, "go list", attempt{cmd: slices.Concat([]string{c.program, "list", "-test", "-deps", "-json=" + listedFields}, c.build, c.patterns)})
	if err != nil {
		return nil, err
	}
	defer a.discard()
	out, err := os.Open(filepath.Join(a.logs, "stdout"))
	if err != nil {
		return nil, err
	}
	defer out.Close()
	all := map[string]*listed{}
	var mains []*listed
	for decoder := json.NewDecoder(out); decoder.More(); {
		l := &listed{}
		if err := decoder.Decode(l); err != nil {
			return nil, refusal{fmt.Errorf("go list printed something else than packages: %w", err)}
		}
		if all[l.ImportPath] = l; l.Name == "main" && strings.HasSuffix(l.ImportPath, ".test") {
			mains = append(mains, l)
		}
	}
	var packages []*goPackage
	for _, main := range mains {
		p := &goPackage{importPath: strings.TrimSuffix(main.ImportPath, ".test"), aspects: map[string]string{}, profiled: map[string]string{}}
		var inside bool
		if p.dir, inside = s.tree.relative(main.Dir); !inside {
			return nil, refusal{fmt.Errorf("the package %s lies outside the workspace", p.importPath)}
		}
		for _, name := range main.Deps {
			if dep := all[name]; dep != nil {
				p.link(s.tree, dep)
			}
		}
		packages = append(packages, p)
	}
	return packages, nil
}

func (p *goPackage) link(t *tree, dep *listed) {
	importPath, _, _ := strings.Cut(dep.ImportPath, " [") // a variant, built for this test
	dir, inside := t.relative(dep.Dir)
	if !inside && dep.Module.editable() {
		p.outside = importPath
	}
	if !inside || !dep.Module.editable() {
		return
	}
	// Of the ways in which a file is used, the one that depends on the most of it holds.
	order := []string{"", header, declarations, content}
	use := func(aspect string, lists ...[]string) {
		for _, name := range slices.Concat(lists...) {
			if name = path.Join(dir, name); slices.Index(order, aspect) > slices.Index(order, p.aspects[name]) {
				p.aspects[name] = aspect
			}
		}
	}
	use(header, dep.IgnoredGoFiles, dep.TestGoFiles, dep.XTestGoFiles)
	use(declarations, dep.GoFiles)
	use(content, dep.EmbedFiles, dep.TestEmbedFiles, dep.XTestEmbedFiles)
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
