package initcmd

import (
	"fmt"
	"strings"
)

const installTq = "go install github.com/tq/tq/cmd/tq@latest"

// workflow returns the file that runs tq at a CI provider.
func workflow(p *project, provider string) (newFile, []string) {
	notes := []string{"to share results between CI and laptops, set TQ_REMOTE and TQ_TOKEN; see 'tq serve --help'"}
	if provider == "github" {
		return newFile{".github/workflows/tq.yml", githubWorkflow(p)}, notes
	}
	file := newFile{".gitlab-ci.yml", gitlabWorkflow(p)}
	if p.has(file.path) && !strings.Contains(p.text(file.path), installTq) {
		file.path = ".gitlab/tq.yml"
		notes = append(notes, "add it to .gitlab-ci.yml with: include: {local: "+file.path+"}")
	}
	return file, notes
}

func needsCorepack(p *project) bool { return p.has("pnpm-lock.yaml") || p.has("yarn.lock") }

func githubWorkflow(p *project) string {
	branches := "main, master"
	if branch := p.defaultBranch(); branch != "" {
		branches = quote(branch)
	}
	goVersion := "go-version: stable"
	if p.has("go.mod") {
		goVersion = "go-version-file: go.mod"
	}
	setup := ""
	if needsCorepack(p) {
		setup = "      - run: corepack enable\n"
	}
	return fmt.Sprintf(`name: tq
on:
  push:
    branches: [%s]
  pull_request:
permissions:
  contents: read
jobs:
  tq:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          %s
          cache: false
      - run: GOTOOLCHAIN=auto %s
%s      # Ubuntu keeps user namespaces, which tq's sandbox is made of, from plain users.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      # The default branch runs every step. A pull request takes its results from this cache.
      - uses: actions/cache@v4
        with:
          path: ~/.cache/tq
          key: tq-${{ runner.os }}-${{ github.sha }}
          restore-keys: tq-${{ runner.os }}-
      - run: tq run
`, branches, goVersion, installTq, setup)
}

func gitlabWorkflow(p *project) string {
	image, setup := "gcc", ""
	for _, choice := range [][2]string{{"pyproject.toml", "python"}, {"package.json", "node:lts"}, {"Cargo.toml", "rust"}, {"go.mod", "golang"}} {
		if p.has(choice[0]) {
			image = choice[1]
		}
	}
	if image == "node:lts" && needsCorepack(p) {
		setup = "    - npm install --global --force corepack && corepack enable\n"
	}
	return fmt.Sprintf(`.tq-rules:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

tq-install:
  extends: .tq-rules
  image: golang
  script:
    - GOTOOLCHAIN=auto CGO_ENABLED=0 GOBIN="$CI_PROJECT_DIR/.tq/bin" %s
  artifacts:
    paths: [.tq/bin/tq]
    expire_in: 1 day

tq:
  extends: .tq-rules
  needs: [tq-install]
  image: %s # must hold every tool that the steps run
  variables:
    TQ_CACHE_DIR: $CI_PROJECT_DIR/.tq/cache
  cache:
    key: tq-$CI_COMMIT_REF_SLUG
    paths: [.tq/cache]
    when: always
  script:
%s    - .tq/bin/tq run
`, installTq, image, setup)
}
