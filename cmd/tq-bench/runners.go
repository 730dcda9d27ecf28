package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// A runner is one tool with its own checkout of mono-N.
type runner struct {
	name   string
	config func(size int) map[string]string
	// run builds everything in a checkout, and says how many steps it executed.
	run     func(dir, store string, args ...string) (sample, int, error)
	caches  bool
	isTQ    bool
	outputs string                 // the folder of the checkout that holds the packages' outputs
	clean   func(dir string) error // for a tool whose outputs are not in the packages' folders
	stop    func(dir string)

	repo    repo
	store   string
	folders int
	times   map[string]samples
}

func (b *bench) runners() ([]*runner, error) {
	if _, err := exec.LookPath("ninja"); err != nil {
		return nil, fmt.Errorf("ninja is the yardstick: install Debian's ninja-build: %w", err)
	}
	all := []*runner{ninjaRunner(), b.tqRunner("tq", false), b.tqRunner("tq with inputs", true)}
	for _, other := range []*runner{bazelRunner(), turboRunner()} {
		if _, err := exec.LookPath(other.name); err == nil && b.others {
			all = append(all, other)
		}
	}
	return all, nil
}

func ninjaRunner() *runner {
	return &runner{
		name: "ninja",
		config: func(size int) map[string]string {
			var text strings.Builder
			text.WriteString("rule sum\n  command = cd $dir; $script\n")
			for i := range size {
				fmt.Fprintf(&text, "build %s/out/sum.txt: sum", packageName(i))
				for file := range filesInPackage {
					text.WriteString(" " + sourceName(i, file))
				}
				if i > 0 {
					fmt.Fprintf(&text, " %s/out/sum.txt", parentOf(i))
				}
				fmt.Fprintf(&text, "\n  dir = %s\n  script = %s\n", packageName(i), stepCommand(i))
			}
			return map[string]string{"build.ninja": text.String()}
		},
		run: func(dir, _ string, _ ...string) (sample, int, error) {
			s, err := measure(dir, nil, "ninja", "-j2")
			return s, strings.Count(s.output, "sha256sum"), err
		},
	}
}

func (b *bench) tqRunner(name string, withInputs bool) *runner {
	return &runner{
		name: name, caches: true, isTQ: true,
		config: func(size int) map[string]string {
			var text strings.Builder
			for i := range size {
				fmt.Fprintf(&text, `step(%q, dir = %[1]q, cmd = ["sh", "-c", %q], outputs = ["out/sum.txt"]`, packageName(i), stepCommand(i))
				if i > 0 {
					fmt.Fprintf(&text, ", needs = [%q]", parentOf(i))
				}
				if withInputs {
					text.WriteString(`, inputs = ["src"]`)
				}
				text.WriteString(")\n")
			}
			return map[string]string{"WORKSPACE": text.String()}
		},
		run: func(dir, store string, env ...string) (sample, int, error) {
			s, err := measure(dir, append(env, "TQ_CACHE_DIR="+store), b.tq, "run", "-j2")
			if err != nil {
				return s, 0, err
			}
			ran, err := stepsRun(dir)
			return s, ran, err
		},
	}
}

func bazelRunner() *runner {
	bazel := func(dir string, args ...string) (sample, error) {
		return measure(dir, nil, append([]string{"bazel", "--output_base=" + dir + ".bazel"}, args...)...)
	}
	return &runner{
		name: "bazel", caches: true, outputs: "bazel-bin",
		config: func(size int) map[string]string {
			files := map[string]string{"MODULE.bazel": "", "BUILD": "", "sum.bzl": `def _sum(ctx):
    out = ctx.actions.declare_file("out/sum.txt")
    script = 'out=$1; shift; cat "$@" | sha256sum > "$out"'
    ctx.actions.run(executable = "/bin/sh", arguments = ["-c", script, "sh", out.path] + [f.path for f in ctx.files.srcs],
        inputs = ctx.files.srcs, outputs = [out], use_default_shell_env = True)
    return [DefaultInfo(files = depset([out]))]

checksum = rule(_sum, attrs = {"srcs": attr.label_list(allow_files = True)})
`}
			for i := range size {
				parent := ""
				if i > 0 {
					parent = fmt.Sprintf(` + ["//%s:sum"]`, parentOf(i))
				}
				files[packageName(i)+"/BUILD"] = `load("//:sum.bzl", "checksum")` + "\n" +
					`checksum(name = "sum", srcs = glob(["src/*"])` + parent + `, visibility = ["//visibility:public"])` + "\n"
			}
			return files
		},
		run: func(dir, store string, _ ...string) (sample, int, error) {
			s, err := bazel(dir, "build", "--jobs=2", "--disk_cache="+store, "//...")
			return s, numberBefore(s.output, `(?:\S+-sandbox|local)[,.]`), err
		},
		clean: func(dir string) error { return shell(dir, `test ! -e bazel-bin || rm -rf bazel-bin/p*`) },
		stop:  func(dir string) { _, _ = bazel(dir, "shutdown") },
	}
}

func turboRunner() *runner {
	return &runner{
		name: "turbo", caches: true,
		config: func(size int) map[string]string {
			files := map[string]string{
				"package.json": `{"name": "mono", "packageManager": "npm@10.0.0", "workspaces": ["p*"]}`,
				"turbo.json":   `{"tasks": {"build": {"dependsOn": ["^build"], "outputs": ["out/**"]}}}`,
			}
			files["package-lock.json"] = `{"name": "mono", "lockfileVersion": 3, "packages": {"": {"name": "mono", "workspaces": ["p*"]}}}`
			for i := range size {
				needs := ""
				if i > 0 {
					needs = fmt.Sprintf("%q: \"*\"", parentOf(i))
				}
				files[filepath.Join(packageName(i), "package.json")] = fmt.Sprintf(
					`{"name": %q, "version": "1.0.0", "scripts": {"build": %q}, "dependencies": {%s}}`, packageName(i), stepCommand(i), needs)
			}
			return files
		},
		run: func(dir, store string, _ ...string) (sample, int, error) {
			env := []string{"TURBO_TELEMETRY_DISABLED=1", "TURBO_NO_UPDATE_NOTIFIER=1", "npm_config_update_notifier=false"}
			s, err := measure(dir, env, "turbo", "run", "build", "--concurrency=2", "--cache=local:rw", "--cache-dir="+store)
			return s, strings.Count(s.output, "cache miss"), err
		},
	}
}

// numberBefore returns the number that stands before some words, or 0.
func numberBefore(text, words string) int {
	if match := regexp.MustCompile(`(\d+) ` + words).FindStringSubmatch(text); match != nil {
		n, _ := strconv.Atoi(match[1])
		return n
	}
	return 0
}
