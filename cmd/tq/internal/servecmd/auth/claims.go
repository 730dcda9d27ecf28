package auth

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tq/tq/actions/scope"
)

type claims struct {
	Ref string `json:"ref"`

	// GitHub
	Repository   string `json:"repository"`
	RepositoryID string `json:"repository_id"`
	EventName    string `json:"event_name"`

	// GitLab
	ProjectPath    string `json:"project_path"`
	ProjectID      string `json:"project_id"`
	PipelineSource string `json:"pipeline_source"`
	RefType        string `json:"ref_type"`
	RefProtected   string `json:"ref_protected"`
}

// A job is the CI job that a token's claims describe.
type job struct {
	repository, repositoryID string
	event, ref               string
	scope                    scope.Scope // empty if it may write nothing
}

func (j job) String() string {
	if j.scope == "" {
		return fmt.Sprintf("the job of %q for %q on %q, which has no scope,", j.repository, j.event, j.ref)
	}
	return fmt.Sprintf("the job of %q in the scope %s", j.repository, j.scope)
}

func (c claims) job(rule oidcRule) job {
	j := job{repository: c.Repository, repositoryID: c.RepositoryID, event: c.EventName, ref: c.Ref}
	name := c.gitHubScope(rule.DefaultBranch)
	if rule.Provider == "gitlab" {
		j = job{repository: c.ProjectPath, repositoryID: c.ProjectID, event: c.PipelineSource, ref: c.Ref}
		name = c.gitLabScope(rule.DefaultBranch)
	}
	// A real branch has no star in its name. One here would act as a pattern, and match other scopes.
	if s, err := scope.Parse(name); err == nil && !strings.Contains(name, "*") {
		j.scope = s
	}
	return j
}

// gitHubScope allows only listed events. Others, such as pull_request_target and workflow_run, carry a
// branch's ref but may check out any code.
func (c claims) gitHubScope(defaultBranch string) string {
	if rest, ok := strings.CutPrefix(c.Ref, "refs/pull/"); ok && strings.HasPrefix(c.EventName, "pull_request") {
		number, _, _ := strings.Cut(rest, "/")
		return "pr/" + number
	}
	branch, ok := strings.CutPrefix(c.Ref, "refs/heads/")
	ownCode := c.EventName == "push" || c.EventName == "schedule"
	switch {
	case !ok:
		return ""
	case branch == defaultBranch && ownCode:
		return string(scope.Trusted)
	case branch != defaultBranch && (ownCode || c.EventName == "workflow_dispatch"):
		return "branch/" + branch
	}
	return ""
}

// gitLabScope gives a merge request its source branch's scope, since the token
// does not say its number.
func (c claims) gitLabScope(defaultBranch string) string {
	ownCode := c.PipelineSource == "push" || c.PipelineSource == "schedule"
	switch {
	case c.RefType != "branch":
		return ""
	case c.Ref == defaultBranch && ownCode && c.RefProtected == "true":
		return string(scope.Trusted)
	case c.Ref != defaultBranch && (ownCode || c.PipelineSource == "web" || c.PipelineSource == "merge_request_event"):
		return "branch/" + c.Ref
	}
	return ""
}

func (rule oidcRule) admits(j job) bool {
	return (rule.Repository == "" || rule.Repository == j.repository) && (rule.RepositoryID == "" || rule.RepositoryID == j.repositoryID)
}

func (rule oidcRule) rightsOf(j job) rights {
	r := rights{Prefix: rule.Prefix}
	if j.scope != "" {
		r.Write = []string{string(j.scope)}
	}
	r.Read = slices.Concat([]string{string(scope.Trusted)}, r.Write, rule.Read)
	return r
}
