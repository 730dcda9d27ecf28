package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/tq/tq/executor/session"
)

// engineAddress is the value of --remote-exec, in which off is none.
type engineAddress string

func (a *engineAddress) String() string { return "" } // the help shows no default
func (a *engineAddress) Type() string   { return "string" }

func (a *engineAddress) Set(text string) error {
	if *a = engineAddress(text); text == "off" {
		*a = ""
	}
	return nil
}

// remoteExecFlag adds the flag that sends steps to workers, and so changes their keys.
func remoteExecFlag(cmd *cobra.Command, options *session.Options) {
	address := (*engineAddress)(&options.RemoteExec)
	_ = address.Set(os.Getenv("TQ_REMOTE_EXEC"))
	cmd.Flags().Var(address, "remote-exec", "steps run on the workers of the engine at `ADDR`, grpc:// or grpcs://, or off (TQ_REMOTE_EXEC)")
}
