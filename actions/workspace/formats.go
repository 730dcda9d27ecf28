package workspace

import (
	"encoding/json"
	"fmt"
	"go/build"
	"path"
	"regexp"
	"sync"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	starjson "go.starlark.net/lib/json"
	"go.starlark.net/starlark"
	"go.yaml.in/yaml/v3"

	"github.com/tq/tq/internal/hostpath"
)

// These built-ins let the shipped files read a project's own. They are not for users.

var compiled sync.Map

// _find(pattern, text) returns each match of a regular expression, or of its last group.
func find(_ *starlark.Thread, b *starlark.Builtin, positional starlark.Tuple, args []starlark.Tuple) (starlark.Value, error) {
	var pattern, text string
	if err := starlark.UnpackPositionalArgs(b.Name(), positional, args, 2, &pattern, &text); err != nil {
		return nil, err
	}
	once, _ := compiled.LoadOrStore(pattern, sync.OnceValues(func() (*regexp.Regexp, error) { return regexp.Compile(pattern) }))
	expression, err := once.(func() (*regexp.Regexp, error))()
	if err != nil {
		return nil, err
	}
	var found []starlark.Value
	for _, match := range expression.FindAllStringSubmatch(text, -1) {
		found = append(found, starlark.String(match[len(match)-1]))
	}
	return starlark.NewList(found), nil
}

// _decode(file) returns the table in a file of TOML, YAML, or JSON with comments.
func (f *projectFiles) decode(thread *starlark.Thread, b *starlark.Builtin, positional starlark.Tuple, args []starlark.Tuple) (starlark.Value, error) {
	var file string
	if err := starlark.UnpackPositionalArgs(b.Name(), positional, args, 1, &file); err != nil {
		return nil, err
	}
	data, err := f.options.Read(file)
	if err == nil {
		data, err = asJSON(path.Ext(file), plainText(data))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return starlark.Call(thread, starjson.Module.Members["decode"], starlark.Tuple{starlark.String(data)}, nil)
}

func asJSON(extension string, data []byte) (_ []byte, err error) {
	table := map[string]any{}
	switch extension {
	case ".toml":
		err = toml.Unmarshal(data, &table)
	case ".yml", ".yaml":
		err = yaml.Unmarshal(data, &table)
	default:
		if data, err = hujson.Standardize(append(data, '\n')); err == nil {
			err = json.Unmarshal(data, &table)
		}
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(table)
}

// _go_builds(file) reports whether a Go file's constraints let it be built here.
func (f *projectFiles) goBuilds(_ *starlark.Thread, b *starlark.Builtin, positional starlark.Tuple, args []starlark.Tuple) (starlark.Value, error) {
	var file string
	if err := starlark.UnpackPositionalArgs(b.Name(), positional, args, 1, &file); err != nil {
		return nil, err
	}
	ok, err := build.Default.MatchFile(hostpath.Join(f.root, path.Dir(file)), path.Base(file))
	return starlark.Bool(ok || err != nil), nil // go test reports a file that cannot be read
}
