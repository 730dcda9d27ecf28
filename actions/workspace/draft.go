package workspace

import (
	"errors"
	"strings"

	"go.starlark.net/starlark"
)

// A Draft is a file that tq init may write, with what its user should know. The files in star/init make them.
type Draft struct {
	Text  string
	Notes []string
}

// DraftWorkspace returns a first WORKSPACE for the project at root. Its text is empty if there is nothing to run.
func DraftWorkspace(root string, options Options, defaultBranch string) (Draft, error) {
	return draft(root, options, "workspace", defaultBranch)
}

// A Workflow says what a CI job must do.
type Workflow struct {
	Provider      string // github or gitlab
	DefaultBranch string
	Version       string // of tq, for go install
	Remote        string // if empty, the provider's cache carries the store
}

// DraftWorkflow returns the file that runs tq in CI, with the tools that the project at root pins.
func DraftWorkflow(root string, options Options, w Workflow) (Draft, error) {
	return draft(root, options, w.Provider, w.DefaultBranch, w.Version, w.Remote)
}

// draft calls the function "draft" of a file, which returns a text and a list of notes.
func draft(root string, options Options, file string, texts ...string) (d Draft, _ error) {
	in := newLoader(root, "", options).interpreter
	globals, err := in.load(in.thread, shippedPrefix+"init/"+file+".star")
	if err != nil {
		return d, err
	}
	var args starlark.Tuple
	for _, text := range texts {
		args = append(args, starlark.String(text))
	}
	result, err := starlark.Call(in.thread, globals["draft"], args, nil)
	if err != nil {
		return d, errors.New(strings.TrimPrefix(err.Error(), "fail: "))
	}
	d.Text = string(result.(starlark.Tuple)[0].(starlark.String))
	d.Notes, err = toList(result.(starlark.Tuple)[1], toString)
	return d, err
}
