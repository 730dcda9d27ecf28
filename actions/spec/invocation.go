package spec

import (
	"errors"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// An Invocation is what a command line adds to the steps that it names, for one run.
type Invocation struct {
	Args  []string
	Write bool // they edit sources, and are not told that this is CI
}

// Words returns the invocation as it is typed after the steps' names.
func (in Invocation) Words() (words []string) {
	if in.Write {
		words = append(words, "--write")
	}
	if len(in.Args) > 0 {
		words = append(append(words, "--"), in.Args...)
	}
	return words
}

// Invoke changes the step as an invocation asks.
func (s *Step) Invoke(in Invocation) error {
	s.Invocation = in
	if in.Write {
		s.Edits, s.AutoOutputs, s.Reads = true, true, nil
	}
	if len(in.Args) == 0 {
		return nil
	}
	cmd, err := TakingArguments(s.Cmd)
	s.Cmd, s.MinTests = slices.Concat(cmd, in.Args), 0
	s.Chunk = nil // what is expected of whole files says nothing of a part, and a retry of some would lose the arguments
	return err
}

// Title is the step's name with its invocation. History and results go by it, so those of the plain step stay as they are.
func (s *Step) Title() string {
	if words := s.Invocation.Words(); words != nil {
		return s.Name + " " + shellescape.QuoteCommand(words)
	}
	return s.Name
}

// TakingArguments returns a command to which arguments can be appended. Those of a script are its "$@".
func TakingArguments(cmd []string) ([]string, error) {
	if len(cmd) != 3 || cmd[0] != "sh" || cmd[1] != "-ec" {
		return cmd, nil
	}
	script := strings.TrimSpace(cmd[2])
	if !strings.Contains(script, "$@") {
		// Appended to such a script, they might reach the wrong command, or none.
		if strings.ContainsAny(script, "\n#;&|") {
			return nil, errors.New(`write "$@" in the script where the files or arguments go`)
		}
		script += ` "$@"`
	}
	return []string{cmd[0], cmd[1], script, cmd[0]}, nil
}
