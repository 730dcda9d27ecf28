package workspace

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

const maxOperations = 100_000_000

//go:embed star tools.star
var shipped embed.FS

// An interpreter runs Starlark files, and those that they load.
type interpreter struct {
	files    *projectFiles
	thread   *starlark.Thread
	builtins starlark.StringDict
	modules  map[string]starlark.StringDict
	loading  []string // the chain of files being run
}

func newInterpreter(files *projectFiles, builtins starlark.StringDict) *interpreter {
	in := &interpreter{files: files, builtins: builtins, modules: map[string]starlark.StringDict{}}
	in.thread = &starlark.Thread{Load: in.load, OnMaxSteps: func(t *starlark.Thread) {
		t.Cancel("past the limit of 10^8 operations; look for a loop that does not end")
	}}
	in.thread.SetMaxExecutionSteps(maxOperations)
	return in
}

func (in *interpreter) exec(file string, source []byte) (starlark.StringDict, error) {
	in.loading = append(in.loading, file)
	defer func() { in.loading = in.loading[:len(in.loading)-1] }()
	program, err := compile(in.files, in.builtins, file, source)
	if err != nil {
		return nil, locate(err)
	}
	globals, err := program.Init(in.thread, in.builtins)
	if err != nil {
		return nil, locate(err)
	}
	globals.Freeze()
	return globals, nil
}

// load runs the file that a load statement names, once.
func (in *interpreter) load(_ *starlark.Thread, module string) (starlark.StringDict, error) {
	file, err := in.moduleFile(module)
	if err != nil {
		return nil, err
	}
	if globals, ok := in.modules[file]; ok {
		return globals, nil
	}
	if i := slices.Index(in.loading, file); i >= 0 {
		return nil, fmt.Errorf("files load each other: %s -> %s", strings.Join(in.loading[i:], " -> "), file)
	}
	var source []byte
	if strings.HasPrefix(module, shippedPrefix) {
		source, err = readShipped(file)
	} else if source, err = in.files.options.Read(file); errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no file %s", file)
	}
	if err != nil {
		return nil, err
	}
	in.modules[file], err = in.exec(file, source)
	return in.modules[file], err
}

func (in *interpreter) moduleFile(module string) (string, error) {
	if strings.HasPrefix(module, shippedPrefix) {
		return module, nil
	}
	if strings.HasPrefix(module, "@") {
		return "", errors.New("only " + shippedPrefix + " and files in the workspace can be loaded")
	}
	return resolvePath(path.Dir(in.loading[len(in.loading)-1]), module)
}

func readShipped(file string) ([]byte, error) {
	source, err := shipped.ReadFile("star/" + strings.TrimPrefix(file, shippedPrefix))
	if err == nil {
		return source, nil
	}
	entries, _ := shipped.ReadDir("star")
	var names []string
	for _, entry := range entries {
		if !entry.IsDir() {
			names = append(names, shippedPrefix+entry.Name())
		}
	}
	return nil, fmt.Errorf("tq ships only %s", strings.Join(names, ", "))
}

// caller returns where the user's own code led to the running builtin.
func (in *interpreter) caller() string {
	var pos syntax.Position
	for depth := 1; depth < in.thread.CallStackDepth(); depth++ {
		if pos = in.thread.CallFrame(depth).Pos; isUsers(pos) {
			break
		}
	}
	return fileLine(pos)
}
