package mancmd

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestPagesShowTheHelpAsItIsWritten(t *testing.T) {
	nothing := func(*cobra.Command, []string) {}
	run := &cobra.Command{Use: "run [STEP]", Short: "Run steps", Run: nothing,
		Long: ".tq holds the logs.\n\n'Quoted' first.", Example: `  tq run 'unit/*' --match 'a\b' ~/x`}
	run.Flags().IntP("jobs", "j", 3, "run `N` at once")
	run.Flags().Bool("secret", false, "unlisted")
	run.Flags().Lookup("secret").Hidden = true
	root := &cobra.Command{Use: "tq", Short: "The root"}
	root.PersistentFlags().String("directory", "", "start in `DIR`")
	root.AddCommand(run, Command(), &cobra.Command{Use: "hidden", Hidden: true, Run: nothing})
	dir := t.TempDir() + "/man1"
	root.SetArgs([]string{"man", dir})
	if err := root.Execute(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(dir + "/tq-hidden.1"); err == nil {
		t.Error("a hidden command has a page")
	}
	if _, err := exec.LookPath("groff"); err != nil {
		t.Skip(err)
	}
	for name, wants := range map[string][]string{
		"tq.1":     {"tq - The root", "tq-run(1)", "tq-man(1)"},
		"tq-run.1": {".tq holds the logs.", "'Quoted' first.", run.Example, "-j, --jobs N", "run N at once (default 3)", "--directory DIR"},
	} {
		out, err := exec.Command("groff", "-man", "-Tutf8", "-ww", "-P-cbou", dir+"/"+name).CombinedOutput()
		for _, want := range wants {
			if shown := string(out); err != nil || !strings.Contains(shown, want) || strings.Contains(shown, "warning") || strings.Contains(shown, "unlisted") {
				t.Fatalf("%s should show %q: %v\n%s", name, want, err, out)
			}
		}
	}
}
