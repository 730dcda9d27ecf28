GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
# The race detector needs a C compiler.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: build test test-toolchains test-faults test-interop lint bench dist

build:
	CGO_ENABLED=0 go build -o out/tq ./cmd/tq

test:
	go test $(RACE) -timeout 30m ./...

test-toolchains:
	TQ_TEST_TOOLCHAINS=1 go test -count=1 -timeout 30m -run '^TestToolchain' ./...

test-faults:
	TQ_TEST_FAULTS=full go test -count=1 -timeout 120m -run '^TestFault' ./...

# Needs Bazel and Justbuild: see .ci/run.
test-interop:
	go test -count=1 -timeout 30m -tags interop -v -run '^TestInterop' ./cas/remote ./cmd/tq ./cmd/tq/internal/servecmd

lint: $(GOLANGCI_LINT)
	test -z "$$(gofmt -l cas actions executor internal cmd | tee /dev/stderr)"
	go vet -tags interop ./...
	GOOS=darwin GOARCH=arm64 go vet ./...
	GOOS=linux GOARCH=arm64 go vet ./...
	$(GOLANGCI_LINT) run --build-tags interop ./...

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

bench: build
	go run ./cmd/tq-bench -tq out/tq $(BENCH)

dist:
	sh .ci/dist.sh
