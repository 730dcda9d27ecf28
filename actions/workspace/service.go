package workspace

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.starlark.net/starlark"

	"github.com/tq/tq/actions/spec"
)

const serviceArguments = "cmd ready dir needs timeout env pass_env unkeyed_env secrets visible"

// defineService takes the arguments of service(). It is held as a step, since it has a step's name, needs and arguments.
func defineService(d *stepDef, defaults, args []starlark.Tuple) error {
	d.ready, d.Timeout = &spec.Readiness{}, time.Minute
	known := strings.Fields(serviceArguments)
	defaults = slices.DeleteFunc(slices.Clone(defaults), func(arg starlark.Tuple) bool {
		return !slices.Contains(known, argName(arg)) || argName(arg) == "timeout"
	})
	err := d.fill(defaults, args, serviceArguments, func(name string, v starlark.Value) (err error) {
		switch {
		case name == "ready":
			*d.ready, err = toReadiness(v)
			return err
		case !slices.Contains(known, name):
			return errUnknownArgument
		}
		return d.set(name, v)
	})
	if err != nil {
		return err
	}
	if d.Cmd == nil {
		return errors.New(`it has no command; add cmd = "..."`)
	}
	return d.checkSecrets()
}

func toReadiness(v starlark.Value) (r spec.Readiness, err error) {
	switch v := v.(type) {
	case starlark.Int:
		r.Port, err = toPort(v)
	case starlark.String:
		if text := string(v); strings.HasPrefix(text, "http://") || strings.HasPrefix(text, "https://") {
			r.URL = text
			_, err = url.Parse(text)
		} else if r.Line = text; text == "" {
			err = errors.New("it is empty")
		}
	case *starlark.List, starlark.Tuple:
		r.Cmd, err = toCommand(v)
	default:
		err = wrongType(v, "a port, a URL, a text in the log, or a command as a list")
	}
	return r, err
}
