package journal

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o777))
	must(t, os.WriteFile(path, []byte(text), 0o666))
}

func contents(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

func noon() time.Time { return time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC) }

// keep records a run of one step, whose log holds text.
func keep(t *testing.T, root string, started time.Time, text string) string {
	t.Helper()
	w, err := Begin(root, started)
	must(t, err)
	abs, shown := w.LogPath("a")
	put(t, abs, text)
	must(t, w.Finish(&Run{ID: w.ID(), Steps: []*Step{{Name: "a", Status: Pass, Log: shown}}}, []byte(text)))
	return w.ID()
}

func logOf(t *testing.T, root, id string) string {
	t.Helper()
	run, err := Read(root, id)
	must(t, err)
	return contents(t, root, run.Steps[0].Log)
}

func TestFinishWritesTheRunsFiles(t *testing.T) {
	root := t.TempDir()
	w, err := Begin(root, noon())
	must(t, err)
	_, log := w.LogPath("unit/httpcache")
	kept, shownKept := w.KeptPath("unit/httpcache")
	if _, err := os.Stat(kept); err == nil || log != ".tq/last/logs/unit_httpcache.log" {
		t.Errorf("log is %s; stat of kept folder: %v", log, err)
	}
	run := &Run{ID: w.ID(), Started: noon(), Steps: []*Step{
		{Name: "unit/httpcache", Status: Fail, Start: time.Second, End: 2500 * time.Millisecond, CPU: 42 * time.Millisecond,
			Processes: 3, Tests: &Tests{Passed: 2, Failed: 1, Skipped: 1}, Key: "k", Scope: "local", Log: log, Kept: shownKept},
		{Name: "say\t\"hi\"", Status: Cached, Saved: time.Minute, End: time.Millisecond},
		{Name: "late", Status: NotRun},
		{Name: "slow", Status: Stuck, End: time.Second},
	}}
	must(t, w.Finish(run, []byte("the report\n")))

	for name, want := range map[string]string{
		"report.txt": "the report\n",
		"failed.txt": "unit/httpcache\nslow\n",
		"steps.tsv": "step\tstatus\tseconds\tcpu_seconds\tprocesses\ttests\tkey\tscope\n" +
			"unit/httpcache\tFAIL\t1.500\t0.042\t3\t4\tk\tlocal\n" +
			"\"say\t\"\"hi\"\"\"\tCACHED\t60.000\t\t\t\t\t\n" +
			"late\tNOT RUN\t\t\t\t\t\t\n" +
			"slow\tSTUCK\t1.000\t\t\t\t\t\n",
	} {
		if got := contents(t, root, ".tq/last", name); got != want {
			t.Errorf("%s = %q, want %q", name, got, want)
		}
	}
	times, err := ReadTimes(filepath.Join(root, ".tq/last/steps.tsv"))
	must(t, err)
	if len(times) != 3 || times["say\t\"hi\""] != time.Minute {
		t.Errorf("times = %v", times)
	}

	got, err := Read(root, "last")
	must(t, err)
	run.Steps[0].Log = ".tq/runs/1-20260301-120000/logs/unit_httpcache.log"
	run.Steps[0].Kept = ".tq/runs/1-20260301-120000/logs/unit_httpcache.kept"
	if !reflect.DeepEqual(got, run) {
		t.Errorf("read %+v, want %+v", got.Steps[0], run.Steps[0])
	}
}

func TestTwentyRunsAreKeptThoughTheClockGoesBack(t *testing.T) {
	root := t.TempDir()
	first := keep(t, root, noon(), "1")
	readOnly := filepath.Join(root, runsDir, first, "logs/a.kept")
	put(t, readOnly+"/file", "")
	must(t, os.Chmod(readOnly, 0o500))
	put(t, filepath.Join(root, runsDir, "notes.txt"), "mine")
	for i := 2; i <= 25; i++ {
		keep(t, root, noon().Add(-time.Duration(i)*time.Hour), fmt.Sprint(i))
	}
	ids, err := List(root)
	must(t, err)
	if entries, _ := os.ReadDir(filepath.Join(root, runsDir)); len(ids) != 20 || len(entries) != 21 {
		t.Fatalf("listed %v, of %v", ids, entries)
	}
	for id, want := range map[string]string{"": "25", "last": "25", ids[0]: "25", "6": "6", "7-2026": "7"} {
		if got := logOf(t, root, id); got != want {
			t.Errorf("run %q has the log of run %s, want %s", id, got, want)
		}
	}
	for _, gone := range []string{"2", first, "../runs/" + ids[0]} {
		if _, err := Read(root, gone); err == nil || !strings.Contains(err.Error(), ids[0]) {
			t.Errorf("Read(%q): %v", gone, err)
		}
	}
}

func TestUnfinishedRunIsNotSeen(t *testing.T) {
	root := t.TempDir()
	if _, err := Read(root, ""); !errors.Is(err, ErrNoRuns) {
		t.Errorf("with no runs: %v", err)
	}
	if entries, _ := os.ReadDir(root); len(entries) > 0 {
		t.Errorf("Read made %v", entries)
	}
	keep(t, root, noon(), "whole")
	killed, err := Begin(root, noon())
	must(t, err)
	put(t, filepath.Join(killed.dir, recordFile+".new"), `{"id":`)
	if logOf(t, root, "") != "whole" || contents(t, root, ".tq/last/report.txt") != "whole" {
		t.Error("the last run is not the finished one")
	}
	if id := keep(t, root, noon(), "next"); id == killed.ID() {
		t.Errorf("id %s was used again", id)
	}
}

func TestDamageDoesNotStopTheNextRun(t *testing.T) {
	for _, path := range []string{"format", ".gitignore", "last", "runs", "runs/1-20260301-120000/run.json"} {
		for kind, damage := range map[string]func(path, bystander string){
			"missing": func(string, string) {},
			"junk":    func(path, _ string) { put(t, path, "\x00junk") },
			"folder":  func(path, _ string) { put(t, path+"/x", "") },
			"link":    func(path, bystander string) { must(t, os.Symlink(bystander, path)) },
		} {
			root := t.TempDir()
			keep(t, root, noon(), "old")
			put(t, root+"/bystander", "mine")
			must(t, os.RemoveAll(filepath.Join(root, ".tq", path)))
			damage(filepath.Join(root, ".tq", path), root+"/bystander")
			keep(t, root, noon(), "new")
			got := []string{logOf(t, root, ""), contents(t, root, ".tq/last/report.txt"), contents(t, root, ".tq/.gitignore"), contents(t, root, "bystander")}
			if want := []string{"new", "new", "*\n", "mine"}; !reflect.DeepEqual(got, want) {
				t.Errorf("%s %s: got %q, want %q", path, kind, got, want)
			}
		}
	}
}

func TestDamagedRecordIsNamed(t *testing.T) {
	root := t.TempDir()
	id := keep(t, root, noon(), "")
	for _, record := range []string{"", `{"steps":[{"name":`, `{"steps":[null]}`} {
		put(t, filepath.Join(root, runsDir, id, recordFile), record)
		if _, err := Read(root, ""); err == nil || !strings.Contains(err.Error(), id+" is damaged") {
			t.Errorf("record %q: %v", record, err)
		}
	}
}

func TestFolderDeletedDuringARun(t *testing.T) {
	root := t.TempDir()
	w, err := Begin(root, noon())
	must(t, err)
	must(t, os.RemoveAll(root+"/.tq"))
	must(t, w.Finish(&Run{}, []byte("report")))
	if contents(t, root, ".tq/last/report.txt") != "report" || contents(t, root, ".tq/.gitignore") != "*\n" {
		t.Error("the folder was not made again")
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	root := t.TempDir()
	put(t, root+"/.tq/format", "2\r\n")
	_, readErr := Read(root, "")
	for _, err := range []error{Prepare(root), readErr} {
		if err == nil || !strings.Contains(err.Error(), "upgrade tq") {
			t.Errorf("got %v", err)
		}
	}
	if entries, _ := os.ReadDir(root + "/.tq"); len(entries) != 1 {
		t.Errorf("the folder now holds %v", entries)
	}
}

func TestNoFlippedBitPassesForANewerFormat(t *testing.T) {
	root := t.TempDir()
	for bit := range 8 * len(formatLine(format)) {
		line := []byte(formatLine(format))
		line[bit/8] ^= 1 << (bit % 8)
		put(t, root+"/.tq/format", string(line))
		must(t, Prepare(root))
	}
	put(t, root+"/.tq/format", formatLine(format+1))
	if Prepare(root) == nil {
		t.Error("a newer format is taken")
	}
}

func TestGitIgnoresTheFolder(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	root := t.TempDir()
	keep(t, root, noon(), "")
	put(t, root+"/seen", "")
	git := exec.Command("sh", "-c", "git init -q && git status --porcelain")
	git.Dir, git.Env = root, []string{"PATH=" + os.Getenv("PATH")}
	if out, err := git.Output(); err != nil || string(out) != "?? seen\n" {
		t.Errorf("git status: %q, %v", out, err)
	}
}

func TestNoTwoLogsCollide(t *testing.T) {
	w, err := Begin(t.TempDir(), noon())
	must(t, err)
	long := "x" + strings.Repeat("試", 400)
	steps := []string{"a/b", "a_b", "a b", "A/B", "a/b.log", "", ".", "..", "../up", "-rf", "\xff", "\x00",
		"caf\u00e9", "cafe\u0301", "CAF\u00c9", long + "1", long + "2"}
	paths := make([]string, len(steps))
	var all sync.WaitGroup
	for i, step := range steps {
		all.Go(func() { paths[i], _ = w.LogPath(step) })
	}
	all.Wait()
	seen := map[string]string{}
	for i, path := range paths {
		name := filepath.Base(path)
		if again, _ := w.LogPath(steps[i]); again != path || filepath.Dir(path) != w.dir+"/logs" || name[0] == '.' || !utf8.ValidString(name) {
			t.Errorf("%q logs to %q, then to %q", steps[i], path, again)
		}
		must(t, os.WriteFile(path, nil, 0o666))
		alike := strings.ReplaceAll(strings.ToLower(name), "e\u0301", "\u00e9")
		if other, taken := seen[alike]; taken {
			t.Errorf("%q and %q share %s", steps[i], other, name)
		}
		seen[alike] = steps[i]
	}
}

func BenchmarkCachedRun(b *testing.B) {
	for _, size := range []int{500, 5000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			root, run := b.TempDir(), &Run{}
			for i := range size {
				at := time.Duration(i) * 9173
				run.Steps = append(run.Steps, &Step{Name: fmt.Sprint("unit/package", i), Status: Cached, Needs: []string{"unit/package1"},
					Key: strings.Repeat("5a", 32), Scope: "local", Saved: time.Second, Ready: at, Start: at, End: at})
			}
			for b.Loop() {
				w, err := Begin(root, noon())
				must(b, err)
				must(b, w.Finish(run, []byte("report")))
			}
		})
	}
}
