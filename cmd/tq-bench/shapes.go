package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tq/tq/internal/fsutil"
)

// sharedReads times a run with nothing to do where many steps read the same files.
func (b *bench) sharedReads() error {
	const packages, perPackage, perStep = 300, 100, 20
	dir := filepath.Join(b.dir, "shared")
	for p := range packages {
		files := map[string]string{}
		for f := range perPackage {
			files[fmt.Sprintf("node_modules/m%03d/f%02d.js", p, f)] = fmt.Sprintln(p, f)
		}
		if err := writeFiles(dir, files); err != nil {
			return err
		}
	}
	fmt.Printf("\nnothing to do, each step reading %d of %d files\n", perPackage*perStep, packages*perPackage)
	var first float64
	for _, steps := range []int{packages / perStep, 200} {
		var text strings.Builder
		for s := range steps {
			fmt.Fprintf(&text, `step("s%d-of-%d", cmd = "cat`, s, steps)
			for p := range perStep {
				fmt.Fprintf(&text, " node_modules/m%03d/*", (s*perStep+p+s/15)%packages)
			}
			text.WriteString(" | cksum\")\n")
		}
		err := writeFiles(dir, map[string]string{"WORKSPACE": text.String(), "package.json": "{}", ".gitignore": "node_modules\n"})
		err = errors.Join(err, os.RemoveAll(dir+"/.tq"))
		if err == nil {
			_, err = b.runTQ(dir, dir+".store", steps)
		}
		var times samples
		for i := 0; i < 3*b.rounds && err == nil; i++ {
			var s sample
			s, err = b.runTQ(dir, dir+".store", 0)
			times = append(times, s)
		}
		if err != nil {
			return err
		}
		if first == 0 {
			first = times.median()
		}
		fmt.Printf("%4d steps   %.4f s (%.2f)\n", steps, times.median(), times.median()/first)
	}
	return nil
}

// largeOutput times hashing and delivering 1 GiB.
func (b *bench) largeOutput() error {
	dir := filepath.Join(b.dir, "large")
	store := dir + ".store"
	err := writeFiles(dir, map[string]string{"WORKSPACE": `step("large", cmd = "yes 0123456789 | head -c 1073741824 > large", outputs = ["large"])`})
	if err == nil {
		_, err = b.runTQ(dir, store, 1)
	}
	cases := []struct {
		name, setUp string
		time        func() (sample, error)
	}{
		{"sha256sum", "", func() (sample, error) { return measure(dir, nil, "sha256sum", "large") }},
		{"tq, hashing", "touch large", func() (sample, error) { return b.runTQ(dir, store, 0) }},
		// Each copy follows a deletion, since memory that was just freed can be far quicker to fill.
		{"cp", "cp large ../copy; rm ../copy", func() (sample, error) { return measure(dir, nil, "cp", "large", "../copy") }},
		{"tq, delivering", "rm large ../copy", func() (sample, error) { return b.runTQ(dir, store, 0) }},
	}
	times := make([]samples, len(cases))
	for round := 0; round < (b.rounds+1)/2 && err == nil; round++ {
		for i, c := range cases {
			setUpErr := shell(dir, c.setUp)
			syncDisk()
			s, timeErr := c.time()
			times[i], err = append(times[i], s), errors.Join(err, setUpErr, timeErr)
		}
		err = errors.Join(err, shell(dir, "yes 0123456789 | head -c 1073741824 | cmp - large"))
	}
	if err != nil {
		return err
	}
	fmt.Println("\na 1 GiB output")
	for i, c := range cases {
		fmt.Printf("%-16s %.2f s (%.2f)\n", c.name, times[i].median(), times[i].median()/times[i&^1].median())
	}
	return errors.Join(fsutil.RemoveAll(dir), fsutil.RemoveAll(store))
}
