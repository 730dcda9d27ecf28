package reportcmd

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// A browser is a headless Chromium, driven by the DevTools protocol over two pipes.
type browser struct {
	t       *testing.T
	to      *os.File
	from    *bufio.Reader
	lastID  int
	session string
	events  []message
}

type message struct {
	ID                    int
	Method                string
	Params, Result, Error json.RawMessage
}

func startBrowser(t *testing.T) *browser {
	if _, err := exec.LookPath("chromium"); err != nil {
		t.Skip("chromium is not installed")
	}
	home := t.TempDir()
	cmd := exec.Command("chromium", "--headless", "--remote-debugging-pipe", "--user-data-dir="+home, "--window-size=1280,1100",
		"--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "about:blank")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // without which it does not start as root
	}
	theirIn, to, err := os.Pipe()
	must(t, err)
	from, theirOut, err := os.Pipe()
	must(t, err)
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home}, &stderr
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirIn, theirOut}, &syscall.SysProcAttr{Setpgid: true}
	must(t, cmd.Start())
	theirIn.Close()
	theirOut.Close()
	stop := func() {
		if cmd.ProcessState == nil {
			to.Close() // on which it ends, and clears its temporary files away
			kill := time.AfterFunc(20*time.Second, func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) })
			_ = cmd.Wait()
			kill.Stop()
			from.Close()
		}
	}
	t.Cleanup(stop)
	must(t, from.SetReadDeadline(time.Now().Add(3*time.Minute)))

	b := &browser{t: t, to: to, from: bufio.NewReader(from)}
	_, _ = to.WriteString(`{"id":0,"method":"Browser.getVersion"}` + "\x00")
	if _, err := b.from.ReadBytes(0); err != nil {
		stop()
		t.Skipf("chromium does not start here: %v\n%s", err, &stderr)
	}
	var target struct{ TargetID, SessionID string }
	b.call("Target.createTarget", map[string]any{"url": "about:blank"}, &target)
	b.call("Target.attachToTarget", map[string]any{"targetId": target.TargetID, "flatten": true}, &target)
	b.session = target.SessionID
	for _, domain := range []string{"Page", "Runtime", "Log"} {
		b.call(domain+".enable", map[string]any{}, new(any))
	}
	return b
}

func (b *browser) next() (m message) {
	b.t.Helper()
	data, err := b.from.ReadBytes(0)
	must(b.t, err)
	must(b.t, json.Unmarshal(data[:len(data)-1], &m))
	// A script's exception, or something that the page's policy refused.
	if m.Method == "Runtime.exceptionThrown" || m.Method == "Log.entryAdded" && bytes.Contains(m.Params, []byte(`"level":"error"`)) {
		b.t.Errorf("%s: %s", m.Method, m.Params)
	}
	return m
}

func (b *browser) call(method string, params map[string]any, result any) {
	b.t.Helper()
	b.lastID++
	request := map[string]any{"id": b.lastID, "method": method, "params": params}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	data, err := json.Marshal(request)
	must(b.t, err)
	_, err = b.to.Write(append(data, 0))
	must(b.t, err)
	m := b.next()
	for ; m.ID != b.lastID; m = b.next() {
		b.events = append(b.events, m)
	}
	if m.Error != nil {
		b.t.Fatalf("%s: %s", method, m.Error)
	}
	must(b.t, json.Unmarshal(m.Result, result))
}

// open returns when the file has loaded.
func (b *browser) open(t *testing.T, path string) {
	b.t, b.events = t, nil
	b.call("Page.navigate", map[string]any{"url": "file://" + path}, new(any))
	for i := 0; ; i++ {
		if i == len(b.events) {
			b.events = append(b.events, b.next())
		}
		if b.events[i].Method == "Page.domContentEventFired" && b.eval(`location.protocol + document.readyState`) != "about:complete" {
			return
		}
	}
}

// eval gives the value of an expression on the page, as a string.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	var reply struct {
		Result           struct{ Value any }
		ExceptionDetails json.RawMessage
	}
	b.call("Runtime.evaluate", map[string]any{"expression": "String(" + expression + ")"}, &reply)
	if reply.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", expression, reply.ExceptionDetails)
	}
	return reply.Result.Value.(string)
}

func (b *browser) want(expression, want string) {
	b.t.Helper()
	if got := b.eval(expression); got != want {
		b.t.Errorf("%s = %q, want %q", expression, got, want)
	}
}
