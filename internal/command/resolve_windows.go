package command

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"unicode/utf16"

	"golang.org/x/sys/windows"

	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// extensions are those of PATHEXT that Windows can start with no file association. They are fixed, so
// that a name means the same for every user.
var extensions = []string{".com", ".exe", ".bat", ".cmd"}

// FilesFor returns the names of the files that a search of PATH tries for a name. The bare one comes last, as
// npm's is a shell script beside npm.cmd.
func FilesFor(name string) (files []string) {
	if !slices.Contains(extensions, strings.ToLower(hostpath.Ext(name))) {
		for _, extension := range extensions {
			files = append(files, name+extension)
		}
	}
	return append(files, name)
}

// NameOf returns the name by which a search of PATH finds a file, and false for one that is no program, such as a library.
func NameOf(file string) (string, bool) {
	extension := strings.ToLower(hostpath.Ext(file))
	if slices.Contains(extensions, extension) {
		return file[:len(file)-len(extension)], true
	}
	return file, slices.Contains([]string{"", ".sh", ".py", ".js", ".ps1"}, extension)
}

// MayRun holds for any permissions.
func MayRun(fs.FileMode) bool { return true }

// A Start is what CreateProcess needs.
type Start struct {
	Program, Line string
	Env           []string
}

// maxLine is the longest command line, in UTF-16.
const maxLine = 32766

// Resolve says how to start a command in dir. If there is no such program, its error is exec.ErrNotFound.
func Resolve(dir string, env, args []string) (s Start, err error) {
	if s.Program, s.Line, err = resolve(dir, env, args, true); err == nil && len(utf16.Encode([]rune(s.Line))) > maxLine {
		err = errors.New("its arguments are longer than Windows allows; put them in a file that it reads")
	}
	if err != nil {
		return Start{}, fmt.Errorf("%s: %w", args[0], err)
	}
	s.Env = nativeEnv(env)
	return s, nil
}

func resolve(dir string, env, args []string, mayBeScript bool) (program, line string, err error) {
	name := args[0]
	if name == "/bin/sh" {
		name = "sh"
	}
	if program, err = find(dir, env, name); err != nil && name == "sh" {
		return self(slices.Concat([]string{shellName}, args[1:]))
	} else if err != nil {
		return "", "", err
	}
	switch strings.ToLower(hostpath.Ext(program)) {
	case ".bat", ".cmd":
		return batch(program, args[1:])
	case ".exe", ".com":
	default:
		interpreter, isProgram := interpreterOf(program)
		if !isProgram && mayBeScript {
			return resolve(dir, env, slices.Concat(interpreter, []string{program}, args[1:]), false)
		}
	}
	return hostpath.Native(program), commandLine(program, args[1:]), nil
}

// ResolveSelf says how to start this program under the name args[0].
func ResolveSelf(env, args []string) (Start, error) {
	program, line, err := self(args)
	return Start{program, line, nativeEnv(env)}, err
}

func self(args []string) (program, line string, err error) {
	program, err = os.Executable()
	return program, windows.ComposeCommandLine(args), err
}

// find searches as a shell would, and so not in the current folder.
func find(dir string, env []string, name string) (string, error) {
	folders := []string{"."}
	if !strings.ContainsAny(name, `/\`) {
		list, _ := getenv(env, "PATH")
		folders = hostpath.SplitList(list)
	}
	for _, folder := range folders {
		for _, file := range FilesFor(name) {
			for _, above := range []string{folder, dir} {
				if !hostpath.IsAbs(file) {
					file = hostpath.Join(above, file)
				}
			}
			if status, err := fsutil.Lstat(file); err == nil && !status.Mode.IsDir() {
				return hostpath.Abs(file)
			}
		}
	}
	return "", exec.ErrNotFound
}

// interpreterOf returns the command that a script's #! line names, by its name alone. A script with none is the shell's.
func interpreterOf(script string) (interpreter []string, isProgram bool) {
	file, err := os.Open(script)
	if err != nil {
		return nil, true // starting it says why
	}
	defer file.Close()
	first, _ := bufio.NewReader(io.LimitReader(file, 512)).ReadString('\n')
	text, isScript := strings.CutPrefix(strings.TrimPrefix(first, "\ufeff"), "#!")
	words := strings.Fields(text)
	if len(words) > 1 && path.Base(words[0]) == "env" {
		words = slices.DeleteFunc(words[1:], func(word string) bool { return word == "-S" })
	}
	if !isScript || len(words) == 0 {
		return []string{"sh"}, strings.HasPrefix(first, "MZ")
	}
	words[0] = path.Base(words[0])
	return words, false
}
