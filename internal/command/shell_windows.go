package command

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"

	"github.com/tq/tq/internal/hostpath"
)

// shellName is the name under which this program is the shell, where PATH has none.
const shellName = "tq-sh"

// runShell takes the arguments of sh, and returns its exit status.
func runShell(args []string) int {
	err := interpret(args)
	if status, exited := errors.AsType[interp.ExitStatus](err); exited {
		return int(status)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "sh:", err)
		return 2
	}
	return 0
}

func interpret(args []string) error {
	var options []string
	inArgument := false
	for ; len(args) > 0 && strings.HasPrefix(args[0], "-") && len(args[0]) > 1; args = args[1:] {
		inArgument = inArgument || strings.Contains(args[0], "c")
		if rest := strings.ReplaceAll(args[0], "c", ""); rest != "-" && rest != "--" {
			options = append(options, rest)
		}
		if strings.HasSuffix(args[0], "o") && len(args) > 1 {
			options, args = append(options, args[1]), args[1:]
		}
	}
	name, source := "sh", io.Reader(os.Stdin)
	switch {
	case inArgument && len(args) > 1:
		name, source, args = args[1], strings.NewReader(args[0]), args[2:]
	case inArgument && len(args) == 1:
		source, args = strings.NewReader(args[0]), nil
	case len(args) > 0:
		text, err := os.ReadFile(args[0])
		if err != nil {
			return err
		}
		name, source, args = args[0], bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff"))), args[1:]
	}
	dir, _ := hostpath.Abs(".")
	runner, err := interp.New(
		interp.Env(expand.ListEnviron(os.Environ()...)), interp.StdIO(os.Stdin, os.Stdout, os.Stderr),
		interp.Params(slices.Concat(options, []string{"--"}, args)...), interp.ExecHandlers(startProgram),
		interp.Dir(dir),
	)
	if err != nil {
		return err
	}
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // the program that runs gets it too, and its end decides
	if source == os.Stdin {
		return interpretAsTyped(runner)
	}
	script, err := syntax.NewParser().Parse(source, name)
	if err != nil {
		return err
	}
	if err := checkSupported(script); err != nil {
		return err
	}
	return runner.Run(context.Background(), script)
}

// checkSupported refuses what the interpreter would silently do otherwise than a real shell on Windows.
func checkSupported(script *syntax.File) error {
	spelling, problem := map[string]string{"PATH": "PATH", "TMP": "TMP", "TEMP": "TEMP", "HOME": "HOME"}, ""
	variable := func(name *syntax.Lit) {
		if name == nil {
			return
		}
		folded := strings.ToUpper(name.Value)
		if spelling[folded] = cmp.Or(spelling[folded], name.Value); spelling[folded] != name.Value {
			problem = fmt.Sprintf("cannot tell the variable %s from %s", name.Value, spelling[folded])
		}
	}
	for node := range syntax.Preorder(script) {
		switch node := node.(type) {
		case *syntax.ProcSubst:
			problem = "has no <(...) or >(...)"
		case *syntax.Assign:
			variable(node.Name)
		case *syntax.WordIter:
			variable(node.Name)
		}
	}
	if problem != "" {
		return fmt.Errorf("tq's own shell %s; install Git for Windows, whose sh it then uses", problem)
	}
	return nil
}

func interpretAsTyped(runner *interp.Runner) (err error) {
	for statement, parseErr := range syntax.NewParser().StmtsSeq(os.Stdin) {
		if parseErr != nil {
			return parseErr
		}
		if err = runner.Run(context.Background(), statement); runner.Exited() {
			break
		}
	}
	return err
}

// startProgram starts the shell's programs as a step's own is started.
func startProgram(interp.ExecHandlerFunc) interp.ExecHandlerFunc {
	return func(ctx context.Context, args []string) error {
		shell := interp.HandlerCtx(ctx)
		exported := map[string]string{}
		for name, variable := range shell.Env.Each {
			if delete(exported, strings.ToUpper(name)); variable.Exported && variable.IsSet() {
				exported[strings.ToUpper(name)] = name + "=" + variable.String()
			}
		}
		env := make([]string, 0, len(exported))
		for _, entry := range exported {
			env = append(env, entry)
		}
		cmd := New(ctx, shell.Dir, env, args)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = shell.Stdin, shell.Stdout, shell.Stderr
		err := cmd.Run()
		switch {
		case err == nil:
			return nil
		case cmd.ProcessState != nil && cmd.ProcessState.ExitCode()&0xff != 0:
			return interp.ExitStatus(cmd.ProcessState.ExitCode())
		case cmd.ProcessState != nil:
			return interp.ExitStatus(1) // Windows' codes are wider than a shell's
		case errors.Is(err, exec.ErrNotFound):
			fmt.Fprintf(shell.Stderr, "sh: %s: not found\n", args[0])
			return interp.ExitStatus(127)
		}
		fmt.Fprintln(shell.Stderr, "sh:", err)
		return interp.ExitStatus(126)
	}
}
