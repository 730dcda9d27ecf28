//go:build interop

package servecmd

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Each action notes that it ran in a file outside the build, and makes a file,
// a folder and some output. The last one's file takes many messages.
const rules = `
def _impl(ctx):
    file, folder = ctx.actions.declare_file(ctx.attr.name + ".txt"), ctx.actions.declare_directory(ctx.attr.name + ".d")
    ctx.actions.run(
        executable = "/bin/sh",
        arguments = ["-ec", 'echo >>"$1"; seq "$2" >"$3"; mkdir -p "$4/sub"; cp "$3" "$4/sub/copy"; : >"$4/empty"; echo made "$3"',
                     "sh", ctx.attr.runs, ctx.attr.lines, file.path, folder.path],
        inputs = ctx.files.srcs,
        outputs = [file, folder],
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([file, folder]))]

numbers = rule(_impl, attrs = {"srcs": attr.label_list(), "runs": attr.string(), "lines": attr.string()})
`

const targets = `
load(":rules.bzl", "numbers")
platform(name = "bare")
numbers(name = "a", lines = "1", runs = %[1]q)
numbers(name = "b", lines = "1000", runs = %[1]q, srcs = [":a"])
numbers(name = "c", lines = "1000000", runs = %[1]q, srcs = [":b"])
`

type bazel struct {
	t               *testing.T
	prefix, dir     string
	runs            string
	startup, common []string
}

// newBazel makes a workspace that needs no network: each module that Bazel always asks for is an empty one.
func newBazel(t *testing.T) *bazel {
	prefix := os.Getenv("TQ_TEST_BAZEL_PREFIX")
	if prefix == "" {
		t.Skip("set TQ_TEST_BAZEL_PREFIX to a conda prefix that has conda-forge's bazel")
	}
	root := t.TempDir()
	b := &bazel{t: t, prefix: prefix, dir: filepath.Join(root, "workspace"), runs: filepath.Join(root, "runs")}
	b.startup = []string{
		"--ignore_all_rc_files", "--max_idle_secs=60", "--server_javabase=" + filepath.Join(prefix, "lib/jvm"), "--output_base=" + filepath.Join(root, "base"),
		"--output_user_root=" + filepath.Join(prefix, "share/bazel"), // its unpacked programs find their libraries only from there
	}
	b.common = []string{"--registry=file://" + filepath.Join(root, "modules"), "--lockfile_mode=off", "--incompatible_autoload_externally=",
		"--host_platform=//:bare", "--platforms=//:bare", "--repository_disable_download", "--repo_contents_cache="}
	for name := range strings.FieldsSeq("apple_support buildozer platforms protobuf rules_cc rules_java rules_license rules_python rules_shell zlib") {
		module := filepath.Join(root, "modules", name)
		writeFile(t, filepath.Join(module, "MODULE.bazel"), fmt.Sprintf("module(name = %q)\n", name))
		writeFile(t, filepath.Join(module, "BUILD"), "")
		b.common = append(b.common, "--override_module="+name+"="+module)
	}
	writeFile(t, filepath.Join(b.dir, "MODULE.bazel"), "")
	writeFile(t, filepath.Join(b.dir, "rules.bzl"), rules)
	writeFile(t, filepath.Join(b.dir, "BUILD"), fmt.Sprintf(targets, b.runs))
	t.Cleanup(func() { b.run(context.Background(), "clean", "--expunge") }) // also ends Bazel's server
	return b
}

func (b *bazel) run(ctx context.Context, verb string, args ...string) string {
	b.t.Helper()
	cmd := exec.CommandContext(ctx, filepath.Join(b.prefix, "bin/bazel-real"), slices.Concat(b.startup, []string{verb}, b.common, args)...)
	cmd.Dir, cmd.Env = b.dir, []string{"PATH=/usr/bin:/bin", "HOME=" + filepath.Dir(b.dir), "USER=test"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		b.t.Fatalf("bazel %s: %v\n%s", verb, err, out)
	}
	return string(out)
}

// build builds from clean, and checks the outputs and how many actions really ran.
func (b *bazel) build(wantRuns int, flags ...string) string {
	b.t.Helper()
	b.run(b.t.Context(), "clean")
	writeFile(b.t, b.runs, "")
	out := b.run(b.t.Context(), "build", append(flags, "--spawn_strategy=local", "--remote_download_all", "//:a", "//:b", "//:c")...)
	if runs, _ := os.ReadFile(b.runs); len(runs) != wantRuns || wantRuns == 0 && !strings.Contains(out, "3 remote cache hit") {
		b.t.Errorf("%d actions ran, want %d:\n%s", len(runs), wantRuns, out)
	}
	for _, name := range []string{"c.txt", "c.d/sub/copy"} {
		data, err := os.ReadFile(filepath.Join(b.dir, "bazel-bin", name))
		if err != nil || len(data) != 6888896 || !strings.HasSuffix(string(data), "\n1000000\n") {
			b.t.Errorf("%s has %d bytes: %v", name, len(data), err)
		}
	}
	return out
}

func TestInteropBazel(t *testing.T) {
	b := newBazel(t)
	access := writeFile(t, filepath.Join(t.TempDir(), "access.json"), `{
		"tokens": [{"name": "ci", "token": "0123456789abcdef", "read": ["instance:bazel"], "write": ["instance:bazel"]}],
		"anonymous": {"read": ["instance:bazel"]}}`)
	const token = "--remote_header=authorization=Bearer 0123456789abcdef"
	for _, compression := range [][]string{nil, {"--remote_cache_compression", "--experimental_remote_cache_compression_threshold=0"}} {
		dir := t.TempDir()
		p := startServer(t, dir, "--auth", access)
		flags := slices.Concat(compression, []string{"--remote_cache=" + p.Remote, "--remote_instance_name=bazel"})

		b.build(3, flags...) // with no token it stores nothing, so the next build runs all again
		for _, wantRuns := range []int{3, 0} {
			if out := b.build(wantRuns, append(flags, token)...); strings.Contains(strings.ToLower(out), "warning: remote") {
				t.Errorf("Bazel had trouble with the cache:\n%s", out)
			}
		}
		b.build(0, flags...)

		// The results whose blobs are gone are misses, not errors.
		must(t, os.RemoveAll(filepath.Join(dir, "blobs")))
		b.build(3, append(flags, token)...)
		if log := p.logged(); strings.Contains(log, `"level":"WARN"`) || strings.Contains(log, `"level":"ERROR"`) {
			t.Errorf("the server had trouble:\n%s", log)
		}
	}
}
