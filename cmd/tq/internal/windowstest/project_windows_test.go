package windowstest

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/windows"

	"github.com/tq/tq/internal/fsutil"
)

const (
	pollInterval = 10 * time.Millisecond
	patience     = 2 * time.Minute
)

var binary, tools string

func TestMain(m *testing.M) {
	self, _ := os.Executable()
	var err error
	switch filepath.Base(self) {
	case "tool.exe":
		err = runTool(os.Args[1], os.Args[2:])
	case "sh.exe":
		fmt.Println(windows.UTF16PtrToString(windows.GetCommandLine()))
	case "git.exe": // it knows only what the commit is
		if os.Args[len(os.Args)-1] == "HEAD" {
			commit, _ := os.ReadFile(".git/commit")
			fmt.Println(string(commit))
		}
	default:
		err = runTests(m, self)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	if tools == "" {
		os.Exit(0)
	}
}

func runTests(m *testing.M, self string) (err error) {
	if tools, err = os.MkdirTemp("", "tools"); err != nil {
		return err
	}
	defer os.RemoveAll(tools)
	if binary = os.Getenv("TQ_TEST_EXE"); binary == "" {
		binary = filepath.Join(tools, "tq.exe")
		if out, err := exec.Command("go", "build", "-o", binary, "../..").CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
	}
	if err := cmp.Or(fsutil.Copy(self, filepath.Join(tools, "tool.exe")), fsutil.Copy(self, filepath.Join(tools, "git.exe"))); err != nil {
		return err
	}
	m.Run()
	return nil
}

// A project is a checkout with a store and a home of its own.
type project struct {
	*testing.T
	root string
	env  []string
}

func newProject(t *testing.T, workspace string, files ...string) *project {
	t.Parallel()
	dir := t.TempDir()
	p := &project{t, filepath.Join(dir, "my projèct"), []string{
		"Path=" + tools + ";" + filepath.Join(os.Getenv("SystemRoot"), "System32"), "SystemRoot=" + os.Getenv("SystemRoot"),
		"USERPROFILE=" + dir, "LOCALAPPDATA=" + dir, "TEMP=" + dir, "TMP=" + dir,
	}}
	p.write("WORKSPACE", workspace)
	for ; len(files) > 0; files = files[2:] {
		p.write(files[0], files[1])
	}
	return p
}

func (p *project) path(name string) string { return filepath.Join(p.root, name) }

func (p *project) write(name, text string) {
	p.Helper()
	if err := cmp.Or(os.MkdirAll(filepath.Dir(p.path(name)), 0o777), os.WriteFile(p.path(name), []byte(text), 0o666)); err != nil {
		p.Fatal(err)
	}
}

func (p *project) remove(name string) {
	p.Helper()
	if err := os.RemoveAll(p.path(name)); err != nil {
		p.Fatal(err)
	}
}

func (p *project) holds(name, want string) {
	p.Helper()
	if got, err := os.ReadFile(p.path(name)); string(got) != want {
		p.Fatalf("%s holds %q (%v), want %q", name, got, err, want)
	}
}

func (p *project) command(args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Dir, cmd.Env = p.root, p.env
	return cmd
}

// tq runs tq.exe, which must exit with code and print all the texts.
func (p *project) tq(code int, args string, texts ...string) string {
	p.Helper()
	cmd := p.command(strings.Fields(args)...)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		p.Fatalf("tq %s: %v, want exit %d\n%s", args, err, code, out)
	}
	for _, text := range texts {
		if !bytes.Contains(out, []byte(text)) {
			p.Fatalf("tq %s does not say %q:\n%s", args, text, out)
		}
	}
	return string(out)
}

// start runs tq.exe in the background, until the test ends at the latest.
func (p *project) start(cmd *exec.Cmd) *exec.Cmd {
	p.Helper()
	log, err := fsutil.Open(p.path("../printed"), os.O_RDWR|os.O_CREATE)
	if err == nil {
		defer log.Close()
		cmd.Stdout, cmd.Stderr = log, log
		err = cmd.Start()
	}
	if err != nil {
		p.Fatal(err)
	}
	p.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return cmd
}

// await returns a file's text once that holds want.
func (p *project) await(name, want string) string {
	p.Helper()
	for limit := time.Now().Add(patience); time.Now().Before(limit); time.Sleep(pollInterval) {
		if file, err := fsutil.Open(p.path(name), os.O_RDONLY); err == nil {
			var text bytes.Buffer
			_, err = text.ReadFrom(file)
			if file.Close(); err == nil && strings.Contains(text.String(), want) {
				return text.String()
			}
		}
	}
	printed, _ := os.ReadFile(p.path("../printed"))
	p.Fatalf("%s never held %q; tq printed:\n%s", name, want, printed)
	return ""
}

// ends fails unless the process whose ID is in a file ends within a time.
func (p *project) ends(name string, within time.Duration) {
	p.Helper()
	id, _ := strconv.Atoi(p.await(name, ""))
	process, err := windows.OpenProcess(windows.SYNCHRONIZE, false, uint32(id))
	if id != 0 && err != nil {
		return
	}
	defer windows.CloseHandle(process) //nolint:errcheck // it is valid
	if event, _ := windows.WaitForSingleObject(process, uint32(within.Milliseconds())); event != windows.WAIT_OBJECT_0 {
		p.Errorf("the process in %s still runs", name)
	}
}
