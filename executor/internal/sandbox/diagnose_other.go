//go:build !linux

package sandbox

import "runtime"

func precheck(string) Abilities {
	remedy := "run tq in a Linux virtual machine"
	if runtime.GOOS == "windows" {
		remedy = "run the Linux build in WSL 2"
	}
	missing := func(what string) Ability {
		return Ability{Cause: runtime.GOOS + " has no " + what, Remedy: remedy, Never: true}
	}
	return Abilities{Isolate: missing("namespaces"), Observe: missing("seccomp"), Landlock: missing("Landlock")}
}

func cannotIsolate(err error) Ability    { return Ability{Cause: err.Error()} }
func cannotObserve(cause string) Ability { return Ability{Cause: cause} }
