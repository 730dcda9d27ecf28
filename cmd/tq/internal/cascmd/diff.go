package cascmd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/cmd/tq/internal/report"
)

type comparison struct {
	Old     facts                `json:"old"`
	New     facts                `json:"new"`
	Key     []actions.Difference `json:"key"`
	Outputs []actions.Difference `json:"outputs"`
}

func diffCommand() *cobra.Command {
	return verb{least: 1, most: 2, refs: 2, run: diff}.on(&cobra.Command{
		Use:     "diff [OLD] RESULT",
		Short:   "Say how the keys and the outputs of two results differ",
		Long:    "Say how the keys and the outputs of two results differ. Without OLD, take the\nstep's pass before this one. To compare with today's files, use tq why.\n\n" + namingHelp,
		Example: "  tq cas diff app\n  tq cas diff 3fa4c1 88d0e2\n  tq cas diff app@trusted app@pr/12 --remote",
	})
}

func diff(ctx context.Context, s *source, args []string) error {
	now, err := s.pass(ctx, args[len(args)-1])
	if err != nil {
		return err
	}
	var old *actions.Result
	if len(args) == 2 {
		old, err = s.pass(ctx, args[0])
	} else {
		old, err = s.passBefore(ctx, now)
	}
	if err != nil {
		return err
	}
	key, outputs, err := actions.Compare(ctx, s.Catalog, old, now)
	if err != nil {
		return incomplete(now, err)
	}
	c := comparison{factsOf(old), factsOf(now), append([]actions.Difference{}, key...), append([]actions.Difference{}, outputs...)}
	var f form
	f.add("old", c.Old.String())
	f.add("new", c.New.String())
	if len(key) == 0 && old.Key != now.Key {
		f.add("key", "differs only in empty folders, or in what is declared rather than read")
	} else {
		f.addDifferences("key", key)
	}
	f.addDifferences("outputs", outputs)
	if old.Key == now.Key && len(outputs) > 0 {
		f.add("", "one key gave both, so the step is not reproducible")
	}
	return s.print(c, f)
}

func (s *source) passBefore(ctx context.Context, now *actions.Result) (*actions.Result, error) {
	if s.remote != nil {
		return nil, errors.New("tq cannot list a step's earlier results on a remote; name two, as in app@trusted app@pr/12")
	}
	all, err := s.listed(ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(all, func(one stored) bool { return one.Step == now.Step && !one.Withdrawn && one.Made.Before(now.Made) })
	if i < 0 {
		return nil, fmt.Errorf("%s holds no earlier pass of %s; name two results", s.where(), report.Label(now.Step))
	}
	return all[i].Result, nil
}

func (f *form) addDifferences(heading string, all []actions.Difference) {
	if len(all) == 0 {
		f.add(heading, "the same")
		return
	}
	f.add(heading, report.Count(len(all), "difference"))
	var rows [][]string
	for _, d := range all {
		rows = append(rows, []string{d.Change, d.What + " " + d.Name})
		if d.Change == "changed" {
			rows = append(rows, []string{"", fmt.Sprintf("  was %.200s", d.Was)}, []string{"", fmt.Sprintf("  is  %.200s", d.Now)})
		}
	}
	f.addTable(rows)
}
