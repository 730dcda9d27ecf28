package actions

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"al.essio.dev/pkg/shellescape"
	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"google.golang.org/protobuf/proto"
)

// keySalt is in every action. Change it whenever equal keys would come to mean
// different things: that abandons all older results.
const keySalt = "tq/1"

// Properties of an action's platform that are tq's own.
const (
	argumentPrefix = "tq."
	readsProperty  = "tq.reads"
)

// A base is the part of a step's key that the WORKSPACE declares.
type base struct {
	command       *repb.Command
	commandBytes  []byte
	commandDigest cas.Digest
	inputs        *cas.Folder
	declared      map[string]*files.Node
}

// arguments yields the keyed arguments that a Command has no field for. Those at
// their default are left out, so that a new argument moves no key.
func (a *Action) arguments(yield func(name string, values []string)) {
	s := a.step
	list := func(name string, values []string) {
		if len(values) > 0 {
			yield(name, values)
		}
	}
	flag := func(name string, set bool, value string) {
		if set {
			yield(name, []string{value})
		}
	}
	yield("name", []string{s.Name})
	list("inputs", s.Inputs)
	list("outputs", s.Outputs)
	flag("outputs", s.AutoOutputs, "auto")
	for _, need := range s.Needs {
		yield("needs", []string{need.Name})
	}
	list("visible", s.Visible)
	list("caches", s.Caches)
	list("unkeyed_inputs", s.UnkeyedInputs)
	flag("writable", len(s.Writable) > 0, "True")
	list("pass_env", s.PassEnv)
	list("unkeyed_env", s.UnkeyedEnv)
	list("secrets", s.Secrets)
	list("secrets set", a.matchingEnv(s.Secrets))
	flag("network", s.Network, "True")
	flag("cache", !s.Cache, "False")
	flag("portable", s.Portable, "True")
	flag("relocatable", s.Relocatable, "True")
	flag("sandbox", !s.Sandbox, "False")
	flag("observe", !s.Observe, "False")
	flag("test_report", s.TestReport != "", s.TestReport)
	flag("min_tests", s.MinTests > 0, strconv.Itoa(s.MinTests))
	if s.TestBudget > 0 {
		yield("test_budget", []string{s.TestBudget.String()})
	}
	list("expectations", s.Chunk.expectation())
	flag("flaky", s.Flaky, "True")
	flag("ports", s.Ports > 0, strconv.Itoa(s.Ports))
}

func (a *Action) platform() map[string]string {
	properties := maps.Clone(a.Project.Platform)
	if properties == nil {
		properties = map[string]string{}
	}
	if worker := a.worker(); worker != "" {
		properties[argumentPrefix+"worker"] = worker
	} else if !a.step.Portable {
		properties[argumentPrefix+"os"], properties[argumentPrefix+"arch"] = runtime.GOOS, runtime.GOARCH
	}
	return properties
}

func (a *Action) command() *repb.Command {
	command := &repb.Command{}
	secrets := a.Secrets()
	keyed := func(text string) string {
		if slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(text, secret) }) {
			return "(holds a secret) " + cas.Sum([]byte(text)).Hex()
		}
		return asText(text)
	}
	for _, arg := range a.step.Cmd {
		command.Arguments = append(command.Arguments, keyed(arg))
	}
	if a.step.Dir != "." {
		command.WorkingDirectory = asText(a.step.Dir)
	}
	env := a.keyedEnv()
	for _, name := range slices.Sorted(maps.Keys(env)) {
		command.EnvironmentVariables = append(command.EnvironmentVariables, &repb.Command_EnvironmentVariable{Name: asText(name), Value: keyed(env[name])})
	}
	properties := a.platform()
	a.arguments(func(name string, values []string) {
		name = argumentPrefix + name
		properties[name] = strings.TrimPrefix(properties[name]+" "+shellescape.QuoteCommand(values), " ")
	})
	command.Platform = platformOf(properties) //nolint:staticcheck // servers before v2.2 look only here
	return command
}

func platformOf(properties map[string]string) *repb.Platform {
	platform := &repb.Platform{}
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		platform.Properties = append(platform.Properties, &repb.Platform_Property{Name: asText(name), Value: asText(properties[name])})
	}
	return platform
}

// asText makes any bytes fit a message's string, with no two alike. fromText undoes it.
func asText(s string) string {
	if utf8.ValidString(s) && !strings.HasPrefix(s, "\x00") {
		return s
	}
	return "\x00" + strconv.Quote(s)
}

func fromText(s string) string {
	if quoted, ok := strings.CutPrefix(s, "\x00"); ok {
		s, _ = strconv.Unquote(quoted)
	}
	return s
}

// base works out the base action, and lets v see the declared inputs.
func (a *Action) base(v *view) (*base, error) {
	b := &base{command: a.command()}
	b.commandBytes = marshal(b.command)
	b.commandDigest = cas.Sum(b.commandBytes)
	var err error
	if b.declared, err = v.expand(a.inputs, true); err != nil {
		return nil, fmt.Errorf("inputs: %w", err)
	}
	inputs, g := &draft{}, &gatherer{r: v.r}
	for path, node := range b.declared {
		v.name(path)
		entry, ok, err := g.entry(node, path, func(string, files.Entry) bool { return false })
		if err != nil {
			return nil, fmt.Errorf("inputs: %w", err)
		}
		if ok {
			inputs.at(path).entry = entry
		}
	}
	// Naming a file shows the folders above it, which earlier answers could not know.
	for _, p := range v.places {
		p.shown = 0
	}
	made, err := a.neededOutputs(v, a.keyedNeeds(v))
	if err != nil {
		return nil, err
	}
	b.inputs = inputs.folder().Merge(made)
	return b, nil
}

// keyedNeeds returns the direct needs, and those whose outputs are copied into the
// step's caches, where no read is keyed.
func (a *Action) keyedNeeds(v *view) []*Step {
	needs := a.step.Needs
	for need := range a.needs {
		for _, p := range a.owners().outputs[need].include {
			if v.unkeyedAt(p.Prefix()) && !v.unkeyed.covers(p.Prefix()) && !slices.Contains(needs, need) {
				needs = append(slices.Clip(needs), need)
			}
		}
	}
	return needs
}

// neededOutputs merges in pairs, so that a step with thousands of needs stays cheap.
func (a *Action) neededOutputs(v *view, needs []*Step) (*cas.Folder, error) {
	switch len(needs) {
	case 0:
		return nil, nil
	case 1:
		folder, err := a.outputsOf(v.r, needs[0])
		if err != nil {
			return nil, fmt.Errorf("outputs of %q: %w", needs[0].Name, err)
		}
		return folder, nil
	}
	left, leftErr := a.neededOutputs(v, needs[:len(needs)/2])
	right, rightErr := a.neededOutputs(v, needs[len(needs)/2:])
	return left.Merge(right), cmp.Or(leftErr, rightErr)
}

type outputsKey struct{ step *Step }

// outputsOf returns a step's outputs as they stand, once for all that need them.
func (c *Cache) outputsOf(r *files.Reader, step *Step) (*cas.Folder, error) {
	set := c.owners().outputs[step]
	folder, basis, err := share(c, outputsKey{step}, func(r *files.Reader) (*cas.Folder, files.Basis, error) {
		d := &draft{}
		err := (&gatherer{r: r}).outputs(d, c.top, set)
		return d.folder(), c.fold(r.Basis(), set), err
	})
	r.Rely(basis)
	return folder, err
}

// fold makes a long basis short, where it is all that lies in a few named folders.
func (c *Cache) fold(b files.Basis, set patternSet) files.Basis {
	if b.Len() < 64 {
		return b
	}
	r := c.tree.Reader()
	for _, p := range set.include {
		node, reached := r.Find(c.top, p.Prefix())
		below, stands := b.Below(node)
		if _, literal := p.Literal(); !literal || !reached || !stands {
			return b
		}
		r.Rely(below)
	}
	return r.Basis()
}

// action returns the Action message: the base action if reads is zero, else the
// full one. It has no scope, and its digest is the key that people see.
func (b *base) action(reads cas.Digest) []byte {
	action := &repb.Action{CommandDigest: b.commandDigest.Proto(), InputRootDigest: b.inputs.Digest().Proto(), Salt: []byte(keySalt)}
	if reads != (cas.Digest{}) {
		action.Platform = platformOf(map[string]string{readsProperty: reads.String()})
	}
	return marshal(action)
}

// inScope puts a scope into the salt of an encoded action.
func inScope(encoded []byte, s scope.Scope) []byte {
	var action repb.Action
	if proto.Unmarshal(encoded, &action) != nil {
		return nil
	}
	action.Salt = append(action.Salt, " "+s...)
	return marshal(&action)
}

func keyOf(action []byte) cas.Key { return cas.Key(cas.Sum(action)) }

// marshal encodes a message of tq's own making, whose strings are all valid.
func marshal(message proto.Message) []byte {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		panic(err)
	}
	return data
}
