package command

import (
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// Environ returns this process's variables as other systems have them: PATH in capitals, a HOME, and the
// POSIX utilities, which come with Git, in PATH.
func Environ() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name := foldedName(entry)
		return name == "PATH" || name == "HOME"
	})
	folders := hostpath.SplitList(os.Getenv("PATH"))
	if dir := utilities(); dir != "" && !slices.Contains(folders, dir) {
		// Windows has a find, a sort and a timeout of its own, which do other things.
		system := slices.IndexFunc(folders, func(folder string) bool { return strings.EqualFold(hostpath.Base(folder), "System32") })
		if system < 0 {
			system = len(folders)
		}
		folders = slices.Insert(folders, system, dir)
	}
	home := os.Getenv("HOME")
	if home == "" {
		home = os.Getenv("USERPROFILE")
	}
	return append(env, "PATH="+strings.Join(folders, ";"), "HOME="+hostpath.Slashed(home))
}

// utilities returns usr/bin of Git for Windows, whose git.exe lies in cmd, bin or mingw64/bin.
var utilities = sync.OnceValue(func() string {
	git, err := exec.LookPath("git")
	for _, up := range []string{"../..", "../../.."} {
		if dir := hostpath.Join(git, up, "usr/bin"); err == nil && fsutil.IsFolder(dir) {
			return dir
		}
	}
	return ""
})

// foldedName returns a variable's name in capitals. That of a drive's current folder starts with "=".
func foldedName(entry string) string {
	if entry == "" {
		return ""
	}
	return strings.ToUpper(entry[:1+max(strings.IndexByte(entry[1:], '='), 0)])
}

// MatchesVariable reports whether a variable's name matches one of globs, whatever their case.
func MatchesVariable(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		return paths.MatchesName([]string{strings.ToUpper(glob)}, strings.ToUpper(name))
	})
}

// getenv returns a variable of env, whatever the case of its name.
func getenv(env []string, name string) (string, bool) {
	for _, entry := range slices.Backward(env) {
		if own, value, _ := strings.Cut(entry, "="); strings.EqualFold(own, name) {
			return value, true
		}
	}
	return "", false
}

// systemNames are the variables without which programs do not start, or find no part of Windows.
var systemNames = []string{
	"SystemRoot", "SystemDrive", "windir", "ComSpec", "OS", "NUMBER_OF_PROCESSORS", "PROCESSOR_ARCHITECTURE",
	"ProgramData", "ProgramFiles", "ProgramFiles(x86)", "ProgramW6432", "CommonProgramFiles", "CommonProgramFiles(x86)",
}

// nativeEnv returns variables as Windows wants them: each once, in order, and with those of the system.
func nativeEnv(env []string) (native []string) {
	byName := map[string]string{"PATHEXT": "PATHEXT=" + strings.ToUpper(strings.Join(extensions, ";"))}
	for _, name := range systemNames {
		if value, set := os.LookupEnv(name); set {
			byName[strings.ToUpper(name)] = name + "=" + value
		}
	}
	for _, entry := range env {
		byName[foldedName(entry)] = entry
	}
	if list, set := getenv(env, "PATH"); set {
		byName["PATH"] = "PATH=" + hostpath.Native(strings.Join(hostpath.SplitList(list), ";"))
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		native = append(native, byName[name])
	}
	return native
}
