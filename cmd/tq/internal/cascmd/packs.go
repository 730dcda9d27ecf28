package cascmd

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/tq/tq/actions"
)

func (s *source) lsPacks(ctx context.Context, args []string) error {
	if s.remote != nil {
		return errors.New("tq cannot list a remote's packs; for tq serve, run TQ_CACHE_DIR=DIR tq cas ls --packs on its machine")
	}
	listed := []actions.PackInfo{}
	for entry, err := range s.disk.Results(ctx) {
		if err != nil {
			return err
		}
		pack, ok := s.Pack(ctx, entry.Result)
		if ok && (len(args) == 0 || slices.ContainsFunc(args, func(arg string) bool {
			r := parseRef(arg)
			return r.selects(pack.Step) && (r.scope == "" || r.scope == pack.Scope)
		})) {
			listed = append(listed, pack)
		}
	}
	slices.SortStableFunc(listed, func(a, b actions.PackInfo) int { return b.Made.Compare(a.Made) })
	rows := [][]string{{"CALLS", "FILES", "SIZE", "MADE", "SCOPE", "STEP"}}
	for _, p := range listed {
		rows = append(rows, []string{strconv.Itoa(p.Calls), strconv.Itoa(p.Files), size(p.Bytes), relative(p.Made), string(p.Scope), p.Step})
	}
	return s.print(listed, table(rows))
}
