//go:build unix

package git

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"al.essio.dev/pkg/shellescape"
)

// StandInMain returns at once, as the stand-in is a script.
func StandInMain() {}

// WriteStandIn puts in dir a git that notes how it was called, and then becomes the git at program.
// First in PATH, it tells what a step asks git where nothing observes.
func WriteStandIn(dir, program string) error {
	// A process that is forked while the script is open for writing would keep it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(dir+"/git", fmt.Appendf(nil, `#!/bin/sh
[ -z "$%[1]s" ] || printf '%%s\0' "$#" "$(pwd -P)" "$%[2]s" "$@" >>"$%[1]s" || exit
%[1]s= exec %[3]s "$@"
`, LogVariable, strings.Join(Redirecting, "$"), shellescape.Quote(program)), 0o777)
}
