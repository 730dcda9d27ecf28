# tq builds and checks itself: go run ./cmd/tq run
load("@tq//go.star", "go_binary", "go_tests")

workspace(default_branch = "main")

step("fetch", cmd = "go mod download", network = True)

go_binary("tq", "./cmd/tq", out = "out/tq", needs = ["fetch"], env = {"CGO_ENABLED": "0"})

step("format", cmd = 'unformatted=$(gofmt -l actions cas cmd executor internal); echo "$unformatted"; test -z "$unformatted"')
step("vet", cmd = "go vet ./...", needs = ["fetch"])

# These start sandboxes of their own, which the observer cannot follow. make test runs them too.
SANDBOXED = ["./cmd/tq", "./executor/internal/sandbox"]

go_tests("unit", "./...", skip = SANDBOXED + ["./cas/disk"], needs = ["fetch"], tags = ["test"])
go_tests("unit", "./cas/disk", needs = ["fetch"], observe = False, tags = ["test"])  # it mounts disks of its own
go_tests("e2e", SANDBOXED, needs = ["fetch"], observe = False, tags = ["test", "slow"])

mode("default", skip = ["slow"])
mode("full")
