package command

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/windows"

	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// commandLine joins arguments so that a program gets them as they are. Each program splits that line itself.
func commandLine(program string, args []string) string {
	quote := windows.EscapeArg
	if strings.EqualFold(hostpath.Base(program), "cmd.exe") {
		quote = quoteForCmd
	} else if isMSYS(program) {
		quote = quoteForMSYS
	}
	// cmd.exe would take a forward slash in its own name for an option.
	line := windows.ComposeCommandLine([]string{hostpath.Native(program)})
	for _, arg := range args {
		line += " " + quote(arg)
	}
	return line
}

// isMSYS holds for Git's sh and utilities, and for the sh.exe and bash.exe in its bin, which pass their line on.
func isMSYS(program string) bool {
	dir := hostpath.Dir(program)
	if name := strings.ToLower(hostpath.Base(program)); (name == "sh.exe" || name == "bash.exe") && fsutil.IsFolder(dir+"/../usr/bin") {
		dir += "/../usr/bin"
	}
	_, err := fsutil.Lstat(dir + "/msys-2.0.dll")
	return err == nil
}

// quoteForMSYS quotes every argument, as such a program would expand *, ~ and braces, and take ' for a quote.
func quoteForMSYS(arg string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(arg) + `"`
}

// quoteForCmd escapes nothing, as cmd.exe knows no \" and takes the outer quotes off its command.
func quoteForCmd(arg string) string {
	if arg == "" || strings.ContainsAny(arg, " \t") {
		return `"` + arg + `"`
	}
	return arg
}

// batch says how cmd.exe runs a batch file so that its arguments stay text. Within quotes, only a quote
// and a percent sign mean anything to it.
func batch(script string, args []string) (program, line string, err error) {
	system, err := windows.GetSystemDirectory()
	var words []string
	for i, arg := range slices.Concat([]string{hostpath.Native(script)}, args) {
		if strings.ContainsAny(arg, "\r\n") {
			return "", "", errors.New("a batch file cannot take an argument with a line break; call the program behind it")
		}
		if i == 0 || arg == "" || strings.ContainsFunc(arg, needsQuotes) {
			arg = quoteForBatch(arg)
		}
		words = append(words, arg)
	}
	return system + `\cmd.exe`, `cmd.exe /e:on /v:off /d /s /c "` + strings.Join(words, " ") + `"`, err
}

func needsQuotes(r rune) bool {
	return (r|0x20 < 'a' || r|0x20 > 'z') && (r < '0' || r > '9') && !strings.ContainsRune(`#$*+-./:?@_`, r)
}

func quoteForBatch(arg string) string {
	quoted, backslashes := []byte{'"'}, 0
	for _, c := range []byte(arg) {
		switch c {
		case '"':
			// The program behind the batch file halves the backslashes before a quote, and reads two quotes as one.
			quoted = append(quoted, strings.Repeat(`\`, backslashes)+`""`...)
		case '%':
			// An empty part of the variable cd follows, so that no two percent signs enclose a name.
			quoted = append(quoted, `%%cd:~,%`...)
		default:
			quoted = append(quoted, c)
		}
		if backslashes++; c != '\\' {
			backslashes = 0
		}
	}
	return string(quoted) + strings.Repeat(`\`, backslashes) + `"`
}
