// Package gosource splits Go source into function bodies and everything else, so that an edit can be
// attributed to one or the other. Any edit that changes what a file compiles to, apart from line
// numbers, changes one of the hashes in its Outline.
package gosource

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"go/ast"
	"go/build/constraint"
	"go/parser"
	"go/scanner"
	"go/token"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// An Outline holds the hashes of the parts of one file.
type Outline struct {
	// Declarations is the hash of all but function bodies, tests and plain comments.
	Declarations string
	Functions    []Function
	// Indivisible is set for a file that cannot be split: it uses cgo, or has //line directives.
	Indivisible bool

	syntax *ast.File
}

// A Function is a function or method with a body, and the literals within it.
type Function struct {
	Name        string // F or T.M; a repeat, as of init, ends in #2
	Hash        string
	First, Last int  // lines
	Entry       bool // go test calls it: a test, fuzz target, example or benchmark

	syntax *ast.FuncDecl
}

type span struct{ from, to token.Pos }

// Parse outlines a file. Its name says whether it holds tests.
func Parse(name string, source []byte) (*Outline, error) {
	positions := token.NewFileSet()
	syntax, err := parser.ParseFile(positions, name, source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	o, file := &Outline{syntax: syntax}, positions.File(syntax.Pos())
	o.Indivisible = slices.ContainsFunc(syntax.Imports, func(spec *ast.ImportSpec) bool { return strings.Trim(spec.Path.Value, "\"`") == "C" })
	var spans []span
	seen := map[string]int{}
	for _, decl := range syntax.Decls {
		decl, ok := decl.(*ast.FuncDecl)
		if !ok || decl.Body == nil {
			continue
		}
		f := Function{Name: decl.Name.Name, syntax: decl}
		own := span{decl.Body.Lbrace + 1, decl.Body.Rbrace}
		if decl.Recv != nil {
			f.Name = receiver(decl) + "." + f.Name
		} else if strings.HasSuffix(name, "_test.go") && isEntry(decl) {
			f.Entry, own = true, span{decl.Pos(), decl.End()}
		}
		seen[f.Name]++
		if seen[f.Name] > 1 {
			f.Name = fmt.Sprintf("%s#%d", f.Name, seen[f.Name])
		}
		f.Hash = hash(source[file.Offset(own.from):file.Offset(own.to)])
		f.First, f.Last = file.PositionFor(decl.Pos(), false).Line, file.PositionFor(decl.Body.Rbrace, false).Line
		o.Functions, spans = append(o.Functions, f), append(spans, own)
	}
	o.hashDeclarations(source, spans)
	return o, nil
}

func (o *Outline) hashDeclarations(source []byte, skip []span) {
	var s scanner.Scanner
	// The first file of every FileSet has the same base, so the parser's positions are valid here too.
	s.Init(token.NewFileSet().AddFile("", -1, len(source)), source, nil, scanner.ScanComments)
	var text []byte
	skipped := false
	for pos, kind, literal := s.Scan(); kind != token.EOF; pos, kind, literal = s.Scan() {
		for len(skip) > 0 && skip[0].to <= pos {
			skip = skip[1:]
		}
		if kind == token.COMMENT && strings.HasPrefix(literal[2:], "line ") {
			o.Indivisible = true
		}
		switch {
		case len(skip) > 0 && skip[0].from <= pos:
			skipped = true
		case kind == token.COMMENT && !isDirective(literal), kind == token.SEMICOLON && skipped:
		default:
			text, skipped = fmt.Appendf(text, "%s%q", kind, literal), false
		}
	}
	o.Declarations = hash(text)
}

func isDirective(comment string) bool {
	return strings.HasPrefix(comment, "//go:") || constraint.IsPlusBuild(comment)
}

func isEntry(decl *ast.FuncDecl) bool {
	name := decl.Name.Name
	if name == "TestMain" { // an ordinary test, if it takes a testing.T
		return slices.Contains(slices.Collect(names(decl.Type)), "T")
	}
	for _, prefix := range []string{"Test", "Fuzz", "Example", "Benchmark"} {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			next, _ := utf8.DecodeRuneInString(rest)
			return !unicode.IsLower(next)
		}
	}
	return false
}

// receiver returns the name of a method's type.
func receiver(decl *ast.FuncDecl) string {
	for _, field := range decl.Recv.List {
		for name := range names(field.Type) {
			return name
		}
	}
	return ""
}

// Header hashes the package name, directives and imports of a file. For a file that is not compiled,
// only those matter: they decide whether it should be, and whether the go command accepts it.
func Header(source []byte) string {
	syntax, err := parser.ParseFile(token.NewFileSet(), "", source, parser.ImportsOnly|parser.ParseComments|parser.SkipObjectResolution)
	if err != nil {
		return hash(source)
	}
	text := bytes.NewBufferString(syntax.Name.Name)
	for _, group := range syntax.Comments {
		for _, comment := range group.List {
			if isDirective(comment.Text) {
				fmt.Fprintf(text, "\n%s %t", comment.Text, comment.Pos() < syntax.Package)
			}
		}
	}
	for _, spec := range syntax.Imports {
		text.WriteString("\n" + spec.Path.Value)
	}
	return hash(text.Bytes())
}

func hash(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
