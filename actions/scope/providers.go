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

// unreadProviders are those whose variables tq does not read. Their jobs may lack CI, or turn it off to
// quiet a tool, and must not pass for a person's machine.
var unreadProviders = [][2]string{
	{"TEAMCITY_VERSION", "TeamCity"},
	{"CODEBUILD_BUILD_ARN", "CodeBuild"},
	{"CODEBUILD_BUILD_ID", "CodeBuild"},
	{"bamboo_planKey", "Bamboo"},
	{"bamboo_buildKey", "Bamboo"},
	{"GO_PIPELINE_LABEL", "GoCD"},
	{"GO_PIPELINE_NAME", "GoCD"},
	{"BUILDER_OUTPUT", "Cloud Build"},
	{"HUDSON_URL", "Hudson"},
	{"PROW_JOB_ID", "Prow"},
	{"HARNESS_BUILD_ID", "Harness"},
	{"AGOLA_GIT_REF", "Agola"},
	{"APPCENTER_BUILD_ID", "App Center"},
	{"BITBUCKET_COMMIT", "Bitbucket Pipelines"},
	{"BITRISE_IO", "Bitrise"},
	{"CIRRUS_CI", "Cirrus CI"},
	{"APPVEYOR", "AppVeyor"},
	{"DRONE", "Drone"},
	{"NETLIFY", "Netlify"},
	{"SEMAPHORE", "Semaphore"},
	{"TRAVIS", "Travis CI"},
	{"CONTINUOUS_INTEGRATION", otherProvider},
	{"CI", otherProvider},
}

// A job is what a provider says of a run, in common terms.
type job struct {
	provider       string
	unread         bool // nothing else is known of it
	event          string
	pushOrSchedule bool
	mergeQueue     bool
	pullRequest    bool
	pullNumber     string
	// ownBranch is set where the job builds a branch of the repository itself, as it stands, and the
	// provider only attached a pull request that is open from that branch.
	ownBranch      bool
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
	// Jobs elsewhere set JENKINS_URL to call a Jenkins, and a Jenkins that was given no address sets none.
	case getenv("JENKINS_URL") != "" || strings.HasPrefix(getenv("BUILD_TAG"), "jenkins-"):
		return jenkins
	}
	for _, p := range unreadProviders {
		if !slices.Contains([]string{"", "0", "false"}, strings.ToLower(getenv(p[0]))) {
			return p[1]
		}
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
	default:
		j.unread = true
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
	event := getenv("BUILDKITE_SOURCE")
	if event == "webhook" { // With GitHub, that may be a release, a check run or a comment.
		event = cmp.Or(getenv("BUILDKITE_GITHUB_EVENT"), "push")
	}
	j := job{
		event:          event,
		pushOrSchedule: event == "push" || event == "schedule",
		mergeQueue:     getenv("BUILDKITE_MERGE_QUEUE_BASE_BRANCH") != "",
		tag:            getenv("BUILDKITE_TAG") != "",
		branch:         getenv("BUILDKITE_BRANCH"),
		defaultBranch:  getenv("BUILDKITE_PIPELINE_DEFAULT_BRANCH"),
		runURL:         getenv("BUILDKITE_BUILD_URL"),
	}
	if number := getenv("BUILDKITE_PULL_REQUEST"); number != "false" && number != "" {
		from, own := repositoryPath(getenv("BUILDKITE_PULL_REQUEST_REPO")), repositoryPath(getenv("BUILDKITE_REPO"))
		j.pullNumber = number
		j.ownBranch = from == own || from == "" || own == ""
		// It may be the default branch, so it takes nothing; but only proof lets it write there.
		if from == "" || own == "" || getenv("BUILDKITE_PULL_REQUEST_USING_MERGE_REFSPEC") == "true" {
			j.event, j.pushOrSchedule = "pull request", false
		}
	}
	if commit := getenv("BUILDKITE_COMMIT"); commit != "HEAD" {
		j.commit = commit
	}
	return j
}

// repositoryPath returns the OWNER/NAME of a git address, which one job may get in several forms.
func repositoryPath(address string) string {
	separator := ":"
	if _, rest, ok := strings.Cut(address, "://"); ok {
		address, separator = rest, "/"
	}
	_, path, _ := strings.Cut(strings.ToLower(address), separator)
	return strings.TrimSuffix(strings.Trim(path, "/"), ".git")
}

func circleJob(getenv func(string) string) job {
	link := getenv("CIRCLE_PULL_REQUEST")
	j := job{
		pushOrSchedule: true, // CircleCI names no event.
		pullRequest:    link != "",
		pullNumber:     cmp.Or(getenv("CIRCLE_PR_NUMBER"), link[strings.LastIndexByte(link, '/')+1:]),
		ownBranch:      getenv("CIRCLE_PR_NUMBER") == "", // Only forks get it.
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
