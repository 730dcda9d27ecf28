package launch

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"sync"

	"github.com/tq/tq/actions/internal/git"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// addGitStandIn puts a program first in PATH that notes what the step asks git. It returns the folder that it writes in, if any.
func (s *Setup) addGitStandIn(r Request) ([]string, error) {
	found := r.Tools.Program(r.View.Reader, "git")
	if found.File == "" || r.View.Grants.Layout.Checkout.Repository().Top == "" {
		return nil, nil
	}
	program := paths.Join(found.Dir, "git")
	dir, err := r.Dirs.get("git "+program, false)
	if err != nil {
		return nil, err
	}
	write, _ := r.Dirs.standIns.LoadOrStore(dir, sync.OnceValue(func() error { return git.WriteStandIn(dir, program) }))
	s.gitLog = hostpath.Join(dir, "log."+strconv.FormatInt(r.Dirs.logs.Add(1), 10))
	s.Env["PATH"], s.Env[git.LogVariable] = dir+hostpath.ListSeparator+s.Env["PATH"], s.gitLog
	return []string{dir}, write.(func() error)()
}

// GitCalls returns what an unobserved step has asked git.
func (s *Setup) GitCalls() ([]access.Call, error) {
	log, err := os.ReadFile(s.gitLog)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	calls, parseErr := git.ParseLog(string(log))
	return calls, cmp.Or(err, parseErr, os.Remove(s.gitLog))
}
