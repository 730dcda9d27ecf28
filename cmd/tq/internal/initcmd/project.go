package initcmd

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/internal/command"
	"github.com/tq/tq/internal/hostpath"
)

// A project is the folder that gets a WORKSPACE.
type project struct{ root string }

func (p project) has(path string) bool {
	_, err := os.Lstat(hostpath.Join(p.root, path))
	return err == nil
}

func (p project) read(path string) ([]byte, error) { return os.ReadFile(hostpath.Join(p.root, path)) }

func (p project) options() workspace.Options {
	return workspace.Options{Glob: actions.OpenCheckout(p.root, command.Environ()).Glob, Read: p.read}
}

// load loads source as if it were the project's file of that name.
func (p project) load(name, source string) (*spec.Project, error) {
	options := p.options()
	options.Read = func(path string) ([]byte, error) {
		if path == name {
			return []byte(source), nil
		}
		return p.read(path)
	}
	return workspace.Load(hostpath.Join(p.root, name), options)
}

// draft returns a WORKSPACE that loads.
func (p project) draft(name string) (workspace.Draft, error) {
	draft, err := workspace.DraftWorkspace(p.root, p.options(), p.defaultBranch())
	if err != nil {
		return draft, err
	}
	if draft.Text == "" {
		return draft, errors.New("found nothing to run here: no Go, Node, Python, Rust, Maven, Gradle or CMake project, and no build or test for make, just or task.\n" +
			"Start in the project's root, or write a file " + name + ` with one line: step("test", cmd = "your test command")`)
	}
	if _, err := p.load(name, draft.Text); err != nil {
		return draft, fmt.Errorf("wrote nothing, as the %s for this project would not load: %w\nMend this draft and save it:\n\n%s", name, err, draft.Text)
	}
	return draft, nil
}

// defaultBranch returns the branch that origin's HEAD names, or "" if git knows none.
func (p project) defaultBranch() string {
	out, _ := exec.Command("git", "-C", p.root, "symbolic-ref", "refs/remotes/origin/HEAD").Output()
	return strings.TrimPrefix(strings.TrimSpace(string(out)), "refs/remotes/origin/")
}
