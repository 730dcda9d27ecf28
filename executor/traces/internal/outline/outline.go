// Package outline splits a source file into function bodies and everything else, so that an edit can be
// attributed to one or the other.
package outline

import (
	"crypto/sha256"
	"fmt"
	"go/ast"
)

// An Outline holds the hashes of the parts of one file.
type Outline struct {
	// Declarations is the hash of all that is in no function.
	Declarations string
	Functions    []Function
	// Indivisible is set for a file that cannot be split, such as one that uses cgo.
	Indivisible bool

	syntax *ast.File // of a Go file
}

// A Function is a function or method with a body, and the literals within it.
type Function struct {
	Name        string // F or T.M; a repeat, as of init, ends in #2
	Hash        string
	First, Last int  // lines
	Entry       bool // go test calls it: a test, fuzz target, example or benchmark

	syntax *ast.FuncDecl
}

// Hashes returns those of the functions, by name. The outline may be nil.
func (o *Outline) Hashes() map[string]string {
	hashes := map[string]string{}
	if o != nil {
		for _, f := range o.Functions {
			hashes[f.Name] = f.Hash
		}
	}
	return hashes
}

// A counter numbers the repeats of names.
type counter map[string]int

func (c counter) unique(name string) string {
	if c[name]++; c[name] > 1 {
		return fmt.Sprintf("%s#%d", name, c[name])
	}
	return name
}

func hash(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
