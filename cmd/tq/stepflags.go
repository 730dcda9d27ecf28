package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/internal/hostpath"
)

// stepFlags adds a step's arguments as flags. The result applies them.
func stepFlags(cmd *cobra.Command) func(*spec.Step) error {
	var given spec.Step
	flags := cmd.Flags()
	for name, flag := range map[string]struct {
		into *[]string
		help string
	}{
		"input":         {&given.Inputs, "a `PATTERN` that is always in the key"},
		"output":        {&given.Outputs, "a `PATTERN` of its outputs; then nothing else that it writes reaches the folder"},
		"visible":       {&given.Visible, "with --output, the only ignored `PATTERN`s that it sees (default all)"},
		"cache":         {&given.Caches, "a `FOLDER` of which it sees tq's own copy, outside the key"},
		"unkeyed-input": {&given.UnkeyedInputs, "a `PATTERN` or host path that it may read, outside the key"},
		"writable":      {&given.Writable, "a host `PATH` that it may write, outside the key"},
		"pass-env":      {&given.PassEnv, "a variable to pass through, by `NAME` or glob"},
		"unkeyed-env":   {&given.UnkeyedEnv, "the same by `NAME`, outside the key"},
		"secret":        {&given.Secrets, "the same by `NAME`, and masked in all that is shown or kept"},
	} {
		flags.StringArrayVar(flag.into, name, nil, flag.help)
	}
	env := flags.StringArray("env", nil, "set a variable, as `NAME=VALUE`")
	flags.BoolVar(&given.Network, "network", false, "let it reach beyond loopback")
	flags.BoolVar(&given.Portable, "portable", false, "its result holds on any OS and architecture")
	flags.BoolVar(&given.Relocatable, "relocatable", false, "its result holds at another path, even if outputs name this one")
	flags.BoolVar(&given.Shareable, "shareable", false, "its outputs and log are fit to upload, though it gets a secret")
	noSandbox := flags.Bool("no-sandbox", false, "run it in place, unconfined")
	noObserve := flags.Bool("no-observe", false, "key it by all that it could read")
	ttl := flags.String("ttl", "7d", "take no result older than `DURATION`")
	timeout := flags.String("timeout", "15m", "stop it after `DURATION`")
	return func(step *spec.Step) (err error) {
		if len(given.Outputs) > 0 && len(given.Visible) == 0 {
			given.Visible = []string{"//**"} // a Makefile's inputs are often ignored files
		}
		for _, list := range []*[]string{&given.Inputs, &given.Outputs, &given.Visible, &given.Caches, &given.UnkeyedInputs} {
			for i, text := range *list {
				if list == &given.UnkeyedInputs && hostpath.IsAbs(text) && !strings.HasPrefix(text, "//") {
					continue
				}
				if (*list)[i], err = workspace.Normalize(step.Dir, text); err != nil {
					return err
				}
			}
		}
		for _, output := range given.Outputs {
			if output == "." || output == "*" || output == "**" {
				return fmt.Errorf("--output %s would cover the root; leave the flag out to take whatever the command changes", output)
			}
		}
		for i := range given.Writable {
			if given.Writable[i], err = hostpath.Abs(given.Writable[i]); err != nil {
				return err
			}
		}
		given.Env = map[string]string{}
		for _, variable := range *env {
			name, value, ok := strings.Cut(variable, "=")
			if !ok || name == "" {
				return fmt.Errorf("--env %q is not NAME=VALUE; to pass your own value use --pass-env", variable)
			}
			given.Env[name] = value
		}
		if given.TTL, err = workspace.ParseDuration(*ttl); err != nil {
			return fmt.Errorf("--ttl: %w", err)
		}
		if given.Timeout, err = workspace.ParseDuration(*timeout); err != nil {
			return fmt.Errorf("--timeout: %w", err)
		}
		given.Name, given.Pos, given.Cmd, given.Dir, given.AdHoc, given.Cache = step.Name, step.Pos, step.Cmd, step.Dir, true, true
		given.AutoOutputs, given.Sandbox, given.Observe = len(given.Outputs) == 0, !*noSandbox, !*noObserve
		*step = given
		return nil
	}
}
