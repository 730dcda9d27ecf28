// Package mancmd is tq man. It builds the pages from the commands' help, so the two never differ. It
// does not use Cobra's generator, whose imports would slow every start of tq.
package mancmd

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tq/tq/internal/hostpath"
)

// Command returns tq man.
func Command() *cobra.Command {
	return &cobra.Command{
		Use:     "man DIR",
		Short:   "Write a man page for each command into a folder",
		Example: "  tq man ~/.local/share/man/man1",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := os.MkdirAll(args[0], 0o777); err != nil {
				return err
			}
			return writePages(cmd.Root(), args[0])
		},
	}
}

func writePages(cmd *cobra.Command, dir string) error {
	for _, child := range children(cmd) {
		if err := writePages(child, dir); err != nil {
			return err
		}
	}
	return os.WriteFile(hostpath.Join(dir, pageName(cmd)+".1"), []byte(page(cmd)), 0o666)
}

func children(cmd *cobra.Command) (available []*cobra.Command) {
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			available = append(available, child)
		}
	}
	return available
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

func page(cmd *cobra.Command) string {
	var out strings.Builder
	section := func(title, body string) {
		if body != "" {
			fmt.Fprintf(&out, ".SH %s\n%s", title, body)
		}
	}
	usage := cmd.UseLine()
	if !cmd.Runnable() {
		usage = cmd.CommandPath() + " COMMAND"
	}
	var commands strings.Builder
	for _, child := range children(cmd) {
		fmt.Fprintf(&commands, ".TP\n.BR %s (1)\n%s", escape(pageName(child)), text(child.Short))
	}
	fmt.Fprintf(&out, ".TH %s 1 \"\" tq \"tq manual\"\n.nh\n.ad l\n", escape(strings.ToUpper(pageName(cmd))))
	section("NAME", escape(pageName(cmd)+" - "+cmd.Short)+"\n")
	section("SYNOPSIS", text(usage))
	section("DESCRIPTION", paragraphs(cmd.Long))
	section("COMMANDS", commands.String())
	section("OPTIONS", options(cmd.LocalFlags())+options(cmd.InheritedFlags()))
	section("EXAMPLES", paragraphs(cmd.Example))
	if cmd.HasParent() {
		section(`"SEE ALSO"`, ".BR "+escape(pageName(cmd.Parent()))+" (1)\n")
	}
	return out.String()
}

func options(flags *pflag.FlagSet) string {
	var out strings.Builder
	flags.VisitAll(func(flag *pflag.Flag) {
		// Format each flag alone, so that the only run of spaces is the one before its usage text.
		alone := pflag.NewFlagSet("", pflag.ContinueOnError)
		alone.AddFlag(flag)
		if names, usage, shown := strings.Cut(strings.TrimSpace(alone.FlagUsages()), "   "); shown {
			fmt.Fprintf(&out, ".TP\n\\fB%s\\fR\n%s", escape(names), text(strings.TrimSpace(usage)))
		}
	})
	return out.String()
}

// paragraphs lets roff reflow prose, but keeps the line breaks of a paragraph with columns or an indent.
func paragraphs(help string) string {
	var parts []string
	for part := range strings.SplitSeq(strings.Trim(help, "\n"), "\n\n") {
		if strings.Contains(part, "  ") || strings.Contains(part, "\t") {
			parts = append(parts, ".nf\n"+text(part)+".fi\n")
		} else if part != "" {
			parts = append(parts, text(part))
		}
	}
	return strings.Join(parts, ".PP\n")
}

// text starts each line with roff's zero-width character, so that no line is taken for a request.
func text(lines string) string { return `\&` + strings.ReplaceAll(escape(lines), "\n", "\n\\&") + "\n" }

// escape also keeps roff from prettifying what a reader would paste into a shell.
func escape(plain string) string {
	return strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`).Replace(plain)
}
