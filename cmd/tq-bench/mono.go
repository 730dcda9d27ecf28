package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
)

// A monoCase is one row of the table.
type monoCase struct {
	name     string
	baseline string // ninja's case that it is compared with
	rounds   int    // when -rounds is 5; it scales with that flag
	applies  func(*runner) bool
	time     func(*runner) (sample, error)
}

func (b *bench) mono() error {
	for _, size := range b.sizes {
		if err := b.monoOfSize(size); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) monoOfSize(size int) error {
	runners, err := b.runners()
	if err != nil {
		return err
	}
	base := filepath.Join(b.dir, fmt.Sprint("mono-", size))
	for _, r := range runners {
		dir := filepath.Join(base, strings.ReplaceAll(r.name, " ", "-"))
		r.repo, r.times = repo{dir: dir, size: size}, map[string]samples{}
		if err := r.repo.generate(r.config(size)); err != nil {
			return err
		}
		if r.stop != nil {
			defer r.stop(dir)
		}
	}
	shared := &remotes{}
	defer shared.stop()
	if err := shared.start(b, base); err != nil {
		return err
	}
	cases := monoCases(size, shared)
	for _, c := range cases {
		for range max(c.rounds*b.rounds/5, 1) {
			for _, r := range runners {
				if !c.applies(r) {
					continue
				}
				s, err := c.time(r)
				if err != nil {
					return fmt.Errorf("%s, %s: %w", r.name, c.name, err)
				}
				r.times[c.name] = append(r.times[c.name], s)
			}
		}
	}
	return printMono(size, cases, runners)
}

func monoCases(size int, shared *remotes) []monoCase {
	const cold, idle, edited = "cold", "nothing to do", "one leaf edited"
	all, caching, tq := func(*runner) bool { return true }, func(r *runner) bool { return r.caches }, func(r *runner) bool { return r.isTQ }
	// from has each runner fill a remote once, through fill, and then times clones that read it through env.
	from := func(filled map[*runner]bool, fill, env []string) func(r *runner) (sample, error) {
		return func(r *runner) (sample, error) {
			if !filled[r] {
				filled[r] = true
				if _, err := r.inClone(r.newFolder(), size, append(slices.Clip(fill), "TQ_CI=master")...); err != nil {
					return sample{}, err
				}
			}
			return r.inClone(r.newFolder(), 0, env...)
		}
	}
	onServer, inBucket := map[*runner]bool{}, map[*runner]bool{}
	return []monoCase{
		{cold, cold, min(3, 1500/size), all, func(r *runner) (sample, error) {
			r.store = r.newFolder()
			if err := errors.Join(r.deleteOutputs(), shell(r.repo.dir, `rm -rf .tq .ninja_* .turbo`)); err != nil {
				return sample{}, err
			}
			syncDisk()
			return r.build(&r.repo, r.store, size)
		}},
		{idle, idle, 25, all, func(r *runner) (sample, error) { return r.build(&r.repo, r.store, 0) }},
		{"nothing to do, remote set", idle, 25, tq, func(r *runner) (sample, error) { return r.build(&r.repo, r.store, 0, shared.near...) }},
		{edited, edited, 15, all, func(r *runner) (sample, error) {
			if err := r.repo.setLeaf(r.repo.edits + 1); err != nil {
				return sample{}, err
			}
			return r.build(&r.repo, r.store, 1)
		}},
		{"outputs deleted", idle, 5, caching, func(r *runner) (sample, error) {
			if err := r.deleteOutputs(); err != nil {
				return sample{}, err
			}
			syncDisk()
			return r.build(&r.repo, r.store, 0)
		}},
		{"fresh clone, warm store", idle, 3, caching, func(r *runner) (sample, error) { return r.inClone(r.store, 0) }},
		{"fresh clone, tq serve", idle, 3, tq, from(onServer, shared.near, shared.near)},
		{"fresh clone, 50 ms away", idle, 1, tq, from(onServer, shared.near, shared.far)},
		{"fresh clone, bucket 50 ms away", idle, 3, func(r *runner) bool { return r.isTQ && shared.farBucket != nil }, from(inBucket, shared.farBucket, shared.farBucket)},
	}
}

func (r *runner) deleteOutputs() error {
	if r.clean != nil {
		return r.clean(r.repo.dir)
	}
	return r.repo.deleteOutputs()
}

func (r *runner) build(in *repo, store string, steps int, env ...string) (sample, error) {
	s, ran, err := r.run(in.dir, store, env...)
	if err == nil && ran != steps {
		err = fmt.Errorf("it ran %d steps, not %d:\n%s", ran, steps, s.output[max(len(s.output)-2000, 0):])
	}
	if err == nil {
		err = in.check(filepath.Join(in.dir, r.outputs))
	}
	return s, err
}

// newFolder returns a new path for a store or a clone. Old ones are not deleted between rounds,
// because ext4 creates files slowly for a while after a large deletion.
func (r *runner) newFolder() string {
	r.folders++
	return fmt.Sprint(r.repo.dir, ".", r.folders)
}

func (r *runner) inClone(store string, steps int, env ...string) (sample, error) {
	clone := &repo{dir: r.newFolder(), size: r.repo.size}
	if err := shell(r.repo.dir, `git clone -q . "$1"`, clone.dir); err != nil {
		return sample{}, err
	}
	if r.stop != nil {
		defer r.stop(clone.dir)
	}
	syncDisk()
	return r.build(clone, store, steps, env...)
}

func printMono(size int, cases []monoCase, runners []*runner) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\nmono-%d: median seconds (× ninja), peak MiB", size)
	for _, r := range runners {
		fmt.Fprintf(table, "\t%s", r.name)
	}
	for _, c := range cases {
		fmt.Fprintf(table, "\n%s", c.name)
		for _, r := range runners {
			if times := r.times[c.name]; len(times) > 0 {
				fmt.Fprintf(table, "\t%.4f (%.2f), %d", times.median(), times.median()/runners[0].times[c.baseline].median(), times.peakMiB())
			} else {
				fmt.Fprint(table, "\t-")
			}
		}
	}
	fmt.Fprintln(table)
	return table.Flush()
}
