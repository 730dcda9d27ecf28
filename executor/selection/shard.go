package selection

import (
	"fmt"
	"slices"
	"time"

	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/internal/sched"
	"github.com/tq/tq/executor/journal"
)

func shardOf(getenv func(string) string, steps []*spec.Step, s Selection) ([]*spec.Step, string, error) {
	var index, total int
	var err error
	if s.Shard == "auto" {
		index, total, err = scope.Shard(getenv)
	} else if _, scanErr := fmt.Sscanf(s.Shard+"\n", "%d/%d\n", &index, &total); scanErr != nil || index < 1 || index > total {
		err = fmt.Errorf("%q is neither auto nor I/N with I from 1 to N, such as 2/4", s.Shard)
	}
	if err != nil {
		return nil, "", fmt.Errorf("--shard: %w", err)
	}
	times, err := readTimes(s.ShardTimes)
	if err != nil {
		return nil, "", fmt.Errorf("--shard-times: %w", err)
	}
	names := make([]string, len(steps))
	for i, step := range steps {
		names[i] = step.Name
	}
	mine := sched.Shard(names, index, total, times)
	slices.Sort(mine)
	return slices.DeleteFunc(steps, func(step *spec.Step) bool {
		_, found := slices.BinarySearch(mine, step.Name)
		return !found
	}), fmt.Sprintf("%d/%d", index, total), nil
}

func readTimes(path string) (map[string]time.Duration, error) {
	if path == "" {
		return nil, nil
	}
	return journal.ReadTimes(path)
}
