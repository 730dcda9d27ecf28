// Package engine runs a command on a worker of a Remote Execution API service.
// It knows nothing of steps or keys.
//
// It guarantees that the command really ran: the service's own cache is neither
// read nor filled, so scopes, expiry and withdrawals stay the caller's to enforce.
// What comes back is verified, and is written nowhere but where the caller says.
package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/remote"
	"github.com/tq/tq/internal/hostpath"
)

// An Engine is one service. It is safe for concurrent use.
type Engine struct {
	Client   *remote.Client
	Instance string
	Platform map[string]string // what a worker must have
	Root     string            // the local folder that holds the commands' files

	sent sync.Map // cas.Digest to *upload
	// exact is set once the service has refused a time limit, which may have been for the cleanupTime in it.
	exact atomic.Bool
}

// A Command is one run on a worker.
type Command struct {
	Args    []string
	Dir     string
	Env     map[string]string // the worker adds its PATH, and an empty HOME and TMPDIR, unless they are set
	Timeout time.Duration
	Files   *cas.Folder // all of the workspace that it sees
	// Wanted is the paths to bring back after a success; none lies within another.
	// After a failure the whole workspace is searched for changes.
	Wanted []string

	Log    io.Writer // gets both streams, once it has ended
	Writes string    // an empty folder, which gets what it made or changed
}

// A Result is what a command did.
type Result struct {
	ExitCode int
	TimedOut bool
	Wall     time.Duration // includes the wait for a worker, unless the service reports that separately
	Changes  []string      // the paths in Writes, parents first
}

// Run runs a command. An error means that the service failed, not the command.
func (e *Engine) Run(ctx context.Context, command *Command) (*Result, error) {
	if !e.exact.Load() {
		if result, err := e.run(ctx, command, command.Timeout+cleanupTime); !refusesLimit(err) {
			return result, err
		}
		e.exact.Store(true)
	}
	result, err := e.run(ctx, command, command.Timeout)
	if refusesLimit(err) {
		err = fmt.Errorf("%w of %v: %w", ErrLimitRefused, command.Timeout, err)
	}
	return result, err
}

// ErrLimitRefused means that a command's time limit is over the service's own.
var ErrLimitRefused = errors.New("the service refuses a timeout")

// refusesLimit goes by the text, since services differ in the code that they give.
func refusesLimit(err error) bool {
	return err != nil && !Lost(err) && strings.Contains(strings.ToLower(err.Error()), "timeout")
}

func (e *Engine) run(ctx context.Context, command *Command, limit time.Duration) (*Result, error) {
	key, blobs, err := e.pack(command, limit)
	if err == nil {
		err = sendOnce(ctx, e.Client, &e.sent, blobs)
	}
	if err != nil {
		return nil, fmt.Errorf("its inputs could not be sent: %w", err)
	}
	var began time.Time
	execute := func() (*repb.ExecuteResponse, error) {
		began = time.Now()
		return e.Client.Execute(ctx, e.Instance, key, true, func(ctx context.Context, _ []cas.Digest) error {
			_, err := send(ctx, e.Client, blobs) // an engine may name only some of what it lacks
			return err
		})
	}
	response, err := execute()
	if err != nil {
		// Justbuild does not say that an input is missing, so ask.
		if count, sendErr := send(ctx, e.Client, blobs); sendErr == nil && count > 0 {
			response, err = execute()
		}
	}
	if err != nil {
		return nil, err
	}
	made := response.GetResult()
	result := &Result{
		ExitCode: int(made.GetExitCode()), Wall: time.Since(began),
		TimedOut: codes.Code(response.GetStatus().GetCode()) == codes.DeadlineExceeded,
	}
	times := made.GetExecutionMetadata()
	if start, end := times.GetExecutionStartTimestamp(), times.GetExecutionCompletedTimestamp(); start.IsValid() && end.IsValid() {
		result.Wall = min(max(end.AsTime().Sub(start.AsTime()), 0), result.Wall)
	}
	if result.Changes, result.TimedOut, err = e.receive(ctx, command, made, result.TimedOut); err != nil {
		return nil, fmt.Errorf("what it made could not be fetched: %w", err)
	}
	return result, nil
}

// receive fetches a command's files, and then its log. Either the service or the script can report a timeout.
func (e *Engine) receive(ctx context.Context, c *Command, made *repb.ActionResult, expired bool) (changes []string, timedOut bool, err error) {
	back, err := returned(ctx, e.Client, made)
	if err != nil {
		return nil, false, err
	}
	if _, done := back.Find(doneFile); !done && !expired {
		return nil, false, scriptFailure(ctx, e.Client, made)
	}
	if _, asked := back.Find(askedGitFile); asked {
		return nil, false, errors.New("it runs git, and a worker has no repository; local = True spares this attempt")
	}
	if changes, err = download(ctx, e.Client, back, c.Files, c.Writes); err != nil {
		return nil, false, err
	}
	_, timedOut = back.Find(timedOutFile)
	return changes, timedOut || expired, stream(ctx, e.Client, c.Log, made.GetStdoutRaw(), made.GetStdoutDigest())
}

// Lost reports whether an error of Run would also happen to every other command.
func Lost(err error) bool {
	return errors.Is(err, cas.ErrUnavailable) || errors.Is(err, cas.ErrDenied) || errors.Is(err, errors.ErrUnsupported)
}

// pack returns the key of the command's Action, and all the blobs behind it.
func (e *Engine) pack(c *Command, limit time.Duration) (cas.Key, map[cas.Digest]cas.Source, error) {
	blobs := map[cas.Digest]cas.Source{}
	add := func(data []byte) cas.Digest {
		digest := cas.Sum(data)
		blobs[digest] = cas.Bytes(data)
		return digest
	}
	root := cas.NewFolder([]cas.Entry{
		{Name: scriptFile, Mode: cas.PlainMode, Digest: add([]byte(script(c.Dir, c.Timeout, c.Wanted)))},
		c.Files.AsEntry(workFolder),
	}, cas.FolderMode)
	for digest, directory := range root.Directories() {
		blobs[digest] = cas.Bytes(directory)
	}
	for path, entry := range c.Files.All() {
		if entry.Mode.IsRegular() {
			blobs[entry.Digest] = func() (io.ReadCloser, error) { return os.Open(hostpath.Join(e.Root, path)) }
		}
	}
	var platform *repb.Platform
	if len(e.Platform) > 0 {
		platform = &repb.Platform{}
		for _, name := range slices.Sorted(maps.Keys(e.Platform)) {
			platform.Properties = append(platform.Properties, &repb.Platform_Property{Name: name, Value: e.Platform[name]})
		}
	}
	command := &repb.Command{
		Arguments:         append([]string{"/bin/sh", scriptFile}, c.Args...),
		OutputPaths:       []string{returnFolder},
		OutputDirectories: []string{returnFolder}, //nolint:staticcheck // Justbuild reads only this
		Platform:          platform,               //nolint:staticcheck // servers before v2.2 look only here
	}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		command.EnvironmentVariables = append(command.EnvironmentVariables, &repb.Command_EnvironmentVariable{Name: name, Value: c.Env[name]})
	}
	encoded, err := proto.Marshal(command)
	if err != nil {
		return cas.Key{}, nil, err
	}
	encoded, err = proto.Marshal(&repb.Action{
		CommandDigest: add(encoded).Proto(), InputRootDigest: root.Digest().Proto(), Platform: platform,
		Timeout: durationpb.New(limit),
		// The salt is for engines that ignore a request to skip their cache.
		DoNotCache: true, Salt: []byte(rand.Text()),
	})
	return cas.Key(add(encoded)), blobs, err
}
