// Package key builds the messages whose digests are keys. It reads no file.
//
// A step's base action holds what the WORKSPACE declares. Its full action adds the digest
// of a read set, and the digest of that is the key that people see.
package key

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/proto"

	"github.com/tq/tq/actions/internal/wire"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas"
)

// Salt is in every action. Change it whenever equal keys would come to mean
// different things: that abandons all older results.
const Salt = "tq/2"

// The properties of an action's platform that are tq's own.
const (
	argumentPrefix = "tq."
	readsProperty  = "tq.reads"
)

// Declared is all that a step's Command is made of.
type Declared struct {
	Step       *spec.Step
	Env        map[string]string // the keyed variables
	SecretsSet []string          // the names of the secrets that have a value
	Secrets    []string          // those values, which must not be stored
	Platform   map[string]string // the WORKSPACE's
	Worker     string            // stands for a remote worker's system and tools; "" for a run on this machine
}

// A Command is the part of a base action that depends on no file.
type Command struct {
	Message *repb.Command
	Bytes   []byte
	Digest  cas.Digest
}

// NewCommand encodes a step's command, variables and keyed arguments.
func NewCommand(d Declared) Command {
	keyed := func(text string) string {
		if slices.ContainsFunc(d.Secrets, func(secret string) bool { return strings.Contains(text, secret) }) {
			return "(holds a secret) " + cas.Sum([]byte(text)).Hex()
		}
		return wire.Text(text)
	}
	message := &repb.Command{Platform: platformOf(properties(d))} //nolint:staticcheck // servers before v2.2 look only here
	for _, arg := range d.Step.Cmd {
		message.Arguments = append(message.Arguments, keyed(arg))
	}
	if d.Step.Dir != "." {
		message.WorkingDirectory = wire.Text(d.Step.Dir)
	}
	for _, name := range slices.Sorted(maps.Keys(d.Env)) {
		message.EnvironmentVariables = append(message.EnvironmentVariables, &repb.Command_EnvironmentVariable{Name: wire.Text(name), Value: keyed(d.Env[name])})
	}
	data := wire.Marshal(message)
	return Command{message, data, cas.Sum(data)}
}

func properties(d Declared) map[string]string {
	all := map[string]string{}
	maps.Copy(all, d.Platform)
	if d.Worker != "" {
		all[argumentPrefix+"worker"] = d.Worker
	} else if !d.Step.Portable {
		all[argumentPrefix+"os"], all[argumentPrefix+"arch"] = runtime.GOOS, runtime.GOARCH
	}
	add := func(name string, values []string) {
		name = argumentPrefix + name
		all[name] = strings.TrimPrefix(all[name]+" "+shellescape.QuoteCommand(values), " ")
	}
	d.Step.KeyedArguments(add)
	if len(d.SecretsSet) > 0 {
		add("secrets set", d.SecretsSet)
	}
	return all
}

func platformOf(properties map[string]string) *repb.Platform {
	platform := &repb.Platform{}
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		platform.Properties = append(platform.Properties, &repb.Platform_Property{Name: wire.Text(name), Value: wire.Text(properties[name])})
	}
	return platform
}

// Arguments returns a stored command's arguments and platform by the names that a WORKSPACE has for them.
func Arguments(command *repb.Command) map[string]string {
	arguments := map[string]string{"cmd": shellescape.QuoteCommand(command.GetArguments()), "dir": cmp.Or(command.GetWorkingDirectory(), ".")}
	for _, property := range command.GetPlatform().GetProperties() { //nolint:staticcheck // see NewCommand
		name, own := strings.CutPrefix(property.GetName(), argumentPrefix)
		if !own {
			name = "platform " + name
		}
		arguments[name] = cmp.Or(property.GetValue(), "''")
	}
	return arguments
}

// A Base is a base action: a command, with its declared inputs and the outputs of its needs.
type Base struct {
	Command Command
	Inputs  *cas.Folder
}

// An Action is an encoded Action message.
type Action []byte

// Action returns the base action.
func (b Base) Action() Action { return b.With(cas.Digest{}) }

// With returns the full action for the read set of a digest, or the base action for the zero digest.
func (b Base) With(reads cas.Digest) Action {
	action := &repb.Action{CommandDigest: b.Command.Digest.Proto(), InputRootDigest: b.Inputs.Digest().Proto(), Salt: []byte(Salt)}
	if reads != (cas.Digest{}) {
		action.Platform = platformOf(map[string]string{readsProperty: reads.String()})
	}
	return wire.Marshal(action)
}

// Key returns the action's digest.
func (a Action) Key() cas.Key { return cas.Key(cas.Sum(a)) }

// In returns the action with a scope added to its salt, so that no store can mix two scopes up.
func (a Action) In(s scope.Scope) Action {
	var action repb.Action
	if proto.Unmarshal(a, &action) != nil {
		return nil
	}
	action.Salt = append(action.Salt, " "+s...)
	return wire.Marshal(&action)
}

// OfName returns a base that stands for a step's name alone, whatever its key.
func OfName(step string) Base { return ofWords("latest", step) }

// OfPack returns the base under which one kind of a step's reusable work is kept.
func OfPack(step, kind string) Base {
	return ofWords("reuse", step, kind, runtime.GOOS, runtime.GOARCH)
}

// OfTraces returns the base under which the traces of a command's tests are kept.
func OfTraces(command cas.Digest) Base { return ofWords("traces", command.String()) }

func ofWords(words ...string) Base {
	arguments := []string{"tq"}
	for _, word := range words {
		arguments = append(arguments, wire.Text(word))
	}
	data := wire.Marshal(&repb.Command{Arguments: arguments})
	return Base{Command: Command{Bytes: data, Digest: cas.Sum(data)}}
}
