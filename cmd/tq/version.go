package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/tq/tq/cmd/tq/internal/report"
)

// version is set by the linker in a release.
var version string

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print tq's version", Example: "  tq version --json", Args: cobra.NoArgs}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(*cobra.Command, []string) error {
		module := ""
		if info, ok := debug.ReadBuildInfo(); ok {
			module = info.Main.Version
		}
		facts := map[string]string{"version": cmp.Or(version, module, "(devel)"), "go": runtime.Version(), "os": runtime.GOOS, "arch": runtime.GOARCH}
		if *asJSON {
			return report.JSON(os.Stdout, facts)
		}
		_, err := fmt.Printf("tq %s (%s, %s/%s)\n", facts["version"], facts["go"], facts["os"], facts["arch"])
		return err
	}
	return cmd
}
