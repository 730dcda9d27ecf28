package script

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/tq/tq/internal/testenv"
)

func needs(s *session, _ bool, args []string) {
	p := s.project()
	p.Needs(args[0], args[1:]...)
	s.export(p)
}

func requires(s *session, _ bool, args []string) {
	if out := s.project().Exec(s.program(args[0]), args[1:]...); out.Code != 0 {
		testenv.Skip(s.t, "%s does not work here: %s", strings.Join(args, " "), out)
	}
}

func unset(s *session, _ bool, names []string) {
	for _, name := range names {
		s.ts.Setenv(name, "") // the nearest thing, for $NAME and exec
		s.unset[name] = len(s.assignments())
	}
}

func commit(s *session, _ bool, _ []string) {
	p := s.project()
	p.Dir = p.Env["ROOT"]
	p.Commit()
}

func clone(s *session, _ bool, args []string) {
	args = append(args, "clone")
	commit(s, false, nil)
	base := s.newDir()
	c := checkout{filepath.Join(base, "deeper", "clone"), filepath.Join(base, "home")}
	s.ts.Check(os.Mkdir(c.home, 0o777))
	s.project().Must("git", "clone", "-q", s.ts.Getenv("ROOT"), c.dir)
	s.checkouts[args[0]] = c
	enter(s, false, args)
}

func enter(s *session, _ bool, args []string) {
	c, ok := s.checkouts[args[0]]
	if !ok {
		s.ts.Fatalf("there is no checkout %q", args[0])
	}
	s.ts.Check(s.ts.Chdir(c.dir))
	s.ts.Setenv("ROOT", c.dir)
	s.ts.Setenv("HOME", c.home)
}
