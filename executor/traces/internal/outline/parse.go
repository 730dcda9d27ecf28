package outline

import (
	"path"
)

var parsers = map[string]func(name string, source []byte) (*Outline, error){
	".go": parseGo, ".py": parsePython, ".js": parseBlocks, ".mjs": parseBlocks, ".cjs": parseBlocks,
}

// Knows reports whether a file is in a language that can be split.
func Knows(name string) bool { return parsers[path.Ext(name)] != nil }

// Parse outlines a file.
func Parse(name string, source []byte) (*Outline, error) {
	if !Knows(name) {
		return &Outline{Indivisible: true}, nil
	}
	return parsers[path.Ext(name)](name, source)
}
