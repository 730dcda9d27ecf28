package servecmd

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/remote"
)

// TestMain turns the test binary into tq serve, for the tests that need it as a process.
func TestMain(m *testing.M) {
	if os.Getenv("TQ_TEST_BE_SERVER") == "" {
		os.Exit(m.Run())
	}
	if err := Command().Execute(); err != nil {
		os.Exit(2)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type process struct {
	addresses
	cmd *exec.Cmd
	log string
}

func startServer(t *testing.T, dir string, args ...string) *process {
	t.Helper()
	p := &process{log: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(p.log)
	must(t, err)
	defer log.Close()
	p.cmd = exec.Command(os.Args[0], append([]string{"--json", "--dir", dir, "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"}, args...)...)
	p.cmd.Env, p.cmd.Stderr = []string{"TQ_TEST_BE_SERVER=1", "GORACE=halt_on_error=1 atexit_sleep_ms=0"}, log
	out, err := p.cmd.StdoutPipe()
	must(t, err)
	must(t, p.cmd.Start())
	t.Cleanup(func() {
		if p.cmd.ProcessState == nil {
			if err := p.end(syscall.SIGTERM); err != nil {
				t.Errorf("the server's end: %v\n%s", err, p.logged())
			}
		}
	})
	if err := json.NewDecoder(out).Decode(&p.addresses); err != nil {
		t.Fatalf("no address: %v\n%s", err, p.logged())
	}
	return p
}

func (p *process) end(signal os.Signal) error {
	return errors.Join(p.cmd.Process.Signal(signal), p.cmd.Wait())
}

func (p *process) logged() string {
	data, _ := os.ReadFile(p.log)
	return string(data)
}

// reload sends SIGHUP, and waits for the log to say want.
func (p *process) reload(t *testing.T, want string) {
	t.Helper()
	must(t, p.cmd.Process.Signal(syscall.SIGHUP))
	for tick, deadline := time.Tick(5*time.Millisecond), time.Now().Add(time.Minute); !strings.Contains(p.logged(), want); <-tick {
		if time.Now().After(deadline) {
			t.Fatalf("the log lacks %q:\n%s", want, p.logged())
		}
	}
}

func (p *process) metric(t *testing.T, name string) float64 {
	t.Helper()
	response, err := http.Get(p.Metrics)
	must(t, err)
	defer response.Body.Close()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if text, ok := strings.CutPrefix(lines.Text(), name+" "); ok {
			value, err := strconv.ParseFloat(text, 64)
			must(t, err)
			return value
		}
	}
	t.Fatalf("there is no metric %s", name)
	return 0
}

func (p *process) client(t *testing.T, env map[string]string) *remote.Client {
	t.Helper()
	client, err := remote.New(remote.Options{
		Address: p.Remote, StallTimeout: time.Minute, Getenv: func(name string) string { return env[name] },
	}, "trusted")
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o777))
	must(t, os.WriteFile(path, []byte(text), 0o666))
	return path
}

func TestResultsOutliveARestartAndAreCounted(t *testing.T) {
	dir, data := t.TempDir(), []byte("output")
	key := cas.Key(cas.Sum([]byte("action")))
	p := startServer(t, dir)
	client := p.client(t, nil)
	must(t, client.Put(t.Context(), cas.Sum(data), cas.Bytes(data)))
	must(t, client.PutResult(t.Context(), "trusted", key, &repb.ActionResult{StdoutDigest: cas.Sum(data).Proto()}))
	must(t, p.end(syscall.SIGINT))
	for line := range strings.Lines(p.logged()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}

	p = startServer(t, dir, "--size", "5MiB")
	client = p.client(t, nil)
	_, err := client.GetResult(t.Context(), "trusted", key)
	must(t, err)
	if _, err := client.GetResult(t.Context(), "pr-1", key); !errors.Is(err, cas.ErrNotFound) {
		t.Errorf("in another scope: %v", err)
	}
	for name, want := range map[string]float64{
		`tq_result_lookups_total{outcome="hit"}`: 1, `tq_result_lookups_total{outcome="miss"}`: 1,
		`tq_calls_total{code="NotFound",method="GetActionResult"}`: 1, "tq_store_limit_bytes": 5 << 20, "tq_store_bytes": 8192,
	} {
		if got := p.metric(t, name); got != want {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
	health, err := http.Get(strings.Replace(p.Metrics, "/metrics", "/healthz", 1))
	must(t, err)
	if health.Body.Close(); health.StatusCode != http.StatusOK {
		t.Errorf("health: %s", health.Status)
	}
}

func TestSIGHUPReplacesTokens(t *testing.T) {
	const first, second = "first-0123456789abcdef", "second-0123456789abcdef"
	path := filepath.Join(t.TempDir(), "access.json")
	admit := func(token string) {
		writeFile(t, path, fmt.Sprintf(`{"tokens": [{"name": "ci", "token": %q, "write": ["trusted"]}]}`, token))
	}
	admit(first)
	p := startServer(t, t.TempDir(), "--auth", path, "--log-level", "debug")
	want := func(admitted, refused string) {
		t.Helper()
		write := func(token string) error {
			return p.client(t, map[string]string{"TQ_TOKEN": token}).PutResult(t.Context(), "trusted", cas.Key(cas.Sum(nil)), &repb.ActionResult{})
		}
		if yes, no := write(admitted), write(refused); yes != nil || !errors.Is(no, cas.ErrDenied) {
			t.Errorf("the right token: %v; the wrong one: %v", yes, no)
		}
	}
	want(first, second)
	writeFile(t, path, "{")
	p.reload(t, "reload failed")
	want(first, "")
	admit(second)
	p.reload(t, "reloaded")
	want(second, first)
	if log := p.logged(); strings.Contains(log, "0123456789abcdef") || !strings.Contains(log, `the token \"ci\"`) {
		t.Errorf("the log has a token, or lacks its name:\n%s", log)
	}
}

func TestOnlyLoopbackIsOpenToAll(t *testing.T) {
	for _, listen := range []string{"127.0.0.1:1", "[::1]:1", Command().Flag("listen").DefValue} {
		_, err := options{listen: listen}.address()
		must(t, err)
	}
	for _, listen := range []string{"", ":1", "0.0.0.0:1", "[::]:1", "192.0.2.1:1"} {
		if _, err := (options{listen: listen}).address(); err == nil || !strings.Contains(err.Error(), "--no-auth") {
			t.Errorf("%q: %v", listen, err)
		}
		for _, o := range []options{{listen: listen, noAuth: true}, {listen: listen, access: "f"}, {listen: listen, clientCA: "f"}} {
			_, err := o.address()
			must(t, err)
		}
	}
}

func TestBadFlags(t *testing.T) {
	foreign := t.TempDir()
	file := writeFile(t, filepath.Join(foreign, "notes.txt"), "mine")
	for want, args := range map[string][]string{
		"with --dir":       {"--dir="},
		"is not tq's":      {"--dir", foreign},
		"is not a folder":  {"--dir", file},
		"write HOST:PORT":  {"--listen", "9092"},
		"as in 200GiB":     {"--size", "200"},
		"contradict":       {"--auth", file, "--no-auth"},
		"notes.txt: line":  {"--auth", file},
		"go together":      {"--tls-cert", file},
		"needs TLS":        {"--tls-client-ca", file},
		"PEM":              {"--tls-cert", file, "--tls-key", file},
		"write debug":      {"--log-level", "loud"},
		"--metrics-listen": {"--metrics-listen", "9093"},
	} {
		var out bytes.Buffer
		cmd := Command()
		cmd.SilenceUsage = true
		cmd.SetOut(&out)
		cmd.SetErr(io.Discard)
		cmd.SetArgs(append([]string{"--dir", t.TempDir(), "--listen", "127.0.0.1:0", "--size", "1GiB"}, args...))
		if err := cmd.Execute(); err == nil || !strings.Contains(err.Error(), want) || out.Len() > 0 {
			t.Errorf("%q: printed %q and gave %v, want %s", args, &out, err, want)
		}
	}
}
