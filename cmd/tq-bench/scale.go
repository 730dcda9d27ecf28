package main

import (
	"fmt"
	"os"
	"path/filepath"
)

// timeRun runs tq in a folder after a script, with a store of that folder's own.
func (b *bench) timeRun(dir, before string, args ...string) (sample, error) {
	if err := shell(dir, before); err != nil {
		return sample{}, err
	}
	syncDisk()
	return measure(dir, []string{"TQ_CACHE_DIR=" + dir + ".store"}, append([]string{b.tq, "run", "-j2"}, args...)...)
}

func (b *bench) newProject(name, workspace string) (dir string, _ error) {
	dir = filepath.Join(b.dir, name)
	if err := shell(b.dir, `git init -q "$1"; echo out >"$1"/.gitignore`, dir); err != nil {
		return "", err
	}
	return dir, os.WriteFile(filepath.Join(dir, "WORKSPACE"), []byte(workspace), 0o666)
}

// chain times steps that each need the one before, and all write to one folder.
func (b *bench) chain() error {
	var cold, restored [2]sample
	for i, length := range []int{200, 2000} {
		dir, err := b.newProject(fmt.Sprint("chain-", length), fmt.Sprintf(`
step("s0", cmd = "mkdir out; echo made >out/0", outputs = ["out/0"])
for i in range(1, %d):
    step("s%%d" %% i, cmd = ["cp", "out/%%d" %% (i - 1), "out/%%d" %% i], outputs = ["out/%%d" %% i], needs = ["s%%d" %% (i - 1)])
`, length))
		if err == nil {
			cold[i], err = b.timeRun(dir, ":")
		}
		if err == nil {
			restored[i], err = b.timeRun(dir, "rm -r out")
		}
		if err == nil {
			err = shell(dir, `grep -q made out/"$1"`, fmt.Sprint(length-1))
		}
		if err != nil {
			return err
		}
	}
	for name, s := range map[string][2]sample{"cold": cold, "restored": restored} {
		fmt.Printf("a chain, %s: %.2f s for 200 steps, %.2f s for 2,000, ratio %.1f\n", name, s[0].wall.Seconds(), s[1].wall.Seconds(), s[1].wall.Seconds()/s[0].wall.Seconds())
	}
	return nil
}

// manyFiles times a step that writes 100,000 files and one that reads them, each against its bare command.
func (b *bench) manyFiles() error {
	const (
		write = `perl -e 'mkdir "out"; for $d (1..1000) { mkdir "out/$d"; for (1..100) { open F, ">out/$d/$_"; print F "$d $_ " x 50 } }'`
		read  = `test $(find out -type f | xargs cat | wc -c) -gt 30000000`
	)
	dir, err := b.newProject("many", fmt.Sprintf("step('write', cmd = %q, outputs = ['out'])\nstep('read', cmd = %q, needs = ['write'])\n", write, read))
	if err != nil {
		return err
	}
	bareDir, err := b.newProject("many-bare", "")
	if err != nil {
		return err
	}
	for _, c := range [][2]string{{"write", write}, {"read", read}} {
		bare, err := measure(bareDir, nil, "sh", "-ec", c[1])
		if err != nil {
			return err
		}
		s, err := b.timeRun(dir, ":", c[0])
		if err != nil {
			return err
		}
		fmt.Printf("%s 100,000 files: bare %.1f s, tq %.1f s in %d MiB\n", c[0], bare.wall.Seconds(), s.wall.Seconds(), samples{s}.peakMiB())
	}
	return nil
}
