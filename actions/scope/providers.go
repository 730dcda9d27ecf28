package scope

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
)

const (
	gitHubActions  = "GitHub Actions"
	gitLabCI       = "GitLab CI"
	buildkite      = "Buildkite"
	circleCI       = "CircleCI"
	azurePipelines = "Azure Pipelines"
	jenkins        = "Jenkins"
	otherProvider  = "this CI"
)

// A job is what a provider says of a run, in common terms.
type job struct {
	provider       string
	event          string
	pushOrSchedule bool
	mergeQueue     bool
	pullRequest    bool
	pullNumber     string
	tag            bool
	branch         string
	defaultBranch  string
	commit, runURL string
}

// findProvider returns "" on a person's machine.
func findProvider(getenv func(string) string) string {
	switch {
	case getenv("GITHUB_ACTIONS") == "true":
		return gitHubActions
	case getenv("GITLAB_CI") != "":
		return gitLabCI
	case getenv("BUILDKITE") == "true":
		return buildkite
	case getenv("CIRCLECI") == "true":
		return circleCI
	case strings.EqualFold(getenv("TF_BUILD"), "true"):
		return azurePipelines
	case getenv("JENKINS_URL") != "": // Last: jobs elsewhere set it to call a Jenkins.
		return jenkins
	case !slices.Contains([]string{"", "0", "false"}, strings.ToLower(getenv("CI"))):
		return otherProvider
	}
	return ""
}

func findJob(request Request) job {
	var j job
	provider := findProvider(request.Getenv)
	switch provider {
	case gitHubActions:
		j = gitHubJob(request.Getenv, request.ReadFile)
	case gitLabCI:
		j = gitLabJob(request.Getenv)
	case buildkite:
		j = buildkiteJob(request.Getenv)
	case circleCI:
		j = circleJob(request.Getenv)
	case azurePipelines:
		j = azureJob(request.Getenv)
	case jenkins:
		j = jenkinsJob(request.Getenv)
	}
	j.provider = provider
	return j
}

// fromRef reads a full git ref. Short names cannot tell a tag from a branch.
func fromRef(ref string) job {
	var j job
	if name, ok := strings.CutPrefix(ref, "refs/heads/"); ok {
		j.branch = name
	}
	if rest, ok := strings.CutPrefix(ref, "refs/pull/"); ok {
		j.pullNumber, _, _ = strings.Cut(rest, "/")
	}
	j.tag = strings.HasPrefix(ref, "refs/tags/")
	return j
}

type gitHubEvent struct {
	PullRequest struct {
		Number json.Number `json:"number"`
	} `json:"pull_request"`
	Repository struct {
		DefaultBranch string `json:"default_branch"`
	} `json:"repository"`
}

// readGitHubEvent returns nothing where the file is out of reach, as in a
// container that was handed only the variables.
func readGitHubEvent(path string, readFile func(string) ([]byte, error)) gitHubEvent {
	var event gitHubEvent
	if path == "" || readFile == nil {
		return event
	}
	if data, err := readFile(path); err != nil || json.Unmarshal(data, &event) != nil {
		return gitHubEvent{}
	}
	return event
}

func gitHubJob(getenv func(string) string, readFile func(string) ([]byte, error)) job {
	payload := readGitHubEvent(getenv("GITHUB_EVENT_PATH"), readFile)
	j := fromRef(getenv("GITHUB_REF"))
	j.event = getenv("GITHUB_EVENT_NAME")
	j.pushOrSchedule = j.event == "push" || j.event == "schedule"
	j.mergeQueue = j.event == "merge_group"
	j.pullRequest = strings.HasPrefix(j.event, "pull_request") || getenv("GITHUB_HEAD_REF") != ""
	j.pullNumber = cmp.Or(j.pullNumber, payload.PullRequest.Number.String())
	j.defaultBranch = payload.Repository.DefaultBranch
	if j.event != "pull_request_target" { // There it is the base's, whatever the job checked out.
		j.commit = getenv("GITHUB_SHA")
	}
	if id := getenv("GITHUB_RUN_ID"); id != "" {
		j.runURL = getenv("GITHUB_SERVER_URL") + "/" + getenv("GITHUB_REPOSITORY") + "/actions/runs/" + id
	}
	return j
}

func gitLabJob(getenv func(string) string) job {
	source := getenv("CI_PIPELINE_SOURCE")
	return job{
		event:          source,
		pushOrSchedule: source == "push" || source == "schedule",
		mergeQueue:     getenv("CI_MERGE_REQUEST_EVENT_TYPE") == "merge_train",
		pullRequest:    source == "merge_request_event" || source == "external_pull_request_event",
		pullNumber:     cmp.Or(getenv("CI_MERGE_REQUEST_IID"), getenv("CI_EXTERNAL_PULL_REQUEST_IID")),
		tag:            getenv("CI_COMMIT_TAG") != "",
		branch:         getenv("CI_COMMIT_BRANCH"),
		defaultBranch:  getenv("CI_DEFAULT_BRANCH"),
		commit:         getenv("CI_COMMIT_SHA"),
		runURL:         getenv("CI_JOB_URL"),
	}
}

func buildkiteJob(getenv func(string) string) job {
	source := getenv("BUILDKITE_SOURCE")
	j := job{
		event:          source,
		pushOrSchedule: source == "webhook" || source == "schedule",
		mergeQueue:     getenv("BUILDKITE_MERGE_QUEUE_BASE_BRANCH") != "",
		tag:            getenv("BUILDKITE_TAG") != "",
		branch:         getenv("BUILDKITE_BRANCH"),
		defaultBranch:  getenv("BUILDKITE_PIPELINE_DEFAULT_BRANCH"),
		runURL:         getenv("BUILDKITE_BUILD_URL"),
	}
	if number := getenv("BUILDKITE_PULL_REQUEST"); number != "false" {
		j.pullNumber = number
	}
	if commit := getenv("BUILDKITE_COMMIT"); commit != "HEAD" {
		j.commit = commit
	}
	return j
}

func circleJob(getenv func(string) string) job {
	link := getenv("CIRCLE_PULL_REQUEST")
	j := job{
		pushOrSchedule: true, // CircleCI names no event.
		pullRequest:    link != "",
		pullNumber:     cmp.Or(getenv("CIRCLE_PR_NUMBER"), link[strings.LastIndexByte(link, '/')+1:]),
		tag:            getenv("CIRCLE_TAG") != "",
		branch:         getenv("CIRCLE_BRANCH"),
		commit:         getenv("CIRCLE_SHA1"),
		runURL:         getenv("CIRCLE_BUILD_URL"),
	}
	if forked := fromRef("refs/" + j.branch).pullNumber; j.pullNumber == "" && isNumber(forked) {
		j.pullNumber = forked
	}
	return j
}

func azureJob(getenv func(string) string) job {
	j := fromRef(getenv("BUILD_SOURCEBRANCH"))
	j.event = getenv("BUILD_REASON")
	j.pushOrSchedule = j.event == "IndividualCI" || j.event == "BatchedCI" || j.event == "Schedule"
	j.pullRequest = j.event == "PullRequest"
	j.pullNumber = cmp.Or(getenv("SYSTEM_PULLREQUEST_PULLREQUESTNUMBER"), getenv("SYSTEM_PULLREQUEST_PULLREQUESTID"), j.pullNumber)
	j.commit = getenv("BUILD_SOURCEVERSION")
	if id := getenv("BUILD_BUILDID"); id != "" {
		j.runURL = getenv("SYSTEM_COLLECTIONURI") + url.PathEscape(getenv("SYSTEM_TEAMPROJECT")) + "/_build/results?buildId=" + id
	}
	return j
}

// jenkinsJob ignores GIT_BRANCH, which can say origin/master for any commit.
func jenkinsJob(getenv func(string) string) job {
	j := job{
		pushOrSchedule: true, // Jenkins names no event.
		pullRequest:    getenv("CHANGE_TARGET") != "",
		pullNumber:     cmp.Or(getenv("CHANGE_ID"), getenv("ghprbPullId")),
		tag:            getenv("TAG_NAME") != "",
		branch:         getenv("BRANCH_NAME"),
		commit:         getenv("GIT_COMMIT"),
		runURL:         getenv("BUILD_URL"),
	}
	if getenv("BRANCH_IS_PRIMARY") == "true" {
		j.defaultBranch = j.branch
	}
	return j
}
