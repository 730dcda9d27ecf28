package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

// sampleDir holds a project, the keys of its steps, and a store with their results.
// A change that fails these tests costs every user their cache. If that is meant,
// change the key's salt or the store's format, and write the sample again:
//
//	TQ_TEST_REWRITE=1 go test ./cmd/tq -run TestKeysStayAsReleased
const sampleDir = "testdata/format-1"

// oldStore is a store of the same format whose keys have the salt tq/1. It is never written again.
const oldStore = sampleDir + "/store-of-keys-1"

func sampleProject(t *testing.T) *tqtest.Project {
	p := tqtest.New(t, nil)
	tqtest.Check(t, os.CopyFS(p.Dir, os.DirFS(sampleDir+"/project")))
	p.Env["LEVEL"] = "3"
	return p
}

func allSampleSteps(status string) string {
	return strings.ReplaceAll("make=? declared=? need=? look=? auto=? tests=?", "?", status)
}

// lastKeys returns each step's name and key in the last run.
func lastKeys(p *tqtest.Project) string {
	var lines []string
	for _, row := range strings.Split(strings.TrimSpace(p.Read(".tq/last/steps.tsv")), "\n")[1:] {
		columns := strings.Split(row, "\t")
		lines = append(lines, columns[0]+" "+columns[6]+"\n")
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func wantSampleKeys(t *testing.T, p *tqtest.Project) {
	t.Helper()
	want, err := os.ReadFile(sampleDir + "/keys.txt")
	if got := lastKeys(p); err != nil || got != string(want) {
		t.Errorf("the keys have moved (%v) from\n%sto\n%s", err, want, got)
	}
}

func TestKeysStayAsReleased(t *testing.T) {
	t.Parallel()
	tqtest.Isolated.Require(t) // these are the keys of steps that are isolated and observed
	p := sampleProject(t)
	p.Run(allSampleSteps("PASS"))
	if os.Getenv("TQ_TEST_REWRITE") != "" {
		rewriteSample(t, p)
	}
	wantSampleKeys(t, p)
}

// rewriteSample keeps of a store what holds on any machine, with a date that has passed on all.
func rewriteSample(t *testing.T, p *tqtest.Project) {
	store, err := disk.Open(p.Env["TQ_CACHE_DIR"], 0)
	tqtest.Check(t, err)
	for entry, err := range store.Results(t.Context()) {
		tqtest.Check(t, err)
		if entry.Instance == "tq-machine" {
			if blob, err := cas.FromProto(entry.Result.GetStdoutDigest()); err == nil {
				_ = store.RemoveBlob(blob) // several may name it
			}
			tqtest.Check(t, store.RemoveResult(entry.Instance, entry.Key))
		} else if made := entry.Result.GetExecutionMetadata(); made != nil {
			made.WorkerCompletedTimestamp = timestamppb.New(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC))
			tqtest.Check(t, store.PutResult(t.Context(), entry.Instance, entry.Key, entry.Result))
		}
	}
	tqtest.Check(t, os.RemoveAll(filepath.Join(store.Dir(), "caches")))
	tqtest.Check(t, os.RemoveAll(sampleDir+"/store"))
	tqtest.Check(t, os.CopyFS(sampleDir+"/store", os.DirFS(store.Dir())))
	tqtest.Check(t, os.WriteFile(sampleDir+"/keys.txt", []byte(lastKeys(p)), 0o666))
}

// withStore returns the sample project with a copy of a store, which must be whole.
func withStore(t *testing.T, dir string) *tqtest.Project {
	p := sampleProject(t)
	tqtest.Check(t, os.CopyFS(p.Env["TQ_CACHE_DIR"], os.DirFS(dir)))
	store, err := disk.Open(p.Env["TQ_CACHE_DIR"], 0)
	tqtest.Check(t, err)
	blobs, _ := filepath.Glob(store.Dir() + "/blobs/*/*")
	results, _ := filepath.Glob(store.Dir() + "/results/*/*")
	entries := len(blobs) + len(results)
	if report, err := store.Verify(t.Context(), false); err != nil || len(report.Damaged) > 0 || report.Blobs+report.Results != entries {
		t.Fatalf("of %d entries: %+v, %v", entries, report, err)
	}
	tqtest.Check(t, store.CheckOwnership())
	return p
}

func TestStoreOfOlderKeysOpensAndGivesNoHit(t *testing.T) {
	t.Parallel()
	p := withStore(t, oldStore)
	const keyOfMake = "09cf8a439978e16ce168b7ff07b7a1986b73a2f9ebdee0ec7964cfc85aee5076"
	tqtest.Contains(t, p.TQ(0, "cas", "show", keyOfMake).Stdout, "made.txt")
	p.Run(allSampleSteps("PASS"))
}

func TestReleasedStoreIsWholeAndGivesHits(t *testing.T) {
	t.Parallel()
	p := withStore(t, sampleDir+"/store")
	out := p.Run(allSampleSteps("CACHED"))
	wantSampleKeys(t, p)
	if got := p.Read("made.txt") + p.Read("auto.txt") + p.TQ(0, "log", "make").Stdout; got != "golden\nnew\nmade golden\n" {
		t.Errorf("the outputs and the log are %q", got)
	}
	if !strings.Contains(out.Stdout, "1 test") {
		t.Errorf("the test is not counted: %s", out)
	}
}
