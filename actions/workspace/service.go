package workspace

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.starlark.net/starlark"

	"github.com/tq/tq/actions/spec"
)

const serviceArguments = "cmd ready dir needs timeout env pass_env unkeyed_env secrets visible"

// service defines one as if it were a step, since it has a step's name, needs and arguments.
func (l *loader) service(name string, args []starlark.Tuple) error {
	d := &stepDef{Step: spec.NewStep(name, nil), loader: l, ready: &spec.Readiness{}}
	d.Pos, d.Timeout = l.caller(), time.Minute
	known := strings.Fields(serviceArguments)
	defaults := slices.DeleteFunc(slices.Clone(l.defaults), func(arg starlark.Tuple) bool {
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
	if first := l.byName[name]; first != nil {
		return fmt.Errorf("that name is taken, at %s", first.Pos)
	}
	l.byName[name], l.serviceDefs = d, append(l.serviceDefs, d)
	return d.checkSecrets()
}

func toPort(v starlark.Value) (int, error) { return toInt(v, 1, 65535) }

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

// attachServices moves services out of the steps' needs. A step takes on what its services need and may see.
func (l *loader) attachServices() error {
	if len(l.serviceDefs) == 0 {
		return nil
	}
	for _, d := range l.stepDefs {
		d.Needs, d.Services = l.flatten(d, func(s *stepDef) {
			d.PassEnv, d.UnkeyedEnv = append(d.PassEnv, s.PassEnv...), append(d.UnkeyedEnv, s.UnkeyedEnv...)
			d.Secrets, d.Visible = append(d.Secrets, s.Secrets...), append(d.Visible, s.Visible...)
		})
		for _, s := range d.Services {
			if s.Ready.String() == "" {
				return errorAt(d.Pos, "step %q: it would not know when the service %q can be used; give that one ready = PORT, or the like", d.Name, s.Name)
			}
		}
		if err := d.checkSecrets(); err != nil {
			return errorAt(d.Pos, "step %q, with its services: %w", d.Name, err)
		}
	}
	for _, d := range l.serviceDefs {
		needs, services := l.flatten(d, func(*stepDef) {})
		l.project.Services = append(l.project.Services, &spec.NamedService{Name: d.Name, Pos: d.Pos, Needs: needs, Services: append(services, d.asService())})
	}
	return nil
}

func (d *stepDef) asService() spec.Service {
	return spec.Service{Name: d.Name, Cmd: d.Cmd, Dir: d.Dir, Env: d.Env, Ready: *d.ready, Timeout: d.Timeout}
}

// flatten returns the steps and the services that d needs, itself or through services.
func (l *loader) flatten(d *stepDef, onService func(*stepDef)) (steps []*spec.Step, services []spec.Service) {
	seen := map[*spec.Step]bool{}
	var visit func(*stepDef)
	visit = func(d *stepDef) {
		for _, need := range d.Needs {
			switch def := l.byName[need.Name]; {
			case seen[need]:
			case def.ready == nil:
				steps = append(steps, need)
			default:
				visit(def)
				onService(def)
				services = append(services, def.asService())
			}
			seen[need] = true
		}
	}
	visit(d)
	return steps, services
}
