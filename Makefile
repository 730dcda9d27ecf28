GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
PYTHON_SOURCES := executor/traces/internal/pytest/plugin/tq_trace.py
# The race detector needs a C compiler.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: build test test-long test-toolchains test-faults test-interop test-arm64 test-windows lint lint-scripts bench dist

build:
	CGO_ENABLED=0 go build -o out/tq ./cmd/tq

test:
	go test $(RACE) -short -timeout 30m ./...

# Adds the slow tests and more random histories, and gives every test a tq with the race detector.
test-long:
	TQ_TEST_RACE=all TQ_TEST_HISTORIES=60 go test $(RACE) -timeout 30m ./...

test-toolchains:
	TQ_TEST_TOOLCHAINS=1 go test -count=1 -timeout 30m -run '^TestToolchain' ./...

# The long forms of the fault tests, and of the scripts that have one.
test-faults:
	TQ_TEST_FAULTS=full TQ_TEST_TOOLCHAINS=1 go test -count=1 -timeout 60m \
		-run '^TestFault|^TestScripts$$|^TestToolchainScripts$$/node_polluter' ./...

# Needs Bazel, Justbuild, SeaweedFS and nginx: see .ci/run.
test-interop:
	go test -count=1 -timeout 30m -tags interop -v -run '^TestInterop' ./cas/... ./cmd/tq ./cmd/tq/internal/servecmd

# Needs qemu: see .ci/arm64.sh.
test-arm64:
	.ci/arm64.sh

# Needs Wine and mingw: see .ci/windows.sh.
test-windows:
	sh .ci/windows.sh

lint: $(GOLANGCI_LINT) lint-scripts
	test -z "$$(gofmt -l cas actions executor internal cmd | tee /dev/stderr)"
	go vet -tags interop ./...
	GOOS=darwin GOARCH=arm64 go vet ./...
	GOOS=linux GOARCH=arm64 go vet ./...
	$(GOLANGCI_LINT) run --build-tags interop ./...
	GOOS=windows $(GOLANGCI_LINT) run --tests=false --disable unused $$(GOOS=windows go list -deps -f '{{with .Module}}{{if .Main}}{{$$.Dir}}{{end}}{{end}}' ./cmd/tq)
	GOOS=windows $(GOLANGCI_LINT) run $$(cat .ci/windows-packages)

# The Python and JavaScript that tq brings along.
lint-scripts: .tools/python/bin/mypy .tools/node/node_modules/.bin/oxlint
	.tools/python/bin/ruff check --no-cache $(PYTHON_SOURCES)
	.tools/python/bin/mypy --strict --cache-dir .tools/mypy $(PYTHON_SOURCES)
	.tools/node/node_modules/.bin/oxlint --deny-warnings $$(git ls-files '*.js' '*.cjs')

.tools/python/bin/mypy:
	python3 -m venv .tools/python
	.tools/python/bin/pip install -q ruff==0.14.0 mypy==1.18.2 pytest==8.4.2

.tools/node/node_modules/.bin/oxlint:
	npm install --silent --prefix .tools/node oxlint@1.20.0

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

bench: build
	go run ./cmd/tq-bench -tq out/tq $(BENCH)

dist:
	sh .ci/dist.sh
