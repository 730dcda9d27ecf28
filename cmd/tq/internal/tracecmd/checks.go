package tracecmd

import (
	"context"
	"fmt"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/executor/traces"
)

// conclude prints a check, and gives its exit status.
func (r *request) conclude(value any, met, measured bool, text func()) error {
	switch err := r.print(value, text); {
	case err != nil:
		return err
	case !measured:
		return exit.Trouble
	case !met:
		return exit.Failed
	}
	return nil
}

func verdict(met, measured bool) string {
	if !measured {
		return "not measured in full"
	}
	return map[bool]string{true: "met", false: "not met"}[met]
}

// withNeedsMade is withTracer for a check that runs tests.
func (r *request) withNeedsMade(ctx context.Context, names []string, use func(*traces.Tracer, []*spec.Step) error) error {
	made, err := r.makeNeeds(ctx, names)
	if err != nil {
		return err
	}
	for name, record := range made {
		if record.Status.Failed() {
			return fmt.Errorf("the tests need %s, which did not pass", name)
		}
	}
	return r.withTracer(ctx, names, use)
}
