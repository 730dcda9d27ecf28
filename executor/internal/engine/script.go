package engine

import (
	"fmt"
	"path"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
)

// The input root holds the script and the workspace. The script moves the outputs into the
// return folder, and only that is declared, because the protocol has no globs and some
// engines must be told whether an output is a file or a folder.
const (
	scriptFile   = "run"
	workFolder   = "work" // in the return folder too
	returnFolder = "back"
	timedOutFile = "timed-out" // in the return folder
	askedGitFile = "asked-git" // in the return folder
	doneFile     = "done"      // in the return folder, if the script ran to its end
)

// cleanupTime is how long the script has, after the command's limit, to stop it and hand back its files.
const cleanupTime = 10 * time.Second

// Not all engines enforce the time limit, so the script does where the worker has timeout(1).
// That program starts a process group, which the script always kills at the end. The
// file "ended" tells a timeout from a command that exits with 124 by itself.
//
// The repository is not sent, so a script stands in for git, and notes when it is asked in the workspace.
//
// An engine's log is often a file, which a command could empty by opening /dev/stderr, so the command
// writes to a pipe. Its reader is stopped soon after the command's end, in case a daemon holds the pipe.
const scriptStart = `tq_top=$PWD
command -p mkdir -p back bin home tmp || exit
command -p cat >bin/git <<'END' && command -p chmod +x bin/git || exit
#!/bin/sh
top=$(cd "${0%%/*}/.." && pwd -P)
case $(pwd -P)/ in "$top"/work/*) : >"$top/back/asked-git"; exit 128 ;; esac
PATH=${PATH#*"${0%%/*}":} exec git "$@"
END
PATH=$tq_top/bin:$PATH
export PATH HOME="${HOME:-$tq_top/home}" TMPDIR="${TMPDIR:-$tq_top/tmp}"
cd ./%[1]s || exit
unset OLDPWD
set -- /bin/sh -c '(exec "$@"); tq_code=$?; : >"$0"; exit $tq_code' "$tq_top/ended" "$@"
command -p mkfifo "$tq_top/log" || exit
"$(command -pv cat)" <"$tq_top/log" &
tq_reader=$!
if tq_limit=$(command -pv timeout); then
	"$tq_limit" -k 3 %[2]f "$@" >"$tq_top/log" 2>&1 </dev/null &
	wait $!
	tq_code=$?
	kill -s KILL -- -$! 2>/dev/null
else
	"$@" >"$tq_top/log" 2>&1 </dev/null
	tq_code=$?
fi
cd "$tq_top" || exit
(cd / && command -p sleep 3 && kill $tq_reader) >/dev/null 2>&1 &
wait $tq_reader 2>/dev/null
tq_copied=$?
kill $! 2>/dev/null
case $tq_copied in 0 | 143) ;; *) exit $tq_copied ;; esac
case $tq_code in 124 | 137 | 143) [ -e ended ] || : >back/timed-out ;; esac
tq_return() {
	[ -e "$2" ] || [ -L "$2" ] || return 0
	command -p mkdir -p "back/$1" && command -p mv "$2" "back/$2" || exit
}
if [ $tq_code != 0 ]; then
	tq_return . work
else
	:
`

const scriptEnd = `fi
: >back/done
exit $tq_code
`

// script returns the POSIX shell script that runs its arguments as a step would run here.
func script(dir string, timeout time.Duration, outputs []string) string {
	var text strings.Builder
	fmt.Fprintf(&text, scriptStart, shellescape.Quote(path.Join(workFolder, dir)), max(timeout, time.Millisecond).Seconds())
	for _, wanted := range outputs {
		wanted = path.Join(workFolder, wanted)
		fmt.Fprintf(&text, "\ttq_return %s\n", shellescape.QuoteCommand([]string{path.Dir(wanted), wanted}))
	}
	return text.String() + scriptEnd
}
