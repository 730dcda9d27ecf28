// Package cascmd is tq cas and tq log, which inspect and tend a store on disk or on a server.
//
// Its commands run no step, write nothing to a server, and replace no file of the user's.
package cascmd

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tq/tq/cmd/tq/internal/exit"
)

const namingHelp = `A RESULT is a step's name, a key, or the first 4 or more digits of a key. Add
@SCOPE, as in app@trusted or app@pr/12, to look in that scope alone. A BLOB is
a digest, HASH/SIZE, or on disk the start of its hash.`

// Command returns tq cas.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cas",
		Short: "Inspect and tend the store of results",
		Long:  "Inspect and tend the store in TQ_CACHE_DIR or, with --remote, the shared cache.\n\n" + namingHelp,
		Example: `  tq cas stats
  tq cas show app
  tq cas get app /tmp/app-from-ci --remote`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(statsCommand(), lsCommand(), showCommand(), catCommand(), getCommand(), diffCommand(), verifyCommand(), gcCommand(), evictCommand())
	return cmd
}

// A verb is what the commands differ in.
type verb struct {
	// least and most bound the arguments, of which the first refs name results. Below 0 is no bound.
	least, most, refs int
	// onDisk says what a server cannot do, where the verb needs that.
	onDisk string
	// bytesOnly is for a verb that prints no facts, and so takes no --json.
	bytesOnly bool
	run       func(ctx context.Context, s *source, args []string) error
}

// configured stands for --remote with no value.
const configured = "TQ_REMOTE"

func (v verb) on(cmd *cobra.Command) *cobra.Command {
	s := &source{}
	flags := cmd.Flags()
	flags.StringVar(&s.address, "remote", "", "ask the shared cache: the WORKSPACE's, TQ_REMOTE, or the one at `ADDR`")
	flags.Lookup("remote").NoOptDefVal = configured
	flags.StringVar(&s.instance, "instance", "", "the `NAME` that workspace(instance = ...) would give")
	if v.onDisk != "" {
		flags.Lookup("remote").Hidden = true
	}
	if !v.bytesOnly {
		flags.BoolVar(&s.asJSON, "json", false, "print JSON")
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if v.refs >= 0 && len(args) >= v.refs {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return complete(cmd, typed), cobra.ShellCompDirectiveNoFileComp
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// tq run takes --remote ADDR, which a flag whose value is optional leaves among the arguments.
		if i := slices.IndexFunc(args, func(arg string) bool { return strings.Contains(arg, "://") }); i >= 0 && s.address == configured {
			s.address = args[i]
			args = slices.Delete(args, i, i+1)
		}
		if len(args) < v.least || v.most >= 0 && len(args) > v.most {
			return fmt.Errorf("usage: %s %s", cmd.Parent().CommandPath(), cmd.Use)
		}
		if s.address == "off" {
			s.address = ""
		}
		if s.address != "" && v.onDisk != "" {
			return fmt.Errorf("tq cannot %s a remote; delete a bucket's or folder's objects yourself, and for tq serve run TQ_CACHE_DIR=DIR %s on its machine", v.onDisk, cmd.CommandPath())
		}
		ctx, stop := exit.Interruptible(cmd.Context())
		defer stop()
		s.out, s.notes, s.instanceGiven = cmd.OutOrStdout(), cmd.ErrOrStderr(), flags.Changed("instance")
		if err := s.open(); err != nil {
			return err
		}
		defer s.close()
		return exit.OrInterrupted(ctx, v.run(ctx, s, args))
	}
	return cmd
}
