package git

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/tq/tq/internal/command"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// Most programs that start git would pass over a batch file, so the stand-in is a copy of tq, beside a file that names the real git.
const (
	standInFile = "git.exe"
	targetFile  = "tq-git-target"
)

// WriteStandIn puts in dir a git that notes how it was called, and then runs the git at program.
// First in PATH, it tells what a step asks git where nothing observes.
func WriteStandIn(dir, program string) error {
	self, err := os.Executable()
	if known, _ := os.ReadFile(dir + "/" + targetFile); err == nil && string(known) != program {
		err = os.WriteFile(dir+"/"+targetFile, []byte(program), 0o666)
	}
	ours, _ := fsutil.Stat(self)
	if old, _ := fsutil.Stat(dir + "/" + standInFile); err != nil || old.Size == ours.Size && old.Mtime == ours.Mtime {
		return err
	}
	temp := dir + "/copy." + strconv.Itoa(os.Getpid())
	defer os.Remove(temp)
	if err := fsutil.Copy(fsutil.RealPath(self), temp); err != nil {
		return err
	}
	return fsutil.Rename(temp, dir+"/"+standInFile)
}

// StandInMain returns at once, unless this program is that copy.
func StandInMain() {
	self, _ := os.Executable()
	if !strings.EqualFold(hostpath.Base(self), standInFile) {
		return
	}
	program, err := os.ReadFile(hostpath.Join(hostpath.Dir(self), targetFile))
	if err = cmp.Or(err, noteCall(os.Args[1:]), os.Unsetenv(LogVariable)); err == nil {
		err = command.Become(slices.Concat([]string{string(program)}, os.Args[1:]))
	}
	fmt.Fprintln(os.Stderr, "tq: in front of git:", err)
	os.Exit(126)
}

func noteCall(args []string) error {
	path := os.Getenv(LogVariable)
	if path == "" {
		return nil
	}
	dir, err := hostpath.Abs(".")
	if err != nil {
		return err
	}
	fields := append([]string{strconv.Itoa(len(args)), fsutil.RealPath(dir), os.ExpandEnv("$" + strings.Join(Redirecting, "$"))}, args...)
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = log.WriteString(strings.Join(fields, "\x00") + "\x00")
	return cmp.Or(err, log.Close())
}
