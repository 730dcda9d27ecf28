// Package initcmd is tq init, which writes a first WORKSPACE for the project in
// the current folder.
//
// It runs none of the project's code, writes only a WORKSPACE that loads, and
// never replaces a file.
package initcmd

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// Command returns tq init. version gives tq's own.
func Command(version func() string) *cobra.Command {
	var ci workspace.Workflow
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a first WORKSPACE for the project in this folder",
		Long: `Write a first WORKSPACE for a Go, Node, Python, Rust, Maven, Gradle or CMake
project, or from a Makefile, justfile or Taskfile. Beside Bazel's files it is
called WORKSPACE.tq. No file is ever replaced.`,
		Example: `  tq init && tq run
  tq init --ci github     # also, or only, write a workflow`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := os.Getwd()
			if err != nil {
				return err
			}
			ci.Version = version()
			r, err := initialize(dir, ci)
			if err != nil {
				return err
			}
			if asJSON {
				return report.JSON(cmd.OutOrStdout(), r)
			}
			r.print(cmd.OutOrStdout())
			return nil
		},
	}
	cmd.Flags().StringVar(&ci.Provider, "ci", "", "add a workflow for `PROVIDER`: github or gitlab")
	cmd.Flags().StringVar(&ci.Remote, "remote", "", "with --ci, share results through the cache at `ADDR`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print what was written as JSON")
	_ = cmd.RegisterFlagCompletionFunc("ci", cobra.FixedCompletions([]string{"github", "gitlab"}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

type result struct {
	Written []string `json:"written"`
	Notes   []string `json:"notes"`
}

func (r result) print(w io.Writer) {
	for _, file := range r.Written {
		fmt.Fprintln(w, "wrote", file)
	}
	for _, note := range r.Notes {
		fmt.Fprintln(w, "note:", note)
	}
	fmt.Fprintln(w, "next: tq run")
}

type newFile struct{ path, text string }

func initialize(dir string, ci workspace.Workflow) (result, error) {
	r := result{Notes: []string{}}
	if (ci.Provider != "" || ci.Remote != "") && ci.Provider != "github" && ci.Provider != "gitlab" {
		return r, fmt.Errorf("--ci is github or gitlab, not %q", ci.Provider)
	}
	p := project{fsutil.RealPath(dir)}
	var files []newFile
	switch name, exists := workspaceName(p); {
	case !exists:
		draft, err := p.draft(name)
		if err != nil {
			return r, err
		}
		files, r.Notes = append(files, newFile{name, draft.Text}), append(r.Notes, draft.Notes...)
	case ci.Provider == "":
		return r, fmt.Errorf("%s exists, and stays as it is; move it away to get a new one", name)
	}
	if ci.Provider != "" {
		file, notes, err := workflow(p, ci)
		if err != nil {
			return r, err
		}
		if p.has(file.path) {
			return r, fmt.Errorf("%s exists, and stays as it is; move it away, or leave out --ci", file.path)
		}
		files, r.Notes = append(files, file), append(r.Notes, notes...)
	}
	for _, file := range files {
		if err := create(hostpath.Join(dir, file.path), file.text); err != nil {
			return r, err
		}
		r.Written = append(r.Written, file.path)
	}
	return r, nil
}

// workspaceName returns what tq's file is called here, or would be.
func workspaceName(p project) (name string, exists bool) {
	const own, shared = "WORKSPACE.tq", "WORKSPACE"
	if p.has(own) {
		return own, true
	}
	bazel := p.has("MODULE.bazel") || p.has("WORKSPACE.bazel")
	switch info, err := os.Lstat(hostpath.Join(p.root, shared)); {
	case errors.Is(err, fs.ErrNotExist) && !bazel:
		return shared, false
	case err != nil || info.IsDir():
		return own, false
	}
	if _, err := workspace.Load(hostpath.Join(p.root, shared), p.options()); errors.Is(err, workspace.ErrBazel) || err != nil && bazel {
		return own, false
	}
	return shared, true
}

func create(path, text string) error {
	if err := os.MkdirAll(hostpath.Dir(path), 0o777); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
