package outline

import (
	"go/ast"
	"go/token"
	"iter"
	"slices"
)

// A Graph links the declarations in a package's test files by the names that they mention. Test files
// have no coverage counters, so this is how tq learns which of their functions a test may run. It
// ignores scopes, which can add needless links but never miss one.
type Graph struct {
	declared map[string][]declaration
	shared   []declaration // may run whichever test is chosen
}

type declaration struct {
	syntax   ast.Node
	function *Function // nil for a type or a variable
}

// NewGraph links the test files of one package, its external tests included.
func NewGraph(files []*Outline) *Graph {
	g := &Graph{declared: map[string][]declaration{}}
	defined := map[[2]string]bool{}
	for _, file := range files {
		for _, decl := range file.syntax.Decls {
			decl, ok := decl.(*ast.GenDecl)
			if ok && decl.Tok == token.VAR {
				g.shared = append(g.shared, declaration{syntax: decl})
			} else if ok && decl.Tok != token.IMPORT {
				g.declare(decl, func(name string) { defined[[2]string{file.syntax.Name.Name, name}] = true })
			}
		}
	}
	for _, file := range files {
		for i := range file.Functions {
			f := &file.Functions[i]
			d, name := declaration{f.syntax, f}, f.syntax.Name.Name
			shared := name == "init" || name == "TestMain"
			if f.syntax.Recv != nil {
				// Treat a method as reachable from its type's name, since any interface may call it.
				name = receiver(f.syntax)
				shared = !defined[[2]string{file.syntax.Name.Name, name}]
			}
			g.declared[name] = append(g.declared[name], d)
			if shared {
				g.shared = append(g.shared, d)
			}
		}
	}
	return g
}

func (g *Graph) declare(decl *ast.GenDecl, define func(typeName string)) {
	for _, spec := range decl.Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			g.declared[spec.Name.Name] = append(g.declared[spec.Name.Name], declaration{syntax: spec})
			if !spec.Assign.IsValid() {
				define(spec.Name.Name)
			}
		case *ast.ValueSpec:
			for _, name := range spec.Names {
				// A constant may take its type from an earlier line of its group.
				g.declared[name.Name] = append(g.declared[name.Name], declaration{syntax: decl})
			}
		}
	}
}

// Shared returns the functions that may run whichever test is chosen.
func (g *Graph) Shared() []*Function { return g.reachable(g.shared) }

// From returns a test's own function, and all that it may call.
func (g *Graph) From(test string) []*Function { return g.reachable(g.declared[test]) }

func (g *Graph) reachable(from []declaration) (functions []*Function) {
	followed, visited := map[string]bool{}, map[ast.Node]bool{}
	for queue := slices.Clone(from); len(queue) > 0; queue = queue[1:] {
		d := queue[0]
		if visited[d.syntax] {
			continue
		}
		visited[d.syntax] = true
		if d.function != nil {
			functions = append(functions, d.function)
		}
		for name := range names(d.syntax) {
			if !followed[name] {
				followed[name], queue = true, append(queue, g.declared[name]...)
			}
		}
	}
	return functions
}

func names(root ast.Node) iter.Seq[string] {
	return func(yield func(string) bool) {
		for node := range ast.Preorder(root) {
			if id, ok := node.(*ast.Ident); ok && !yield(id.Name) {
				return
			}
		}
	}
}
