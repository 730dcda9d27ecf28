package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/spf13/cobra"
)

// anySeed stands for --shuffle with no value.
const anySeed = "random"

const maxRepeat = 100_000

// testFlags adds the flags of tq run that concern tests.
func (r *runRequest) testFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.IntVar(&r.Repeat, "repeat", 1, "run each selected step `N` times, and count its failures")
	flags.BoolVar(&r.Trace, "trace", false, "run the steps that have tests, and store what each test touches")
	flags.BoolVar(&r.Affected, "affected", false, "of a step with no result, run only the tests that changes reach, by stored traces")
	flags.StringVar(&r.options.Shuffle, "shuffle", "", "run each suite's files in one process, in the order of a `SEED`")
	flags.Lookup("shuffle").NoOptDefVal = anySeed
	flags.BoolVar(&r.options.UpdateExpectations, "update-expectations", false, "rewrite the suites' expectations files from this run")
}

func (r *runRequest) checkTestFlags(cmd *cobra.Command) error {
	o := r.options
	if o.Shuffle == anySeed {
		o.Shuffle = strconv.Itoa(rand.IntN(1_000_000))
	}
	switch {
	case r.Repeat < 1 || r.Repeat > maxRepeat:
		return errors.New("--repeat must be from 1 to 100,000")
	case cmd.Flags().Changed("shuffle") && !isSeed(o.Shuffle):
		return fmt.Errorf("--shuffle=%s: a seed is a whole number, such as 42", o.Shuffle)
	case r.Trace && r.Affected:
		return errors.New("--trace runs every test and --affected only some; take one out")
	case (r.Trace || r.Affected) && (r.watch || r.interactive || o.UpdateExpectations || o.Shuffle != "" || r.Repeat > 1 || r.Selection.Invocation.Words() != nil):
		return errors.New("--trace and --affected need a plain run; take out --watch, --interactive, --shuffle, --repeat, --update-expectations, --write and arguments after --")
	case o.UpdateExpectations && (o.Shuffle != "" || r.Repeat > 1):
		return errors.New("--update-expectations needs a plain run; take out --shuffle and --repeat")
	}
	r.Rerun = r.Rerun || o.UpdateExpectations || cmd.Flags().Changed("repeat")
	return nil
}

func isSeed(text string) bool {
	_, err := strconv.ParseUint(text, 10, 64)
	return err == nil
}
