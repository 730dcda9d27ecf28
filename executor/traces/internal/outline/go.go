package outline

import (
	"bytes"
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

type span struct{ from, to token.Pos }

// parseGo outlines a file. Its name says whether it holds tests. Any edit that changes what the file
// compiles to, apart from line numbers, changes one of the hashes.
func parseGo(name string, source []byte) (*Outline, error) {
	positions := token.NewFileSet()
	syntax, err := parser.ParseFile(positions, name, source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	o, file := &Outline{syntax: syntax}, positions.File(syntax.Pos())
	o.Indivisible = slices.ContainsFunc(syntax.Imports, func(spec *ast.ImportSpec) bool { return strings.Trim(spec.Path.Value, "\"`") == "C" })
	var spans []span
	seen := counter{}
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
		f.Name = seen.unique(f.Name)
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
