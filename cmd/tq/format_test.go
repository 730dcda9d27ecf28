package main

import (
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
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

// formatSample holds a project, the keys of its steps, and a store with their results.
// A change that fails these tests costs every user their cache. If that is meant,
// change the key's salt or the store's format, and write the sample again:
//
//	TQ_TEST_REWRITE=1 go test ./cmd/tq -run TestFormatKeys
const formatSample = "testdata/format-1"

func formatProject(t *testing.T) *tqtest.Project {
	p := tqtest.New(t, nil)
	formatMust(t, os.CopyFS(p.Dir, os.DirFS(formatSample+"/project")))
	p.Env["LEVEL"] = "3"
	return p
}

func formatMust(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func formatAll(status string) string {
	return strings.ReplaceAll("make=? declared=? need=? look=? auto=? tests=?", "?", status)
}

// formatKeys returns each step's name and key in the last run.
func formatKeys(p *tqtest.Project) string {
	var lines []string
	for _, row := range strings.Split(strings.TrimSpace(p.Read(".tq/last/steps.tsv")), "\n")[1:] {
		columns := strings.Split(row, "\t")
		lines = append(lines, columns[0]+" "+columns[6]+"\n")
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func formatWantKeys(t *testing.T, p *tqtest.Project) {
	t.Helper()
	want, err := os.ReadFile(formatSample + "/keys.txt")
	if got := formatKeys(p); err != nil || got != string(want) {
		t.Errorf("the keys have moved (%v) from\n%sto\n%s", err, want, got)
	}
}

func TestFormatKeys(t *testing.T) {
	t.Parallel()
	p := formatProject(t)
	if out := p.Run(formatAll("PASS")); !strings.Contains(out.Stdout, "isolated and observed") {
		t.Skipf("these are the keys of steps that are isolated and observed: %s", out)
	}
	if os.Getenv("TQ_TEST_REWRITE") != "" {
		formatRewrite(t, p)
	}
	formatWantKeys(t, p)
}

// formatRewrite keeps of a store what holds on any machine, with a date that has passed on all.
func formatRewrite(t *testing.T, p *tqtest.Project) {
	store, err := disk.Open(p.Env["TQ_CACHE_DIR"], 0)
	formatMust(t, err)
	for entry, err := range store.Results(t.Context()) {
		formatMust(t, err)
		if entry.Instance == "tq-machine" {
			if blob, err := cas.FromProto(entry.Result.GetStdoutDigest()); err == nil {
				_ = store.RemoveBlob(blob) // several may name it
			}
			formatMust(t, store.RemoveResult(entry.Instance, entry.Key))
		} else if made := entry.Result.GetExecutionMetadata(); made != nil {
			made.WorkerCompletedTimestamp = timestamppb.New(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC))
			formatMust(t, store.PutResult(t.Context(), entry.Instance, entry.Key, entry.Result))
		}
	}
	formatMust(t, os.RemoveAll(filepath.Join(store.Dir(), "caches")))
	formatMust(t, os.RemoveAll(formatSample+"/store"))
	formatMust(t, os.CopyFS(formatSample+"/store", os.DirFS(store.Dir())))
	formatMust(t, os.WriteFile(formatSample+"/keys.txt", []byte(formatKeys(p)), 0o666))
}

func TestFormatKeptStoreIsWholeAndGivesHits(t *testing.T) {
	t.Parallel()
	p := formatProject(t)
	formatMust(t, os.CopyFS(p.Env["TQ_CACHE_DIR"], os.DirFS(formatSample+"/store")))
	store, err := disk.Open(p.Env["TQ_CACHE_DIR"], 0)
	formatMust(t, err)
	entries := len(formatContents(t, store.Dir()+"/blobs")) + len(formatContents(t, store.Dir()+"/results"))
	if report, err := store.Verify(t.Context(), false); err != nil || len(report.Damaged) > 0 || report.Blobs+report.Results != entries {
		t.Fatalf("of %d entries: %+v, %v", entries, report, err)
	}
	formatMust(t, store.CheckOwnership())
	out := p.Run(formatAll("CACHED"))
	formatWantKeys(t, p)
	if got := p.Read("made.txt") + p.Read("auto.txt") + p.TQ(0, "log", "make").Stdout; got != "golden\nnew\nmade golden\n" {
		t.Errorf("the outputs and the log are %q", got)
	}
	if !strings.Contains(out.Stdout, "1 test") {
		t.Errorf("the test is not counted: %s", out)
	}
}

func formatContents(t *testing.T, dir string) map[string]string {
	contents := map[string]string{}
	formatMust(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			data, _ := os.ReadFile(path)
			contents[path] = string(data)
		}
		return err
	}))
	return contents
}

func TestFormatOfANewerTQIsLeftAlone(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		file     string
		commands [][]string
	}{
		{"../store/tq-version", [][]string{{"run"}, {"exec", "--", "true"}, {"cas", "gc", "--size", "1"}}},
		{".tq/format", [][]string{{"run"}, {"exec", "--", "true"}, {"report"}}},
	} {
		p := formatProject(t)
		dir := filepath.Dir(c.file)
		p.Write(c.file, fmt.Sprintf("2 %08x\n", crc32.ChecksumIEEE([]byte("2"))))
		for _, name := range []string{"state", "state.1.tmp", "tmp/tq-1", "runs/1-1/run.json"} {
			p.Write(filepath.Join(dir, name), "of a newer tq")
		}
		before := formatContents(t, p.Path(dir))
		for _, args := range c.commands {
			if out := p.Try(args...); out.Code != 2 || !strings.Contains(out.Stderr, "upgrade tq") {
				t.Errorf("tq %s with a newer %s: %s", args, c.file, out)
			}
		}
		if after := formatContents(t, p.Path(dir)); !maps.Equal(before, after) {
			t.Errorf("%s now holds %v", dir, after)
		}
	}
}
