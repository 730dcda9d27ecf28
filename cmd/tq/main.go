//go:debug winsymlink=0

// Command tq runs a project's build and test steps, and skips the ones already done.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/executor"
)

func main() {
	executor.Init()
	paceCollection()
	os.Exit(run())
}

func run() int {
	err := rootCommand().Execute()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exit.Status](err); ok {
		return int(status)
	}
	fmt.Fprintln(os.Stderr, "tq:", err)
	return int(exit.Trouble)
}
