package windowstest

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/windows"

	"github.com/tq/tq/internal/fsutil"
)

const hanging = `step("a", cmd = "tool write out new; tool spawn ../left; tool hang ../main", outputs = ["out"], timeout = "%s")`

func TestATimeoutLeavesNoProcess(t *testing.T) {
	p := newProject(t, fmt.Sprintf(hanging, "15s"))
	p.tq(1, "run", "timed out", "Still running", "tool.exe")
	p.ends("../left", 0)
	p.ends("../main", 0)
}

func TestAPassLeavesNoProcess(t *testing.T) {
	p := newProject(t, `step("a", cmd = "tool spawn ../left")`)
	p.tq(0, "run")
	p.ends("../left", 0)
	p.tq(0, "report --json", `"processes": 3`)
}

func TestAKilledTqLeavesNoProcessAndLosesNoFile(t *testing.T) {
	p := newProject(t, fmt.Sprintf(hanging, "1h"), "out", "mine")
	tq := p.start(p.command("run"))
	p.await("../main", "")
	if err := tq.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	p.ends("../left", patience)
	p.ends("../main", patience)
	p.write("WORKSPACE", `step("b", cmd = "true")`)
	p.tq(0, "run", "an earlier run was killed")
	p.holds("out", "mine")
}

// Go takes Ctrl-Break for Ctrl-C, and only that can be sent to one group.
func TestCtrlBreakStopsARun(t *testing.T) {
	p := newProject(t, fmt.Sprintf(hanging, "1h"), "out", "mine")
	tq := p.command("run")
	tq.SysProcAttr = &windows.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
	p.start(tq)
	p.await("../main", "")
	if err := windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(tq.Process.Pid)); err != nil {
		t.Skipf("the tests have no console: %v", err)
	}
	if _ = tq.Wait(); tq.ProcessState.ExitCode() != 130 {
		t.Errorf("tq ended with %v", tq.ProcessState)
	}
	p.ends("../left", 0)
	p.holds("out", "mine")
}

func TestAStepHasItsOwnDesktopAndFolders(t *testing.T) {
	p := newProject(t, `step("b", cmd = ["tool", "desktop"])
step("a", cmd = "tool env SystemRoot PATHEXT PRIVATE; [ -d \"$TEMP\" ]; [ \"$USERPROFILE\" -ef \"$HOME\" ]")`)
	p.env = append(p.env, "PRIVATE=mine")
	if out := p.tq(0, "run -v", "desktop tq-", `SystemRoot=C:\`, "PATHEXT=.COM;"); strings.Contains(out, "mine") {
		t.Errorf("the step got a variable of the user's:\n%s", out)
	}
}

func TestAStringIsAShellScript(t *testing.T) {
	p := newProject(t, `step("a", dir = "sub", outputs = ["out.txt"], cmd = """
for f in *.txt; do tool args "$f" /c 'a  b' "$((1 + 2))"; done > out.txt
X=1 tool env X | { read -r line; echo "$line"; } >> out.txt
PATH="$PWD/bin:$PATH" script.sh arg >> out.txt 2>/dev/null
cd ..; [ -f WORKSPACE ]
""")
step("fails", cmd = "cmd /c exit 256; echo went on")
step("missing", cmd = "nothing")
step("folded", cmd = "for path in a; do :; done")
step("substitution", cmd = "tool args <(echo a)")
`, "sub/in.txt", "", "sub/bin/script.sh", "#!/usr/bin/env sh\r\necho \"script $1\"\r\n")
	p.tq(0, "run a")
	p.holds("sub/out.txt", `["in.txt" "/c" "a  b" "3"]`+"\n"+`["out.txt" "/c" "a  b" "3"]`+"\nX=1\nscript arg\n")
	p.tq(1, "run fails", "exit 1")
	p.tq(1, "run missing", "exit 127", "nothing: not found")
	p.tq(1, "run folded substitution", "cannot tell the variable path from PATH", "has no <(", "2 FAIL")
}

func TestGitsShellIsUsedAndGetsQuotedArguments(t *testing.T) {
	p := newProject(t, `step("a", cmd = 'ls *.c "a\\b"')`, "../Git/usr/bin/msys-2.0.dll", "", "../Git/cmd/.keep", "")
	if err := cmp.Or(fsutil.Copy(tools+"/tool.exe", p.path("../Git/usr/bin/sh.exe")), fsutil.Copy(tools+"/git.exe", p.path("../Git/cmd/git.exe"))); err != nil {
		t.Fatal(err)
	}
	p.env[0] = "Path=" + p.path("../Git/cmd")
	p.tq(0, "run -v", ` "-ec" "ls *.c \"a\\b\""`)
}

func TestNamesOfVariablesHaveNoCase(t *testing.T) {
	p := newProject(t, `step("a", cmd = "tool env TOKEN MINE", secrets = ["Token"], pass_env = ["T*", "mine"])`)
	p.env = append(p.env, "TOKEN=hunter2hunter2", "MINE=passed")
	p.tq(0, "run -v", "TOKEN=***", "MINE=passed")
}

func TestArgumentsStayText(t *testing.T) {
	args := []string{"plain", "", "a b", "a&echo b", "<|>^", "(x)", "a,b;c=d", `C:\dir\`, "!PATH!", "é"}
	var quoted []string
	for _, arg := range args {
		quoted = append(quoted, strconv.Quote(arg))
	}
	p := newProject(t, fmt.Sprintf(`
step("program", cmd = ["tool", "args", %[1]s])
step("batch", cmd = ["npm", %[1]s], env = {"PATH": "bin"})
step("quotes", cmd = ["bin/line", 'say \\"hi" & more'])
step("cmd", cmd = ["cmd", "/c", 'tool args "a b"'])
step("lines", cmd = ["bin/npm", "a\nb"])
`, strings.Join(quoted, ", ")), "bin/npm.cmd", "@\""+tools+"\\tool.exe\" args %*\r\n", "bin/npm", "exit 3\n", "bin/line.cmd", "@echo %*\r\n")
	p.tq(0, "run -v program", fmt.Sprintf("%q", args))
	p.tq(0, "run -v batch", fmt.Sprintf("%q", args))
	p.tq(0, "run -v quotes", `"say \\""hi"" & more"`) // as the C runtime reads it
	p.tq(0, "run -v cmd", `["a b"]`)
	p.tq(1, "run lines", "line break")
}

func TestAService(t *testing.T) {
	p := newProject(t, `
service("db", cmd = "tool listen", ready = "listening")
step("a", cmd = "tool dial", needs = ["db"], ports = 1)
`)
	p.tq(0, "run a", "1 PASS")
	p.tq(0, "run a", "1 CACHED")
}

func TestAPercentSignStaysTextForABatchFile(t *testing.T) {
	if windows.NewLazySystemDLL("ntdll.dll").NewProc("wine_get_version").Find() == nil {
		t.Skip("Wine's cmd.exe expands a command line twice")
	}
	p := newProject(t, `step("a", cmd = ["./a.cmd", "%PATH%", "100%"])`, "a.cmd", "@tool args %*\r\n")
	p.tq(0, "run -v", `["%PATH%" "100%"]`)
}
