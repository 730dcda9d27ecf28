package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A history is the real commits that the benchmark "commits" replays.
type history struct {
	repo, command, paths string
	count                int
}

// A way is one manner of building each commit, in a checkout of its own.
type way struct {
	name, dir string
	before    string // a script that readies the checkout, given the commit
	env       []string
	args      []string
	samples   samples
}

const (
	checkOut = `git checkout -q --detach "$1"; `
	clean    = `git clean -qxdf -e /WORKSPACE; `
)

// commits builds the first commit from nothing and then each later one: by the project's own command,
// with ccache, by tq on the same machine, and by tq as the next job of a pull request on a fresh machine.
func (b *bench) commits() error {
	h := b.history
	if h.repo == "" || h.command == "" {
		return errors.New("name a repository with -repo, and its own command with -bare")
	}
	listed, err := measure(h.repo, nil, append([]string{"git", "-c", "safe.directory=*", "rev-list", "--first-parent", "--reverse", "-n", strconv.Itoa(h.count + 1), "HEAD", "--"}, strings.Fields(h.paths)...)...)
	if err != nil {
		return err
	}
	commits := strings.Fields(listed.output)
	shared := &remotes{}
	defer shared.stop()
	if err := shared.start(b, b.dir); err != nil {
		return err
	}
	ways, err := b.waysToBuild(commits[0], shared)
	if err != nil {
		return err
	}
	for i, commit := range commits {
		for _, w := range ways {
			if err := shell(w.dir, w.before, commit); err != nil {
				return err
			}
			syncDisk()
			env := w.env
			if i == 0 && slices.Contains(env, "TQ_CI=pr/1") {
				env = append(slices.Clip(env), "TQ_CI=master")
			}
			s, err := measure(w.dir, env, w.args...)
			if err != nil {
				return err
			}
			w.samples = append(w.samples, s)
			fmt.Fprintf(os.Stderr, "%.8s %-22s %6.2f s busy %6.2f s wall\n", commit, w.name, s.busy.Seconds(), s.wall.Seconds())
		}
	}
	printCommits(ways)
	return nil
}

func (b *bench) waysToBuild(first string, shared *remotes) ([]*way, error) {
	in := func(name string) string { return filepath.Join(b.dir, name) }
	bare, tq := []string{"sh", "-ec", b.history.command}, []string{b.tq, "run"}
	ways := []*way{
		{name: "own command, warm", dir: in("bare"), before: checkOut, env: []string{"GOCACHE=" + in("gocache")}, args: bare},
		{name: "tq, same machine", dir: in("laptop"), before: checkOut, env: []string{"TQ_CACHE_DIR=" + in("laptop-store")}, args: tq},
		{
			name: "tq, fresh machine", dir: in("runner"), before: checkOut + clean + "rm -rf ../runner-store", args: tq,
			env: append([]string{"TQ_CACHE_DIR=" + in("runner-store"), "TQ_CI=pr/1"}, shared.far...),
		},
	}
	if shared.farBucket != nil {
		ways = append(ways, &way{
			name: "tq, fresh, bucket", dir: in("job"), before: checkOut + clean + "rm -rf ../job-store", args: tq,
			env: append([]string{"TQ_CACHE_DIR=" + in("job-store"), "TQ_CI=pr/1"}, shared.farBucket...),
		})
	}
	if ccache, err := exec.LookPath("ccache"); err == nil {
		if err := shell(b.dir, `mkdir compilers; for name in cc c++ gcc g++; do ln -s "$1" compilers/$name; done`, ccache); err != nil {
			return nil, err
		}
		env := []string{"CCACHE_DIR=" + in("ccache-store"), "PATH=" + in("compilers") + ":" + os.Getenv("PATH")}
		ways = append(ways, &way{name: "clean build, ccache", dir: in("ccache"), before: checkOut + clean, env: env, args: bare})
	}
	for _, w := range ways {
		const script = `git -c safe.directory='*' clone -q "$1" "$2"; cd "$2"; git checkout -q --detach "$3"; [ "$4" = sh ] || "$4" init`
		if err := shell(b.dir, script, b.history.repo, w.dir, first, w.args[0]); err != nil {
			return nil, err
		}
	}
	return ways, nil
}

func printCommits(ways []*way) {
	fmt.Printf("| seconds | cold, processor | cold, wall | mean of %d commits, processor | wall |\n|---|--:|--:|--:|--:|\n", len(ways[0].samples)-1)
	for _, w := range ways {
		var busy, wall time.Duration
		for _, s := range w.samples[1:] {
			busy, wall = busy+s.busy, wall+s.wall
		}
		count := float64(len(w.samples) - 1)
		fmt.Printf("| %s | %.1f | %.1f | %.2f | %.2f |\n", w.name, w.samples[0].busy.Seconds(), w.samples[0].wall.Seconds(), busy.Seconds()/count, wall.Seconds()/count)
	}
}
