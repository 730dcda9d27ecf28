package workspace

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"go.starlark.net/lib/json"
	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/tq/tq/actions/spec"
)

const (
	maxSteps      = 100_000
	maxOperations = 100_000_000

	shippedPrefix = "@tq//"
)

//go:embed star tools.star
var shipped embed.FS

// A loader holds the state of one load.
type loader struct {
	options  Options
	file     string // the WORKSPACE's name
	thread   *starlark.Thread
	builtins starlark.StringDict
	modules  map[string]starlark.StringDict
	loading  []string // the chain of files being run

	project      *spec.Project
	stepDefs     []*stepDef // one for each of project.Steps
	serviceDefs  []*stepDef
	byName       map[string]*stepDef
	defaults     []starlark.Tuple
	workspacePos string
	modePos      map[string]string
	oddFiles     map[string]bool // what glob() returned that would not match itself as a pattern
}

func newLoader(root, file string, options Options) *loader {
	l := &loader{
		options:  options,
		file:     file,
		modules:  map[string]starlark.StringDict{},
		project:  &spec.Project{Root: root, Modes: map[string]*spec.Mode{}},
		byName:   map[string]*stepDef{},
		modePos:  map[string]string{},
		oddFiles: map[string]bool{},
	}
	l.thread = &starlark.Thread{Load: l.load, OnMaxSteps: func(t *starlark.Thread) {
		t.Cancel("past the limit of 10^8 operations; look for a loop that does not end")
	}}
	l.thread.SetMaxExecutionSteps(maxOperations)
	l.builtins = starlark.StringDict{
		"step":      definer("step", l.step),
		"suite":     definer("suite", l.suite),
		"service":   definer("service", l.service),
		"mode":      definer("mode", l.mode),
		"tool":      definer("tool", l.tool),
		"workspace": starlark.NewBuiltin("workspace", l.workspace),
		"glob":      starlark.NewBuiltin("glob", l.glob),
		"read":      starlark.NewBuiltin("read", l.read),
		"json":      json.Module,

		"_node_folders": starlark.NewBuiltin("node_workspace", l.nodeFolders),
		"_package":      starlark.NewBuiltin("_package", l.definePackage),
		"_find":         starlark.NewBuiltin("_find", find),
		"_decode":       starlark.NewBuiltin("_decode", l.decode),
		"_go_builds":    starlark.NewBuiltin("_go_builds", l.goBuilds),
		"_os":           starlark.String(runtime.GOOS),
	}
	return l
}

func (l *loader) addShippedTools() error {
	source, err := shipped.ReadFile("tools.star")
	if err == nil {
		_, err = l.exec(shippedPrefix+"tools.star", source)
	}
	return err
}

func (l *loader) exec(file string, source []byte) (starlark.StringDict, error) {
	l.loading = append(l.loading, file)
	defer func() { l.loading = l.loading[:len(l.loading)-1] }()
	program, err := l.compile(file, source)
	if err != nil {
		return nil, locate(err)
	}
	globals, err := program.Init(l.thread, l.builtins)
	if err != nil {
		return nil, locate(err)
	}
	globals.Freeze()
	return globals, nil
}

// load runs the file that a load statement names, once.
func (l *loader) load(_ *starlark.Thread, module string) (starlark.StringDict, error) {
	file, err := l.moduleFile(module)
	if err != nil {
		return nil, err
	}
	if globals, ok := l.modules[file]; ok {
		return globals, nil
	}
	if i := slices.Index(l.loading, file); i >= 0 {
		return nil, fmt.Errorf("files load each other: %s -> %s", strings.Join(l.loading[i:], " -> "), file)
	}
	var source []byte
	if strings.HasPrefix(module, shippedPrefix) {
		source, err = readShipped(file)
	} else if source, err = l.options.Read(file); errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no file %s", file)
	}
	if err != nil {
		return nil, err
	}
	l.modules[file], err = l.exec(file, source)
	return l.modules[file], err
}

func (l *loader) moduleFile(module string) (string, error) {
	if strings.HasPrefix(module, shippedPrefix) {
		return module, nil
	}
	if strings.HasPrefix(module, "@") {
		return "", errors.New("only " + shippedPrefix + " and files in the workspace can be loaded")
	}
	return resolvePath(path.Dir(l.loading[len(l.loading)-1]), module)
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
func (l *loader) caller() string {
	var pos syntax.Position
	for depth := 1; depth < l.thread.CallStackDepth(); depth++ {
		if pos = l.thread.CallFrame(depth).Pos; isUsers(pos) {
			break
		}
	}
	return fileLine(pos)
}

func isUsers(pos syntax.Position) bool {
	return pos.Line > 0 && !strings.HasPrefix(pos.Filename(), shippedPrefix)
}

func fileLine(pos syntax.Position) string {
	return pos.Filename() + ":" + strconv.Itoa(int(pos.Line))
}

// A locatedError starts with its FILE:LINE.
type locatedError struct{ error }

func (e locatedError) Unwrap() error { return e.error }

func errorAt(pos, format string, args ...any) error {
	return locatedError{fmt.Errorf("%s: %w", pos, fmt.Errorf(format, args...))}
}

// locate gives an error of Starlark's the innermost position in the user's code.
func locate(err error) error {
	if inner, ok := errors.AsType[locatedError](err); ok {
		return inner
	}
	if e, ok := errors.AsType[*starlark.EvalError](err); ok {
		var places []string
		for _, frame := range slices.Backward(e.CallStack) {
			if isUsers(frame.Pos) {
				places = append(places, fileLine(frame.Pos))
			}
		}
		if len(places) == 0 {
			return e
		}
		trail := strings.Join(slices.Concat([]string{""}, places[1:]), "\n  from ")
		return errorAt(places[0], "%s%s", strings.TrimPrefix(e.Msg, "fail: "), trail)
	}
	if list, ok := errors.AsType[resolve.ErrorList](err); ok {
		return errorAt(fileLine(list[0].Pos), "%s%s", list[0].Msg, adviceOn(list[0].Msg))
	}
	if e, ok := errors.AsType[syntax.Error](err); ok {
		return errorAt(fileLine(e.Pos), "%s (column %d)", e.Msg, e.Pos.Col)
	}
	return err
}
