package remotetest

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/tq/tq/cas"
)

// An Execution is what an engine was asked to run.
type Execution struct {
	Request *repb.ExecuteRequest
	Action  *repb.Action
}

// An Engine is a Server that also runs commands, with no cache and no time limit. Like Justbuild, it
// answers a missing input with a bare Internal error.
type Engine struct {
	*Server
	repb.UnimplementedExecutionServer
	dir string

	lock       sync.Mutex
	executions []Execution
	tamper     func(*repb.ExecuteResponse)
}

// StartEngine serves until Stop or the end of the test.
func StartEngine(t testing.TB) *Engine {
	t.Helper()
	e := &Engine{dir: t.TempDir()}
	e.Server = Start(t, Config{Execution: e})
	return e
}

// Executions returns what the engine has begun to run.
func (e *Engine) Executions() []Execution {
	e.lock.Lock()
	defer e.lock.Unlock()
	return slices.Clone(e.executions)
}

// Tamper has change edit each response before it is sent. Nil turns that off.
func (e *Engine) Tamper(change func(*repb.ExecuteResponse)) {
	e.lock.Lock()
	defer e.lock.Unlock()
	e.tamper = change
}

// Execute implements repb.ExecutionServer.
func (e *Engine) Execute(request *repb.ExecuteRequest, stream grpc.ServerStreamingServer[longrunningpb.Operation]) error {
	result, err := e.run(stream.Context(), request)
	if status.Code(err) == codes.InvalidArgument {
		return err
	} else if err != nil {
		return status.Error(codes.Internal, err.Error())
	}
	response := &repb.ExecuteResponse{Result: result}
	e.lock.Lock()
	tamper := e.tamper
	e.lock.Unlock()
	if tamper != nil {
		tamper(response)
	}
	packed, err := anypb.New(response)
	if err != nil {
		return err
	}
	return stream.Send(&longrunningpb.Operation{Name: "op", Done: true, Result: &longrunningpb.Operation_Response{Response: packed}})
}

func (e *Engine) run(ctx context.Context, request *repb.ExecuteRequest) (*repb.ActionResult, error) {
	action, command := &repb.Action{}, &repb.Command{}
	dir, err := os.MkdirTemp(e.dir, "")
	if err = errors.Join(err, e.readMessage(request.GetActionDigest(), action)); err != nil {
		return nil, err
	}
	if most := e.currentFaults().MaxTimeout; most > 0 && action.GetTimeout().AsDuration() > most {
		return nil, status.Errorf(codes.InvalidArgument, "the action's timeout is over %v", most)
	}
	if err := errors.Join(e.readMessage(action.GetCommandDigest(), command), e.writeInputs(action.GetInputRootDigest(), dir)); err != nil {
		return nil, err
	}
	e.lock.Lock()
	e.executions = append(e.executions, Execution{request, action})
	e.lock.Unlock()
	// As on real engines, the log is a file.
	stdout, err := os.CreateTemp(e.dir, "log")
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, command.GetArguments()[0], command.GetArguments()[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, []string{}, stdout, &stderr
	for _, variable := range command.GetEnvironmentVariables() {
		cmd.Env = append(cmd.Env, variable.GetName()+"="+variable.GetValue())
	}
	err = cmd.Run()
	if cmd.ProcessState == nil { // it did not start
		return nil, err
	}
	printed, err := os.ReadFile(stdout.Name())
	if err != nil {
		return nil, err
	}
	result := &repb.ActionResult{
		ExitCode:     int32(cmd.ProcessState.ExitCode()),
		StdoutDigest: e.AddBlob(printed).Proto(), StderrDigest: e.AddBlob(stderr.Bytes()).Proto(),
	}
	for _, path := range command.GetOutputPaths() {
		folder, err := e.uploadFolder(filepath.Join(dir, path))
		if err != nil {
			return nil, err
		}
		result.OutputDirectories = append(result.OutputDirectories, &repb.OutputDirectory{Path: path, TreeDigest: e.AddBlob(folder.Tree()).Proto()})
	}
	return result, nil
}

func (e *Engine) blob(named *repb.Digest) ([]byte, error) {
	digest, err := cas.FromProto(named)
	e.mu.Lock()
	defer e.mu.Unlock()
	data, held := e.blobs[digest]
	if !held && digest.Size > 0 {
		return nil, errors.New("an input is missing")
	}
	return data, err
}

func (e *Engine) readMessage(named *repb.Digest, into proto.Message) error {
	data, err := e.blob(named)
	return errors.Join(err, proto.Unmarshal(data, into))
}

func (e *Engine) writeInputs(named *repb.Digest, dir string) error {
	var directory repb.Directory
	errs := []error{e.readMessage(named, &directory), os.MkdirAll(dir, 0o755)}
	for _, file := range directory.GetFiles() {
		data, err := e.blob(file.GetDigest())
		mode := map[bool]fs.FileMode{false: 0o444, true: 0o555}[file.GetIsExecutable()]
		errs = append(errs, err, os.WriteFile(filepath.Join(dir, file.GetName()), data, mode))
	}
	for _, link := range directory.GetSymlinks() {
		errs = append(errs, os.Symlink(link.GetTarget(), filepath.Join(dir, link.GetName())))
	}
	for _, child := range directory.GetDirectories() {
		errs = append(errs, e.writeInputs(child.GetDigest(), filepath.Join(dir, child.GetName())))
	}
	return errors.Join(errs...)
}

func (e *Engine) uploadFolder(dir string) (*cas.Folder, error) {
	listing, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	entries := make([]cas.Entry, len(listing))
	for i, found := range listing {
		path, entry := filepath.Join(dir, found.Name()), &entries[i]
		entry.Name = found.Name()
		info, err := found.Info()
		switch {
		case err != nil:
		case info.IsDir():
			entry.Mode = cas.FolderMode
			entry.Folder, err = e.uploadFolder(path)
		case info.Mode().IsRegular():
			var data []byte
			data, err = os.ReadFile(path)
			entry.Digest = e.AddBlob(data)
			entry.Mode = map[bool]fs.FileMode{false: cas.PlainMode, true: cas.ExecutableMode}[info.Mode()&0o100 != 0]
		default:
			entry.Mode = fs.ModeSymlink
			entry.Target, err = os.Readlink(path)
		}
		if err != nil {
			return nil, err
		}
	}
	return cas.NewFolder(entries, cas.FolderMode), nil
}
