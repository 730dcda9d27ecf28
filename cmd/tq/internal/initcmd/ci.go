package initcmd

import (
	"regexp"
	"strings"

	"github.com/tq/tq/actions/workspace"
)

// workflow returns the file that runs tq at a CI provider.
func workflow(p project, w workspace.Workflow) (newFile, []string, error) {
	w.DefaultBranch, w.Version = p.defaultBranch(), installable(w.Version)
	draft, err := workspace.DraftWorkflow(p.root, p.options(), w)
	if w.Provider == "github" {
		return newFile{".github/workflows/tq.yml", draft.Text}, draft.Notes, err
	}
	file := newFile{".gitlab-ci.yml", draft.Text}
	if text, readErr := p.read(file.path); readErr == nil && !strings.Contains(string(text), "tq-install:") {
		file.path = ".gitlab/tq.yml"
		draft.Notes = append(draft.Notes, "add it to .gitlab-ci.yml with: include: {local: "+file.path+"}")
	}
	return file, draft.Notes, err
}

// installable returns what go install calls a version of tq.
func installable(version string) string {
	match := regexp.MustCompile(`^v?(?:0\.0\.0-\d+\.g(\w+)|(\d+\.\d+\.\d+[\w.-]*))`).FindStringSubmatch(version)
	switch {
	case match == nil:
		return "latest"
	case match[1] != "":
		return match[1] // the commit of a build by make dist
	}
	return "v" + match[2]
}
