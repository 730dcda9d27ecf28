package cascmd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
)

type statistics struct {
	Dir string `json:"dir"`
	disk.Stats
	// Scopes counts results by their state. Stats.Results counts indexes and other programs' entries too.
	Scopes map[scope.Scope]map[string]int `json:"scopes"`
}

func statsCommand() *cobra.Command {
	return verb{onDisk: "measure", run: stats}.on(&cobra.Command{
		Use:     "stats",
		Short:   "Say how large the store is, and what fills it",
		Example: "  tq cas stats\n  TQ_CACHE_DIR=/var/cache/tq tq cas stats --json",
	})
}

func stats(ctx context.Context, s *source, _ []string) error {
	counts, err := s.disk.Stats(ctx)
	if err != nil {
		return err
	}
	all, err := s.listed(ctx)
	if err != nil {
		return err
	}
	total := statistics{s.disk.Dir(), counts, map[scope.Scope]map[string]int{}}
	for _, one := range all {
		if total.Scopes[one.Scope] == nil {
			total.Scopes[one.Scope] = map[string]int{statePass: 0, stateExpired: 0, stateWithdrawn: 0}
		}
		total.Scopes[one.Scope][factsOf(one.Result).State]++
	}
	var f form
	f.add("store", total.Dir)
	f.add("size", fmt.Sprintf("%s of %s", size(counts.Bytes), size(counts.Limit)))
	f.add("blobs", fmt.Sprintf("%d, %s", counts.Blobs, size(counts.BlobBytes)))
	f.add("results", fmt.Sprintf("%d, %s with their indexes", len(all), size(counts.ResultBytes)))
	var scopes, caches [][]string
	for _, in := range slices.Sorted(maps.Keys(total.Scopes)) {
		n := total.Scopes[in]
		scopes = append(scopes, []string{string(in), fmt.Sprintf("%d current, %d expired, %d withdrawn", n[statePass], n[stateExpired], n[stateWithdrawn])})
	}
	f.addTable(scopes)
	f.add("caches", fmt.Sprintf("%d, %s", len(counts.Caches), size(counts.CacheBytes)))
	for _, cache := range counts.Caches {
		caches = append(caches, []string{size(cache.Bytes), relative(cache.Used), cache.Name})
	}
	f.addTable(caches)
	return s.print(total, f)
}

func gcCommand() *cobra.Command {
	var text string
	cmd := verb{onDisk: "evict from", run: func(ctx context.Context, s *source, _ []string) error {
		limit := s.disk.Limit()
		if text != "" {
			bytes, err := humanize.ParseBytes(text)
			if limit = int64(bytes); err != nil || limit < 0 {
				return fmt.Errorf("--size %q is not a size; write one such as 2GiB, 500MB or 0", text)
			}
		}
		done, err := s.disk.Collect(ctx, limit)
		if err != nil {
			return err
		}
		lines := []string{fmt.Sprintf("freed %s; %s of the %s allowed are in use", size(done.Freed), size(done.Left), size(limit))}
		if done.Left > limit {
			lines = append(lines, "the rest is held by a run that is under way")
		}
		return s.print(done, lines)
	}}.on(&cobra.Command{
		Use:     "gc",
		Short:   "Cut the store down to a size, least recently used first",
		Long:    "Evict results, blobs and the tools' caches, least recently used first. Every run\ndoes this by itself once the store is past TQ_CACHE_SIZE.",
		Example: "  tq cas gc --size 2GiB\n  tq cas gc --size 0",
	})
	cmd.Flags().StringVar(&text, "size", "", "leave at most `SIZE` (default TQ_CACHE_SIZE, else 10GiB)")
	return cmd
}

func evictCommand() *cobra.Command {
	return verb{least: 1, most: -1, refs: -1, onDisk: "evict from", run: evict}.on(&cobra.Command{
		Use:   "evict RESULT or BLOB...",
		Short: "Remove all results of a step, the result of a key, or a blob",
		Long: `Remove all results of a step, the result of a key, or a blob, from the disk.

A result's blobs stay until gc, as others may share them. A withdrawal stays too,
so that the pass which it ended does not come back.

` + namingHelp,
		Example: "  tq cas evict app\n  tq cas evict 3fa4c1@local",
	})
}

type eviction struct {
	Results []facts      `json:"results"`
	Blobs   []cas.Digest `json:"blobs"`
}

// evict removes nothing unless every argument names something.
func evict(ctx context.Context, s *source, args []string) error {
	var results []stored
	var blobs []cas.Digest
	for _, arg := range args {
		matches, err := s.matching(ctx, parseRef(arg))
		if results = append(results, matches...); err == nil && len(matches) == 0 {
			var blob cas.Digest
			blob, err = s.findBlob(ctx, parseRef(arg))
			blobs = append(blobs, blob)
		}
		if err != nil {
			return err
		}
	}
	done, lines, shared := eviction{[]facts{}, []cas.Digest{}}, []string{}, false
	for _, one := range results {
		if one.Withdrawn {
			lines = append(lines, "kept the withdrawal of "+factsOf(one.Result).String())
		} else if err := s.disk.RemoveResult(one.entry.Instance, one.entry.Key); err == nil {
			done.Results, lines = append(done.Results, factsOf(one.Result)), append(lines, "evicted "+factsOf(one.Result).String())
			shared = shared || one.Scope != scope.Local
		} else if !errors.Is(err, cas.ErrNotFound) {
			return err
		}
	}
	for _, blob := range blobs {
		if err := s.disk.RemoveBlob(blob); err == nil {
			done.Blobs, lines = append(done.Blobs, blob), append(lines, fmt.Sprintf("evicted blob %s, %s", short(blob), size(blob.Size)))
		} else if !errors.Is(err, cas.ErrNotFound) {
			return err
		}
	}
	if shared {
		lines = append(lines, "a remote may still hold CI's results; tq run --rerun takes none")
	}
	return s.print(done, lines)
}
