package workspace

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

// longSource is the size from which compiling a WORKSPACE shows in a run with nothing to do.
const longSource = 16 << 10

var dialect = &syntax.FileOptions{Set: true, While: true, TopLevelControl: true, GlobalReassign: true}

// compile spares the work for a long WORKSPACE that an earlier run has compiled.
func compile(files *projectFiles, builtins starlark.StringDict, file string, source []byte) (*starlark.Program, error) {
	if file != files.workspace || len(source) < longSource || files.options.Derived == nil {
		return compileAnew(builtins, file, source)
	}
	saved := files.options.Derived("compiled", file)
	header := fmt.Sprintf("%s %x %v %v %d\n", file, sha256.Sum256(source), builtins.Keys(), *dialect, starlark.CompilerVersion)
	kept, _ := saved.Load()
	if code, ok := strings.CutPrefix(kept, header); ok {
		return starlark.CompiledProgram(strings.NewReader(code))
	}
	program, err := compileAnew(builtins, file, source)
	if code := bytes.NewBufferString(header); err == nil && program.Write(code) == nil {
		saved.Save(code.String())
	}
	return program, err
}

func compileAnew(builtins starlark.StringDict, file string, source []byte) (*starlark.Program, error) {
	if bytes.HasPrefix(source, []byte{0xff, 0xfe}) || bytes.HasPrefix(source, []byte{0xfe, 0xff}) {
		return nil, errorAt(file+":1", "this file is in UTF-16; save it as UTF-8")
	}
	_, program, err := starlark.SourceProgramOptions(dialect, file, plainText(source), builtins.Has)
	return program, err
}
