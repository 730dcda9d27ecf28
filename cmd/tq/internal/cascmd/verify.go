package cascmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/cmd/tq/internal/report"
)

func verifyCommand() *cobra.Command {
	var repair bool
	cmd := verb{most: -1, refs: -1, run: func(ctx context.Context, s *source, args []string) (err error) {
		var found disk.Verification
		switch {
		case s.remote == nil && len(args) > 0:
			return errors.New("on disk, verify reads the whole store; name results only with --remote")
		case s.remote == nil:
			found, err = s.disk.Verify(ctx, repair)
		case repair:
			return errors.New("tq cannot evict from a remote; delete a bucket's or folder's objects yourself, and for tq serve run TQ_CACHE_DIR=DIR tq cas verify --repair on its machine")
		default:
			found, err = s.verifyRemote(ctx, args)
		}
		if err != nil {
			return err
		}
		return s.reportDamage(found, repair)
	}}.on(&cobra.Command{
		Use:   "verify [RESULT...]",
		Short: "Check every blob and result against its hash",
		Long: `Read the whole store, and name what is damaged. With --remote, fetch and check
all that the named results need, or else the latest result of each step.

Exit status: 0 no damage is left, 1 some is, 2 tq could not check.`,
		Example: "  tq cas verify\n  tq cas verify --repair\n  tq cas verify app --remote",
	})
	cmd.Flags().BoolVar(&repair, "repair", false, "remove what is damaged")
	return cmd
}

func (s *source) reportDamage(found disk.Verification, repair bool) error {
	var lines []string
	left := 0
	for _, damage := range found.Damaged {
		verdict := "removed"
		if !damage.Removed {
			verdict = "damaged"
			left++
		}
		lines = append(lines, verdict+" "+damage.Path, "  "+damage.Reason)
	}
	last := fmt.Sprintf("checked %s and %s: %d damaged", report.Count(found.Blobs, "blob"), report.Count(found.Results, "record"), len(found.Damaged))
	if left > 0 && repair {
		last += fmt.Sprintf("; %d could not be removed", left)
	} else if left > 0 && s.remote == nil {
		last += "; --repair removes them"
	}
	if err := s.print(found, append(lines, last)); err != nil || left == 0 {
		return err
	}
	return exit.Failed
}

// verifyRemote counts a blob that is gone as damage, since the server gave out the result that needs it.
func (s *source) verifyRemote(ctx context.Context, args []string) (disk.Verification, error) {
	found := disk.Verification{Damaged: []disk.Damage{}}
	if len(args) == 0 {
		args = []string{""}
		s.note("tq cannot list a remote, so this checks only the latest result of each step")
	}
	for _, arg := range args {
		results, err := s.selected(ctx, parseRef(arg))
		if err != nil {
			return found, err
		}
		for _, result := range results {
			if err := s.verifyResult(ctx, result, &found); err != nil {
				return found, err
			}
		}
	}
	return found, nil
}

func (s *source) verifyResult(ctx context.Context, result *actions.Result, found *disk.Verification) error {
	blobs, treeErr := s.Blobs(ctx, result)
	faults := make([]error, len(blobs))
	var group errgroup.Group
	group.SetLimit(callsAtOnce)
	for i, digest := range blobs {
		group.Go(func() error {
			faults[i] = s.copyBlob(ctx, io.Discard, digest)
			return nil
		})
	}
	_ = group.Wait()
	if faults = slices.DeleteFunc(faults, func(err error) bool { return err == nil }); len(faults) == 0 && treeErr != nil {
		faults = append(faults, treeErr)
	}
	found.Results, found.Blobs = found.Results+1, found.Blobs+len(blobs)
	for _, fault := range faults {
		if !lost(fault) {
			return fault
		}
		found.Damaged = append(found.Damaged, disk.Damage{Path: result.Step + "@" + string(result.Scope), Reason: fault.Error()})
	}
	return nil
}
