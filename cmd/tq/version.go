package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/tq/tq/cmd/tq/internal/report"
)

// version is set by the linker in a release.
var version string

func ownVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print tq's version", Example: "  tq version --json", Args: cobra.NoArgs}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(*cobra.Command, []string) error {
		facts := map[string]string{"version": ownVersion(), "go": runtime.Version(), "os": runtime.GOOS, "arch": runtime.GOARCH}
		if *asJSON {
			return report.JSON(os.Stdout, facts)
		}
		_, err := fmt.Printf("tq %s (%s, %s/%s)\n", facts["version"], facts["go"], facts["os"], facts["arch"])
		return err
	}
	return cmd
}
