package helper

import (
	"context"
	"fmt"
	"os"

	"github.com/tq/tq/executor/internal/sandbox/isolate"
	"github.com/tq/tq/executor/internal/sandbox/process"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/replay"
)

// Main returns at once.
func Main() {}

// A Client runs commands in place, unobserved. One goroutine uses it at a time.
type Client struct {
	root    string
	inPlace isolate.InPlace
}

// Start returns a client for the workspace root.
func Start(root, _ string, _ bool) (*Client, error) {
	c := &Client{root: root}
	return c, c.inPlace.Open(root)
}

// Run runs a command to its end, and cancels it when ctx ends. After an error, close the client.
func (c *Client) Run(ctx context.Context, cmd *Command, _ replay.Store, stdout, stderr, stdin *os.File) (*Outcome, error) {
	if err := c.inPlace.Prepare(); err != nil {
		return nil, err
	}
	job, view := &process.Job{Command: cmd.Process, Root: c.root, Stdout: stdout, Stderr: stderr, Stdin: stdin}, c.inPlace.View()
	job.SetDefault("HOME", view.Home)
	job.SetDefault("TMPDIR", view.Temp)
	// Windows finds the last two below USERPROFILE too, and only if they exist.
	for name, folder := range map[string]string{
		"TEMP": view.Temp, "TMP": view.Temp, "USERPROFILE": view.Home, "APPDATA": view.Home + "/AppData/Roaming", "LOCALAPPDATA": view.Home + "/AppData/Local",
	} {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return nil, err
		}
		job.SetDefault(name, hostpath.Native(folder))
	}
	if stdin == nil { // else a person is there, and may want to see a window
		desktop, err := process.NewDesktop()
		if err != nil {
			fmt.Fprintln(stderr, "tq: this command has no desktop of its own, so its windows may show:", err)
		} else {
			defer desktop.Close()
		}
		job.Desktop = desktop
	}
	exit, err := job.Run(ctx)
	out := &Outcome{Started: job.Started, Exit: exit}
	out.Report.Processes, out.Report.Trace.Home, out.Report.Trace.Private, out.Report.Trace.Writes = job.Processes, view.Home, view.Private, view.Writes
	return out, err
}

// Close removes the commands' temporary folders.
func (c *Client) Close() { c.inPlace.Close() }
