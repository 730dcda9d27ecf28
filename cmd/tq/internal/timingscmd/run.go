package timingscmd

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/cmd/tq/internal/timingscmd/timing"
	"github.com/tq/tq/internal/command"
)

func runCommand() *cobra.Command {
	record := timing.Record{Wrapper: true, Start: new(int64(0))}
	cmd := &cobra.Command{
		Use:   "run --phase NAME -- CMD...",
		Short: "Time a command, and replay the timing records that it wrote",
		Long: `Run a command with its arguments, streams, environment, signals and exit status unchanged.

With TQ_TIMINGS=1, record its wall time in $TQ_TIMINGS_FILE.PID.jsonl. When it ends, print the
records written under that prefix meanwhile to standard error. Otherwise only run it.`,
		Example: `  tq timings run --phase suite -- go test ./...
  tq timings run --phase e2e --label shard=2 -- npm run e2e`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || record.Phase == "" {
				return errors.New("give a phase and a command, as in 'tq timings run --phase suite -- make test'")
			}
			record.Clock = "wrapper-" + rand.Text()[:10]
			record.ID = record.Clock
			if err := record.Check(); err != nil {
				return err
			}
			return run(record, args, cmd.ErrOrStderr())
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringVar(&record.Phase, "phase", "", "record the command as the phase `NAME`")
	cmd.Flags().StringToStringVar(&record.Labels, "label", nil, "give the record a label, as `NAME=VALUE`; may be repeated")
	return cmd
}

func run(record timing.Record, args []string, stderr io.Writer) error {
	warn := func(err error) {
		if err != nil {
			fmt.Fprintln(stderr, "tq: timings are not fully recorded:", err)
		}
	}
	if err := command.Find(args[0]); err != nil {
		return cannotStart(stderr, args[0], err)
	}
	var files *recordFiles
	if os.Getenv("TQ_TIMINGS") == "1" {
		var err error
		files, err = start(&record)
		warn(err)
	}
	if files == nil {
		return cannotStart(stderr, args[0], command.Become(args))
	}
	defer files.close()

	signals := catchSignals()
	defer signals.stop()
	began := time.Now()
	status, err := signals.run(args)
	if err != nil {
		return cannotStart(stderr, args[0], err)
	}
	record.End = new(int64(time.Since(began)))
	warn(files.append(&record))
	warn(files.replay(stderr))
	switch {
	case status.Signaled():
		command.EndBy(status.Signal())
	case status.ExitStatus() != 0:
		return exit.Status(status.ExitStatus())
	}
	return nil
}

// start completes the record from the environment, and writes it as started.
func start(record *timing.Record) (*recordFiles, error) {
	prefix := os.Getenv("TQ_TIMINGS_FILE")
	if prefix == "" {
		return nil, errors.New("TQ_TIMINGS is 1, but TQ_TIMINGS_FILE is not set")
	}
	attempt, err := strconv.Atoi(cmp.Or(os.Getenv("TQ_TIMINGS_ATTEMPT"), "1"))
	if err != nil {
		return nil, fmt.Errorf("TQ_TIMINGS_ATTEMPT: %w", err)
	}
	record.RunID, record.Commit, record.Attempt = os.Getenv("TQ_TIMINGS_RUN_ID"), os.Getenv("TQ_TIMINGS_COMMIT"), attempt
	files, err := openRecordFiles(prefix)
	if err != nil {
		return nil, err
	}
	return files, files.append(record)
}

// cannotStart gives the statuses that a shell would.
func cannotStart(stderr io.Writer, program string, err error) error {
	fmt.Fprintf(stderr, "tq: cannot run %s: %v\n", program, cmp.Or(errors.Unwrap(err), err))
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exit.Status(127)
	}
	return exit.Status(126)
}
