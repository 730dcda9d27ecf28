package workspace

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

const stepArguments = "cmd dir inputs reads outputs auto_outputs edits host_ports needs visible caches unkeyed_inputs writable " +
	"env pass_env unkeyed_env secrets network cache ttl timeout portable relocatable shareable sandbox observe local " +
	"tags estimate light pool test_report min_tests test_budget flaky retries ports"

// A stepDef is a step, with what the checks of the whole project need of it.
type stepDef struct {
	*spec.Step
	project      *projectFiles
	needs        []string
	defaultNeeds bool            // needs came from workspace(defaults)
	ready        *spec.Readiness // set for a service
	alsoAuto     bool
	inputs       []pattern.Pattern
	outputs      []pattern.Pattern

	neededBy *stepDef // the last step that linked to this one
	visit    visitState
}

// define takes the arguments of step().
func (d *stepDef) define(defaults, args []starlark.Tuple) error {
	if d.Name[0] == '/' || d.Name[len(d.Name)-1] == '/' {
		return errors.New(`a name cannot start or end with "/"`)
	}
	if err := d.fill(defaults, args, stepArguments, d.set); err != nil {
		return err
	}
	if d.Cmd == nil {
		return errors.New(`it has no command; add cmd = "..."`)
	}
	if d.AutoOutputs = d.AutoOutputs || d.alsoAuto || d.Edits; d.AutoOutputs && len(d.Reads) > 0 {
		return errors.New(`reads cannot go with edits or with outputs = "auto", which may lie anywhere; list its outputs`)
	}
	d.Cache = d.Cache && len(d.HostPorts) == 0 // nothing tells what answers there
	return errors.Join(d.checkOutputs(), d.checkSecrets(), d.checkTests())
}

func (d *stepDef) fill(defaults, args []starlark.Tuple, known string, set func(string, starlark.Value) error) error {
	// Paths are relative to dir, wherever it stands among the arguments.
	for _, list := range [][]starlark.Tuple{defaults, args} {
		for _, arg := range list {
			if argName(arg) != "dir" || arg[1] == starlark.None {
				continue
			}
			dir, err := toString(arg[1])
			if err == nil {
				d.Dir, err = resolvePath(".", dir)
			}
			if err != nil {
				return fmt.Errorf("dir: %w", err)
			}
		}
	}
	if err := setAll(defaults, known, set); err != nil {
		return err
	}
	d.defaultNeeds = d.needs != nil
	return setAll(args, known, set)
}

func (d *stepDef) set(name string, v starlark.Value) (err error) {
	switch name {
	case "dir":
	case "cmd":
		d.Cmd, err = toCommand(v)
	case "inputs":
		d.inputs, d.Inputs, err = d.toPatterns(v)
	case "reads":
		d.Reads, err = toList(v, d.toPromisedPath)
	case "outputs":
		d.outputs, d.Outputs = nil, nil
		if s, ok := v.(starlark.String); ok && s != "auto" {
			return wrongType(v, fmt.Sprintf(`"auto" or a list: [%s]`, s))
		} else if d.AutoOutputs = ok; !ok {
			d.outputs, d.Outputs, err = d.toPatterns(v)
		}
	case "auto_outputs":
		d.alsoAuto, err = toBool(v)
	case "edits":
		d.Edits, err = toBool(v)
	case "host_ports":
		d.HostPorts, err = toList(v, toPort)
	case "needs":
		d.needs, err = toList(v, toString)
		d.defaultNeeds = false
	case "visible":
		_, d.Visible, err = d.toPatterns(v)
	case "caches":
		d.Caches, err = toList(v, d.toCache)
	case "unkeyed_inputs":
		d.UnkeyedInputs, err = toList(v, d.toUnkeyedInput)
	case "writable":
		d.Writable, err = toList(v, d.toWritable)
	case "env":
		var env map[string]string
		if env, err = toMap(v, toVariable, toString); d.Env == nil {
			d.Env = env
		} else {
			maps.Copy(d.Env, env)
		}
	case "pass_env":
		d.PassEnv, err = toList(v, toNameGlob)
	case "unkeyed_env":
		d.UnkeyedEnv, err = toList(v, toNameGlob)
	case "secrets":
		d.Secrets, err = toList(v, toNameGlob)
	case "network":
		d.Network, err = toBool(v)
	case "cache":
		d.Cache, err = toBool(v)
	case "ttl":
		d.TTL, err = toDuration(v)
	case "timeout":
		d.Timeout, err = toDuration(v)
	case "portable":
		d.Portable, err = toBool(v)
	case "relocatable":
		d.Relocatable, err = toBool(v)
	case "shareable":
		d.Shareable, err = toBool(v)
	case "sandbox":
		d.Sandbox, err = toBool(v)
	case "observe":
		d.Observe, err = toBool(v)
	case "local":
		d.Local, err = toBool(v)
	case "tags":
		d.Tags, err = toList(v, toName)
	case "estimate":
		d.Estimate, err = toDuration(v)
	case "light":
		d.Light, err = toBool(v)
	case "pool":
		d.Pool, err = toString(v)
	case "test_report":
		d.TestReport, err = d.toTestReport(v)
	case "min_tests":
		d.MinTests, err = toInt(v, 0, math.MaxInt32)
	case "test_budget":
		d.TestBudget, err = toDuration(v)
	case "flaky":
		d.Flaky, err = toBool(v)
	case "retries":
		d.Retries, err = toInt(v, 0, 100)
	case "ports":
		d.Ports, err = toInt(v, 0, 1000)
	default:
		return errUnknownArgument
	}
	return err
}

func (d *stepDef) toPattern(v starlark.Value) (pattern.Pattern, error) {
	text, err := toString(v)
	if err != nil {
		return pattern.Pattern{}, err
	}
	if file, fromRoot := strings.CutPrefix(text, "//"); d.project.odd[file] && (fromRoot || d.Dir == ".") {
		return pattern.Parse(pattern.Escape(file))
	}
	return parsePattern(d.Dir, text)
}

func (d *stepDef) toPatterns(v starlark.Value) (patterns []pattern.Pattern, texts []string, err error) {
	if patterns, err = toList(v, d.toPattern); len(patterns) == 0 {
		return nil, nil, err
	}
	texts = make([]string, len(patterns))
	takes := false
	for i, p := range patterns {
		texts[i], takes = p.Text, takes || !p.Exclude
	}
	if !takes {
		return nil, nil, errors.New(`it has only exclusions; add what they exclude from, such as "."`)
	}
	return patterns, texts, nil
}

func (d *stepDef) toPromisedPath(v starlark.Value) (string, error) {
	text, err := toString(v)
	if err != nil {
		return "", err
	}
	if strings.ContainsAny(text, "*?") || strings.HasPrefix(text, "!") {
		return "", fmt.Errorf("%q is a pattern; name each folder or file by its path", text)
	}
	return resolvePath(d.Dir, text)
}

func (d *stepDef) toCache(v starlark.Value) (string, error) {
	text, err := toString(v)
	if err != nil {
		return "", err
	}
	if strings.ContainsAny(text, "*?") || strings.HasPrefix(text, "!") {
		return "", fmt.Errorf("%q is a pattern; name each cache by its path", text)
	}
	cache, err := resolvePath(d.Dir, text)
	if cache == "." || cache == d.project.workspace || paths.Within(cache, ".git") || paths.Within(cache, ".tq") {
		return "", fmt.Errorf("%q cannot be a cache; name a folder that only a tool writes", text)
	}
	return cache, err
}

func (d *stepDef) toUnkeyedInput(v starlark.Value) (string, error) {
	text, err := toString(v)
	switch {
	case err != nil:
		return "", err
	case isHostPath(text):
		return path.Clean(text), nil
	case isHome(text):
		return "", fmt.Errorf("%q: write the absolute path, or list it in writable", text)
	}
	p, err := d.toPattern(v)
	return p.Text, err
}

func (d *stepDef) toWritable(v starlark.Value) (string, error) {
	text, err := toString(v)
	switch clean := path.Clean(hostpath.Slashed(text)); {
	case err != nil:
		return "", err
	case clean == "~":
		return "~/", nil
	case isHome(clean) || isHostPath(text) && !paths.Within(clean, d.project.root):
		return clean, nil
	}
	return "", fmt.Errorf(`%q is not a host path, which starts with "/" or "~/"; within the workspace, use outputs or caches`, text)
}

func (d *stepDef) toTestReport(v starlark.Value) (string, error) {
	text, _ := v.(starlark.String)
	switch format, glob, hasGlob := strings.Cut(string(text), ":"); {
	case !hasGlob && (format == "go" || format == "tap"):
		return format, nil
	case glob != "" && glob[0] != '!' && (format == "junit" || format == "trx" || format == "ctrf" || format == "jest"):
		glob, err := Normalize(d.Dir, glob)
		return format + ":" + glob, err
	}
	return "", wrongType(v, `"go", "tap", "junit:GLOB", "jest:GLOB", "trx:GLOB" or "ctrf:GLOB"`)
}

// checkSecrets keeps a secret's value out of the key, which others can read.
func (d *stepDef) checkSecrets() error {
	for _, name := range d.Secrets {
		if _, set := d.Env[name]; set || slices.Contains(d.PassEnv, name) {
			return fmt.Errorf("the secret %s is also in env or pass_env, whose values are in the key; take it out there", name)
		}
	}
	return nil
}

// checkTests refuses what could only be ignored.
func (d *stepDef) checkTests() error {
	if d.TestReport == "" && (d.MinTests > 0 || d.TestBudget > 0) {
		return errors.New(`min_tests and test_budget need test_report, such as "go", "tap" or "junit:report.xml"`)
	}
	return nil
}

// awaited leaves out the files that are expected to time out, which a run skips.
func (d *stepDef) awaited() bool { return d.Chunk == nil || !d.Chunk.ExpectsTimeout }

func (d *stepDef) need(maker *stepDef) {
	if maker.neededBy != d {
		maker.neededBy = d
		d.Needs = append(d.Needs, maker.Step)
	}
}

// checkOutputs refuses outputs whose delivery would replace what must stay.
func (d *stepDef) checkOutputs() error {
	for _, out := range d.outputs {
		if out.Exclude {
			continue
		}
		if out.Covers(".") {
			return fmt.Errorf(`outputs: %q covers the root; name what the step writes, or say outputs = "auto"`, out.Text)
		}
		for _, kept := range [...]string{".git", ".tq", d.project.workspace} {
			if paths.Within(out.Prefix(), kept) || out.Covers(kept) && !excludes(d.outputs, kept) {
				return fmt.Errorf("outputs: %q covers %s, which no step may replace", out.Text, kept)
			}
		}
		for _, in := range d.inputs {
			if path, ok := in.Literal(); ok && !in.Exclude && out.Covers(path) && !excludes(d.outputs, path) {
				return fmt.Errorf(`outputs: %q covers the input %q; for a step that edits its inputs, say edits = True`, out.Text, path)
			}
		}
	}
	return nil
}

func excludes(patterns []pattern.Pattern, path string) bool {
	return slices.ContainsFunc(patterns, func(p pattern.Pattern) bool { return p.Exclude && p.Covers(path) })
}

func (d *stepDef) asService() spec.Service {
	return spec.Service{Name: d.Name, Cmd: d.Cmd, Dir: d.Dir, Env: d.Env, Ready: *d.ready, Timeout: d.Timeout}
}

type visitState uint8

const (
	unvisited visitState = iota
	visiting
	visited
)
