package spec

import (
	"fmt"
	"slices"
	"strconv"
)

// KeyedArguments yields the arguments that are part of the step's key, other than its
// command, folder and variables. Those at their default are left out, so that adding an
// argument to tq changes no existing key. A name may come more than once.
func (s *Step) KeyedArguments(yield func(name string, values []string)) {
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
	list("reads", s.Reads)
	list("outputs", s.Outputs)
	flag("outputs", s.AutoOutputs, "auto")
	for _, need := range s.Needs {
		yield("needs", []string{need.Name})
	}
	flag("edits", s.Edits, "True")
	for _, service := range s.Services {
		// Maps are printed in the order of their keys.
		yield("services", slices.Concat([]string{service.Name, service.Dir, fmt.Sprintf("%q", service.Env), service.Ready.String()}, service.Cmd))
	}
	list("visible", s.Visible)
	list("caches", s.Caches)
	list("unkeyed_inputs", s.UnkeyedInputs)
	flag("writable", len(s.Writable) > 0, "True")
	list("pass_env", s.PassEnv)
	list("unkeyed_env", s.UnkeyedEnv)
	list("secrets", s.Secrets)
	flag("network", s.Network, "True")
	if len(s.HostPorts) > 0 {
		yield("host_ports", []string{fmt.Sprint(s.HostPorts)})
	}
	flag("cache", !s.Cache, "False")
	flag("portable", s.Portable, "True")
	flag("relocatable", s.Relocatable, "True")
	flag("shareable", s.Shareable, "True")
	flag("ad hoc", s.AdHoc, "True")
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

// NeedsThisMachine returns the argument that keeps the step from a remote worker, or "".
func (s *Step) NeedsThisMachine() string {
	switch {
	case s.Local:
		return "local = True"
	case !s.Sandbox:
		return "sandbox = False"
	case s.Network:
		return "network = True"
	case len(s.Secrets) > 0:
		return "secrets"
	case len(s.Writable) > 0:
		return "writable"
	case len(s.UnkeyedInputs) > 0:
		return "unkeyed_inputs"
	case s.Ports > 0 || len(s.HostPorts) > 0:
		return "ports"
	case len(s.Services) > 0:
		return "services"
	case s.AutoOutputs:
		return `outputs = "auto"`
	}
	return ""
}
