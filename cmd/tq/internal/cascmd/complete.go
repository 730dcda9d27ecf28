package cascmd

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tq/tq/cmd/tq/internal/report"
)

// complete offers the steps of the checkout, or outside one those of the disk store, and
// keys once no name fits. It asks no server, and keeps quiet about trouble.
func complete(cmd *cobra.Command, typed string) (offers []cobra.Completion) {
	// While completing, flags are parsed only after the hook that changes the folder.
	if dir := cmd.Flag("directory"); dir != nil && dir.Changed && os.Chdir(dir.Value.String()) != nil {
		return nil
	}
	s := &source{}
	if s.open() != nil {
		return nil
	}
	offer := func(text, description string) {
		if strings.HasPrefix(text, typed) && text == report.Label(text) {
			offers = append(offers, strings.TrimSuffix(cobra.CompletionWithDesc(text, report.Label(description)), "\t"))
		}
	}
	for _, name := range s.stepNames() {
		offer(name, "")
	}
	if len(offers) == 0 {
		all, _ := s.listed(cmd.Context())
		for _, one := range all {
			offer(one.Step, "")
		}
		if len(offers) == 0 {
			for _, one := range all {
				offer(hashOf(one.Result)[:max(shownDigits, min(len(typed), allDigits))], one.Step)
			}
		}
	}
	slices.Sort(offers)
	return slices.Compact(offers)
}
