package actions

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/wire"
	"github.com/tq/tq/cas"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// answerLife bounds the harm of a version manager whose choice tq cannot see.
const answerLife = 24 * time.Hour

type answer struct {
	once sync.Once
	text string
	err  error
}

// identity is what a step that ran the tool is keyed by: its version, and what tq sets for it.
func (in *install) identity(ctx context.Context) (string, error) {
	version, err := in.askVersion(ctx)
	if err != nil {
		return "", fmt.Errorf("tool %s does not tell its version: %w", in.Name, err)
	}
	settings := &wire.Writer{}
	writeMap(settings, in.Env)
	writeMap(settings, in.Flags)
	return fmt.Sprintf("%s (settings %.8s)", version, cas.Sum(settings.Data).Hex()), nil
}

// A ToolVersion is what an installed tool says of itself.
type ToolVersion struct {
	Name, Version string
	Err           error
}

// Tools asks the tools that the step would find for their versions.
func (a *Action) Tools(ctx context.Context) []ToolVersion {
	versions := make([]ToolVersion, len(a.Project.Tools))
	var asked sync.WaitGroup
	for i, tool := range a.Project.Tools {
		if in := a.install(a.tree.Reader(), tool); in != nil {
			versions[i].Name = tool.Name
			asked.Go(func() { versions[i].Version, versions[i].Err = in.askVersion(ctx) })
		}
	}
	asked.Wait()
	return slices.DeleteFunc(versions, func(v ToolVersion) bool { return v.Name == "" })
}

func (in *install) askVersion(ctx context.Context) (string, error) {
	// A version manager's shim stays as it is when the toolchain behind it is replaced.
	version, err := in.ask(ctx, &in.version, in.Version, func(id *wire.Writer) {
		r := in.cache.tree.Reader()
		for _, folder := range in.folders(ctx, r, in.Folders, nil) {
			for _, name := range in.Programs {
				if _, info, _ := r.Resolve(filepath.Join(folder.path, "bin", name)); info.Kind == files.File {
					writeStamp(id, info.Stamp)
				}
			}
		}
	})
	return strings.Join(strings.Fields(version), " "), err
}

// ask runs one of the tool's commands, unless the store has its answer.
func (in *install) ask(ctx context.Context, a *answer, args []string, more func(*wire.Writer)) (string, error) {
	a.once.Do(func() {
		id := &wire.Writer{Data: slices.Clone(in.id[:])}
		id.Strings(args)
		if more != nil {
			more(id)
		}
		store, key := in.cache.Store, keyOf(id.Data)
		if kept, err := store.GetResult(ctx, machineInstance, key); err == nil {
			if age := time.Since(kept.GetExecutionMetadata().GetWorkerCompletedTimestamp().AsTime()); age >= 0 && age < answerLife {
				a.text = string(kept.GetStdoutRaw())
				return
			}
		}
		if a.text, a.err = in.cache.Ask(ctx, in.dir, in.path, args); a.err == nil {
			a.text = in.withhold(a.text)
			_ = store.PutResult(ctx, machineInstance, key, &repb.ActionResult{ // it can be asked again
				StdoutRaw:         []byte(a.text),
				ExecutionMetadata: &repb.ExecutedActionMetadata{WorkerCompletedTimestamp: timestamppb.Now()},
			})
		}
	})
	return a.text, a.err
}

// withheld stands in Locate's answer for a setting for the network, which may hold a password.
const withheld = "(withheld)"

func (in *install) withhold(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if name, value, _ := strings.Cut(line, "="); matchesName(in.NetworkEnv, name) && strings.TrimSpace(value) != "" {
			line = name + "=" + withheld + "\n"
		}
		kept.WriteString(line)
	}
	return kept.String()
}

// networkSettings returns the variables for a step with network.
func (in *install) networkSettings(ctx context.Context, s *toolSettings) (map[string]string, error) {
	env := maps.Clone(s.networkEnv)
	for _, name := range s.withheld {
		in.private.once.Do(func() { in.private.text, in.private.err = in.cache.Ask(ctx, in.dir, in.path, in.Locate) })
		if in.private.err != nil {
			return nil, fmt.Errorf("tool %s does not tell its settings for the network: %w", in.Name, in.private.err)
		}
		env[name] = valueIn(in.private.text, name)
	}
	return env, nil
}

func valueIn(text, name string) string {
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, name+"="); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
