package machine

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tq/tq/internal/command"
	"github.com/tq/tq/internal/hostpath"
)

// askLimit bounds a tool's command, which may have to fetch a toolchain first.
const askLimit = 2 * time.Minute

// Ask runs a tool's own command outside the sandbox.
func Ask(ctx context.Context, environ []string, dir, path string, args []string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	cmd := command.NewApart(ctx, dir, append(slices.Clone(environ), "PATH="+path, "PWD="+dir), args)
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		first, _, _ := strings.Cut(strings.TrimSpace(stderr.String()), "\n")
		return "", fmt.Errorf("%s: %w: %.200s", hostpath.Base(args[0]), err, first)
	}
	return string(out), nil
}
