package spec

import (
	"fmt"
	"time"
)

// A Service is a program that runs until it is stopped.
type Service struct {
	Name    string
	Cmd     []string
	Dir     string
	Env     map[string]string
	Ready   Readiness
	Timeout time.Duration // to get ready
}

// A Readiness says when a service can be used. At most one field is set.
type Readiness struct {
	Port int      // on the loopback, it accepts connections
	URL  string   // it answers with a status below 400
	Line string   // its log holds this text
	Cmd  []string // this exits with 0
}

// String says what is waited for, or is "" for nothing.
func (r Readiness) String() string {
	switch {
	case r.Port != 0:
		return fmt.Sprint("port ", r.Port)
	case r.Line != "":
		return fmt.Sprintf("%q in its log", r.Line)
	case r.Cmd != nil:
		return fmt.Sprintf("the command %q", r.Cmd)
	}
	return r.URL
}

// A NamedService is what it takes to start a service by its name.
type NamedService struct {
	Name     string
	Pos      string
	Needs    []*Step
	Services []Service // those that it needs, in order, and then itself
}

// A Package is a part of the project with a name of its own, as in a Node workspace.
type Package struct {
	Name, Dir string
	Uses      []string // names
}
