package scope

import (
	"errors"
	"fmt"
	"strconv"
)

// Shard returns which of how many parallel jobs this is, counting from 1. A job
// that its provider did not split is 1 of 1. It fails where the provider has no
// variables to say, since a guess would leave steps out.
func Shard(getenv func(string) string) (index, total int, err error) {
	var indexName, totalName string
	var first int
	switch provider := findProvider(getenv); provider {
	case gitLabCI:
		indexName, totalName, first = "CI_NODE_INDEX", "CI_NODE_TOTAL", 1
	case buildkite:
		indexName, totalName, first = "BUILDKITE_PARALLEL_JOB", "BUILDKITE_PARALLEL_JOB_COUNT", 0
	case circleCI:
		indexName, totalName, first = "CIRCLE_NODE_INDEX", "CIRCLE_NODE_TOTAL", 0
	case azurePipelines:
		indexName, totalName, first = "SYSTEM_JOBPOSITIONINPHASE", "SYSTEM_TOTALJOBSINPHASE", 1
	case "":
		return 0, 0, errors.New("--shard auto works only in CI: write --shard I/N, counting from 1")
	default:
		return 0, 0, fmt.Errorf("%s does not say which shard this is: write --shard I/N, counting from 1", provider)
	}
	indexText, totalText := getenv(indexName), getenv(totalName)
	if indexText == "" && (totalText == "" || totalText == "1") {
		return 1, 1, nil
	}
	index, indexErr := strconv.Atoi(indexText)
	total, totalErr := strconv.Atoi(totalText)
	if indexErr != nil || totalErr != nil || index < first || index-first >= total {
		return 0, 0, fmt.Errorf("%s=%q and %s=%q name no shard: write --shard I/N, counting from 1", indexName, indexText, totalName, totalText)
	}
	return index - first + 1, total, nil
}
