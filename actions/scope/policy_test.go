package scope

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"
)

// environment reads NAME=VALUE words; the last of a name wins.
func environment(words string) func(string) string {
	values := map[string]string{}
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		values[name] = value
	}
	return func(name string) string { return values[name] }
}

func readEvent(path string) ([]byte, error) {
	switch path {
	case "pr7":
		return []byte(`{"pull_request": {"number": 7}, "repository": {"default_branch": "master"}}`), nil
	case "trunk":
		return []byte(`{"repository": {"default_branch": "trunk"}}`), nil
	case "torn":
		return []byte(`{"pull_request": {"number": 7`), nil
	}
	return nil, fs.ErrNotExist
}

const (
	github     = "CI=true GITHUB_ACTIONS=true GITHUB_REF=refs/heads/master GITHUB_REF_NAME=master GITHUB_EVENT_NAME=push "
	gitlab     = "CI=true GITLAB_CI=true CI_DEFAULT_BRANCH=master CI_COMMIT_REF_NAME=master CI_COMMIT_REF_SLUG=master CI_PIPELINE_SOURCE=push "
	kite       = "CI=true BUILDKITE=true BUILDKITE_PIPELINE_DEFAULT_BRANCH=master BUILDKITE_BRANCH=master BUILDKITE_PULL_REQUEST=false BUILDKITE_SOURCE=webhook "
	kitePull   = kite + "BUILDKITE_PULL_REQUEST=7 BUILDKITE_REPO=git@example.com:Acme/app.git BUILDKITE_PULL_REQUEST_REPO=https://example.com/acme/app "
	circle     = "CI=true CIRCLECI=true "
	jenkinsEnv = "JENKINS_URL=https://ci.example.com GIT_BRANCH=origin/master "
	azure      = "TF_BUILD=True BUILD_SOURCEBRANCH=refs/heads/master BUILD_SOURCEBRANCHNAME=master BUILD_REASON=IndividualCI "
)

// Each is Take and then Write.
const (
	master    = "[] trusted"
	nothing   = "[] "
	noPlace   = "[]  unplaced"
	pull7     = "[pr/7 trusted] pr/7"
	ownLaptop = "[local trusted] local"
)

func onBranch(name string) string { return "[branch/" + name + " trusted] branch/" + name }

func summary(t *testing.T, env string, request Request) string {
	t.Helper()
	request.Getenv, request.ReadFile = environment(env), readEvent
	policy, err := Decide(request)
	if err != nil {
		t.Fatal(err)
	}
	if policy.CI == (policy.Write == Local) {
		t.Errorf("CI is %t for a run that writes to %q", policy.CI, policy.Write)
	}
	text := fmt.Sprint(policy.Take, " ", policy.Write)
	if strings.Contains(policy.Row, "set TQ_CI") {
		text += " unplaced"
	}
	return text
}

func TestPlaces(t *testing.T) {
	for _, c := range []struct{ name, env, want string }{
		{"laptop", "", ownLaptop},
		{"laptop with CI=false", "CI=false", ownLaptop},
		{"unknown provider", "CI=1 BRANCH_NAME=master", noPlace},
		{"teamcity", "TEAMCITY_VERSION=2025.1", noPlace},
		{"codebuild", "CODEBUILD_BUILD_ARN=arn", noPlace},
		{"bamboo", "bamboo_planKey=A-B", noPlace},
		{"gocd", "GO_PIPELINE_LABEL=7", noPlace},
		{"a provider with CI turned off", "TRAVIS=true CI=false", noPlace},
		{"teamcity, stated", "TEAMCITY_VERSION=2025.1 TQ_CI=master", master},
		{"the default branch stated as another", "TQ_CI=branch/main", noPlace},
		{"stated master that is not the default", gitlab + "CI_DEFAULT_BRANCH=trunk TQ_CI=branch/master", onBranch("master")},
		{"stated branch in a merge train", gitlab + "CI_MERGE_REQUEST_IID=7 CI_MERGE_REQUEST_EVENT_TYPE=merge_train TQ_CI=branch/fix", nothing},
		{"stated pull request in a merge queue", github + "GITHUB_EVENT_NAME=merge_group TQ_CI=pr/7", nothing},
		{"stated master", "TQ_CI=master", master},
		{"stated pull request beats the provider", github + "TQ_CI=pr/7", pull7},
		{"stated branch", "CI=true TQ_CI=branch/a/b", onBranch("a/b")},
		{"stated off", github + "TQ_CI=off", ownLaptop},

		{"github push", github, master},
		{"github push to main", github + "GITHUB_REF=refs/heads/main", master},
		{"github schedule", github + "GITHUB_EVENT_NAME=schedule", master},
		{"github default from the event", github + "GITHUB_EVENT_PATH=trunk GITHUB_REF=refs/heads/trunk", master},
		{"github master is not the default", github + "GITHUB_EVENT_PATH=trunk", onBranch("master")},
		{"github branch ending in master", github + "GITHUB_REF=refs/heads/x/master", onBranch("x/master")},
		{"github fork's master", github + "GITHUB_EVENT_NAME=pull_request GITHUB_REF=refs/pull/7/merge GITHUB_HEAD_REF=master GITHUB_BASE_REF=master", pull7},
		{"github pull_request_target", github + "GITHUB_EVENT_NAME=pull_request_target GITHUB_EVENT_PATH=pr7", pull7},
		{"github pull_request_target without its file", github + "GITHUB_EVENT_NAME=pull_request_target GITHUB_EVENT_PATH=gone", noPlace},
		{"github torn event file", github + "GITHUB_EVENT_NAME=pull_request_target GITHUB_EVENT_PATH=torn", noPlace},
		{"github closed pull request", github + "GITHUB_EVENT_NAME=pull_request GITHUB_EVENT_PATH=pr7", pull7},
		{"github workflow_run", github + "GITHUB_EVENT_NAME=workflow_run", noPlace},
		{"github issue_comment", github + "GITHUB_EVENT_NAME=issue_comment", noPlace},
		{"github workflow_dispatch", github + "GITHUB_EVENT_NAME=workflow_dispatch", noPlace},
		{"github repository_dispatch", github + "GITHUB_EVENT_NAME=repository_dispatch", noPlace},
		{"github tag named master", github + "GITHUB_REF=refs/tags/master", nothing},
		{"github merge queue", github + "GITHUB_EVENT_NAME=merge_group", nothing},
		{"github push to a queue's branch", github + "GITHUB_REF=refs/heads/gh-readonly-queue/master/pr-7-abc", nothing},
		{"github without a ref", github + "GITHUB_REF=", noPlace},
		{"github job that calls a Jenkins", github + jenkinsEnv, master},

		{"gitlab push", gitlab + "CI_COMMIT_BRANCH=master", master},
		{"gitlab schedule", gitlab + "CI_COMMIT_BRANCH=master CI_PIPELINE_SOURCE=schedule", master},
		{"gitlab main is not the default", gitlab + "CI_COMMIT_BRANCH=main", onBranch("main")},
		{"gitlab Master", gitlab + "CI_COMMIT_BRANCH=Master", onBranch("Master")},
		{"gitlab merge request", gitlab + "CI_PIPELINE_SOURCE=merge_request_event CI_MERGE_REQUEST_IID=7 CI_MERGE_REQUEST_ID=9007 CI_MERGE_REQUEST_TARGET_BRANCH_NAME=master", pull7},
		{"gitlab external pull request", gitlab + "CI_PIPELINE_SOURCE=external_pull_request_event CI_EXTERNAL_PULL_REQUEST_IID=7 CI_COMMIT_BRANCH=master", pull7},
		{"gitlab child of a merge request", gitlab + "CI_PIPELINE_SOURCE=parent_pipeline CI_MERGE_REQUEST_IID=7", pull7},
		{"gitlab child on master", gitlab + "CI_PIPELINE_SOURCE=parent_pipeline CI_COMMIT_BRANCH=master", noPlace},
		{"gitlab by hand", gitlab + "CI_PIPELINE_SOURCE=web CI_COMMIT_BRANCH=master", noPlace},
		{"gitlab merge train", gitlab + "CI_PIPELINE_SOURCE=merge_request_event CI_MERGE_REQUEST_IID=7 CI_MERGE_REQUEST_EVENT_TYPE=merge_train", nothing},
		{"gitlab tag named master", gitlab + "CI_COMMIT_TAG=master", nothing},
		{"gitlab empty branch and empty default", gitlab + "CI_DEFAULT_BRANCH=", noPlace},

		{"buildkite push", kite, master},
		{"buildkite schedule", kite + "BUILDKITE_SOURCE=schedule", master},
		{"buildkite branch", kite + "BUILDKITE_BRANCH=fix", onBranch("fix")},
		{"buildkite pull request", kitePull + "BUILDKITE_BRANCH=fix", pull7},
		{"buildkite fork's master", kitePull + "BUILDKITE_PULL_REQUEST_REPO=git://example.com/other/app.git", pull7},
		{"buildkite push with a pull request open from master", kitePull, master},
		{"buildkite the same, by ssh with a port", kitePull + "BUILDKITE_REPO=ssh://git@example.com:22/acme/app.git/", master},
		{"buildkite opening of that pull request", kitePull + "BUILDKITE_GITHUB_EVENT=pull_request", noPlace},
		{"buildkite merge of that pull request", kitePull + "BUILDKITE_PULL_REQUEST_USING_MERGE_REFSPEC=true", noPlace},
		{"buildkite master of an unnamed repository", kite + "BUILDKITE_PULL_REQUEST=7", noPlace},
		{"buildkite GitHub push", kite + "BUILDKITE_GITHUB_EVENT=push", master},
		{"buildkite release", kite + "BUILDKITE_GITHUB_EVENT=release", noPlace},
		{"buildkite check run", kite + "BUILDKITE_GITHUB_EVENT=check_run", noPlace},
		{"buildkite tag named master", kite + "BUILDKITE_TAG=master", nothing},
		{"buildkite merge queue", kite + "BUILDKITE_MERGE_QUEUE_BASE_BRANCH=master", nothing},
		{"buildkite by hand", kite + "BUILDKITE_SOURCE=ui", noPlace},
		{"buildkite api", kite + "BUILDKITE_SOURCE=api", noPlace},
		{"buildkite trigger", kite + "BUILDKITE_SOURCE=trigger_job", noPlace},

		{"circle push", circle + "CIRCLE_BRANCH=master", master},
		{"circle push before its pull request", circle + "CIRCLE_BRANCH=fix", onBranch("fix")},
		{"circle pull request", circle + "CIRCLE_BRANCH=fix CIRCLE_PULL_REQUEST=https://example.com/a/b/pull/7", pull7},
		{"circle push with a pull request open from master", circle + "CIRCLE_BRANCH=master CIRCLE_PULL_REQUEST=https://example.com/a/b/pull/7", master},
		{"circle link without a number", circle + "CIRCLE_BRANCH=fix CIRCLE_PULL_REQUEST=https://example.com/", noPlace},
		{"circle fork", circle + "CIRCLE_BRANCH=master CIRCLE_PR_NUMBER=7", pull7},
		{"circle fork by branch", circle + "CIRCLE_BRANCH=pull/7", pull7},
		{"circle tag", circle + "CIRCLE_TAG=master", nothing},
		{"circle merge queue", circle + "CIRCLE_BRANCH=gh-readonly-queue/master/pr-7-abc", nothing},
		{"circle without a branch", circle, noPlace},

		{"jenkins push", jenkinsEnv + "BRANCH_NAME=master", master},
		{"jenkins primary branch", jenkinsEnv + "BRANCH_NAME=trunk BRANCH_IS_PRIMARY=true", master},
		{"jenkins with no address", "BUILD_TAG=jenkins-app-7 BRANCH_NAME=master", master},
		{"jenkins branch", jenkinsEnv + "BRANCH_NAME=fix", onBranch("fix")},
		{"jenkins fork's master", jenkinsEnv + "BRANCH_NAME=PR-7 CHANGE_ID=7 CHANGE_BRANCH=master CHANGE_TARGET=master", pull7},
		{"jenkins change without a number", jenkinsEnv + "BRANCH_NAME=master CHANGE_ID=I8473b", noPlace},
		{"jenkins pull request plugin", jenkinsEnv + "ghprbPullId=7", pull7},
		{"jenkins tag named master", jenkinsEnv + "BRANCH_NAME=master TAG_NAME=master", nothing},
		{"jenkins merge queue", jenkinsEnv + "BRANCH_NAME=gh-readonly-queue/master/pr-7-abc", nothing},
		{"jenkins not multibranch", jenkinsEnv, noPlace},

		{"azure push", azure, master},
		{"azure batched push", azure + "BUILD_REASON=BatchedCI", master},
		{"azure schedule", azure + "BUILD_REASON=Schedule", master},
		{"azure by hand", azure + "BUILD_REASON=Manual", noPlace},
		{"azure branch ending in master", azure + "BUILD_SOURCEBRANCH=refs/heads/x/master", onBranch("x/master")},
		{"azure GitHub pull request", azure + "BUILD_REASON=PullRequest SYSTEM_PULLREQUEST_PULLREQUESTNUMBER=7 SYSTEM_PULLREQUEST_PULLREQUESTID=9007 SYSTEM_PULLREQUEST_TARGETBRANCH=master", pull7},
		{"azure pull request", azure + "BUILD_REASON=PullRequest SYSTEM_PULLREQUEST_PULLREQUESTID=7", pull7},
		{"azure tag named master", azure + "BUILD_SOURCEBRANCH=refs/tags/master", nothing},
		{"azure merge queue", azure + "BUILD_SOURCEBRANCH=refs/heads/gh-readonly-queue/master/pr-7-abc", nothing},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := summary(t, c.env, Request{}); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestRequests(t *testing.T) {
	from := []string{"pr/3", "trusted", "pr/3", "local"}
	for _, c := range []struct {
		name, env string
		request   Request
		want      string
	}{
		{"the WORKSPACE beats the provider", gitlab + "CI_COMMIT_BRANCH=master", Request{DefaultBranch: "trunk"}, onBranch("master")},
		{"from on a laptop", "", Request{From: from}, "[local pr/3 trusted] local"},
		{"from on master", github, Request{From: from}, master},
		{"from on a tag", circle + "CIRCLE_TAG=v1", Request{From: from}, nothing},
		{"from in a pull request", "TQ_CI=pr/7", Request{From: from}, pull7},
		{"no cache", "", Request{NoCache: true, From: from}, "[] local"},
		{"TQ_CACHE=0", "TQ_CI=pr/7 TQ_CACHE=0", Request{}, "[] pr/7"},
		{"TQ_CACHE=1 on master", "TQ_CI=master TQ_CACHE=1", Request{}, master},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := summary(t, c.env, c.request); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for env, want := range map[string]string{
		"TQ_CI=main": "TQ_CI", "TQ_CI=trusted": "TQ_CI", "TQ_CI=local": "TQ_CI", "TQ_CI=pr/x": "TQ_CI", "TQ_CACHE=never": "TQ_CACHE",
	} {
		if _, err := Decide(Request{Getenv: environment(env)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error that names %s", env, err, want)
		}
	}
	if _, err := Decide(Request{Getenv: environment(""), From: []string{"7"}}); err == nil || !strings.Contains(err.Error(), "--from") {
		t.Errorf("got %v, want an error that names --from", err)
	}
}

func TestPolicyDescribesTheRun(t *testing.T) {
	got, err := Decide(Request{ReadFile: readEvent, Getenv: environment(github +
		"GITHUB_EVENT_NAME=pull_request GITHUB_EVENT_PATH=pr7 GITHUB_SHA=abc GITHUB_SERVER_URL=https://example.com GITHUB_REPOSITORY=a/b GITHUB_RUN_ID=5")})
	want := Policy{
		Take: []Scope{"pr/7", Trusted}, Write: "pr/7", CI: true, GitHub: true,
		Row:           "GitHub Actions on pull request 7: takes from pr/7, then trusted; writes to pr/7",
		DefaultBranch: "master", Commit: "abc", RunURL: "https://example.com/a/b/actions/runs/5",
	}
	if err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestShard(t *testing.T) {
	const refused = "0/0"
	for env, want := range map[string]string{
		gitlab + "CI_NODE_INDEX=1 CI_NODE_TOTAL=3":                       "1/3",
		gitlab + "CI_NODE_TOTAL=1":                                       "1/1",
		gitlab + "CI_NODE_TOTAL=3":                                       refused,
		gitlab + "CI_NODE_INDEX=0 CI_NODE_TOTAL=3":                       refused,
		kite + "BUILDKITE_PARALLEL_JOB=0 BUILDKITE_PARALLEL_JOB_COUNT=3": "1/3",
		kite: "1/1",
		circle + "CIRCLE_NODE_INDEX=2 CIRCLE_NODE_TOTAL=3":              "3/3",
		circle + "CIRCLE_NODE_INDEX=3 CIRCLE_NODE_TOTAL=3":              refused,
		azure + "SYSTEM_JOBPOSITIONINPHASE=3 SYSTEM_TOTALJOBSINPHASE=3": "3/3",
		github:                    refused,
		jenkinsEnv:                refused,
		"TEAMCITY_VERSION=2025.1": refused,
		"":                        refused,
	} {
		index, total, err := Shard(environment(env))
		if got := fmt.Sprint(index, "/", total); got != want || (err != nil) != (want == refused) {
			t.Errorf("%s: got %s, %v, want %s", env, got, err, want)
		}
	}
}
