package explain

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tq/tq/actions/internal/results"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/cas"
)

// Compare lists how the keys of two passes differ, and how their outputs do. What
// only one of them read is "newly read" or "no longer read".
func Compare(ctx context.Context, c results.Catalog, old, now *results.Result) (keys, outputs []Difference, err error) {
	was, wasErr := c.Recipe(ctx, old)
	is, isErr := c.Recipe(ctx, now)
	if err := cmp.Or(wasErr, isErr, c.LoadOutputs(ctx, old), c.LoadOutputs(ctx, now)); err != nil {
		return nil, nil, err
	}
	keys = differences(was, is)
	named := map[[2]string]bool{}
	for _, d := range keys {
		named[[2]string{d.What, d.Name}] = true
	}
	for _, read := range readset.New(slices.Concat(was.Reads, is.Reads)) {
		before, inOld := was.Reads.Find(read)
		after, inNow := is.Reads.Find(read)
		d := Difference{string(read.Kind), read.Path, "newly read", before.Value, after.Value}
		if read.Listing {
			d.Name = strings.TrimSuffix(d.Name, "/") + "/"
		}
		if inOld {
			d.Change = "no longer read"
		}
		if inOld != inNow && !named[[2]string{d.What, d.Name}] {
			keys = append(keys, d)
		}
	}
	return keys, outputDifferences(old.Outputs, now.Outputs), nil
}

// outputDifferences is stricter than a key: every permission counts, and so do folders.
func outputDifferences(old, now *cas.Folder) (all []Difference) {
	value := func(entry cas.Entry, found bool) string {
		switch {
		case !found:
			return readset.Absent
		case entry.Mode.IsDir():
			return readset.Folder
		}
		return readset.ValueOfEntry(entry)
	}
	entries := maps.Collect(old.All())
	maps.Insert(entries, now.All())
	for _, path := range slices.Sorted(maps.Keys(entries)) {
		before, inOld := old.Find(path)
		after, inNow := now.Find(path)
		was, is := value(before, inOld), value(after, inNow)
		if was != is {
			all = append(all, Difference{"output", path, changeOf(was, is), was, is})
		} else if before.Mode != after.Mode {
			all = append(all, Difference{"output", path, changeMode, before.Mode.String(), after.Mode.String()})
		}
	}
	return all
}
