package key

import (
	"bytes"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas"
)

func declare(change func(*Declared)) Command {
	d := Declared{Step: spec.NewStep("s", []string{"make"}), Env: map[string]string{"LANG": "C"}}
	change(&d)
	return NewCommand(d)
}

// Each field of a step must be listed here or change the key, so that a new argument cannot be forgotten.
var unkeyedFields = []string{"Invocation", "Pos", "Env", "TTL", "Timeout", "Local", "Tags", "Estimate", "Light", "Pool", "Retries"}

func TestEveryArgumentIsKeyedOrKnownNotToBe(t *testing.T) {
	plain := declare(func(*Declared) {})
	for field := range reflect.TypeFor[spec.Step]().Fields() {
		changed := declare(func(d *Declared) {
			switch value := reflect.ValueOf(d.Step).Elem().FieldByIndex(field.Index).Addr().Interface().(type) {
			case *bool:
				*value = !*value
			case *string:
				*value = "other"
			case *int:
				*value = 2
			case *time.Duration:
				*value = time.Second
			case *[]string:
				*value = []string{"other"}
			case *map[string]string:
				*value = map[string]string{"A": "b"} // the caller passes it on as Declared.Env
			case *[]*spec.Step:
				*value = []*spec.Step{spec.NewStep("need", nil)}
			case *[]int:
				*value = []int{1}
			case *[]spec.Service:
				*value = []spec.Service{{Name: "db"}}
			case *spec.Invocation:
				value.Write = true // it reaches the key through the command and the variables
			case **spec.Chunk:
				*value = &spec.Chunk{ExpectsFailure: true}
			default:
				t.Fatalf("this test cannot change %s", field.Name)
			}
		})
		if keyed := changed.Digest != plain.Digest; keyed == slices.Contains(unkeyedFields, field.Name) {
			t.Errorf("%s: keyed is %v", field.Name, keyed)
		}
	}
}

func TestCommandsThatDifferHaveDifferentKeys(t *testing.T) {
	seen := map[cas.Digest]string{}
	for name, change := range map[string]func(*Declared){
		"plain":          func(*Declared) {},
		"one word":       func(d *Declared) { d.Step.Inputs = []string{"a b"} },
		"two words":      func(d *Declared) { d.Step.Inputs = []string{"a", "b"} },
		"empty variable": func(d *Declared) { d.Env["A"] = "" },
		"byte ff":        func(d *Declared) { d.Env["A"] = "\xff" },
		"byte fe":        func(d *Declared) { d.Env["A"] = "\xfe" },
		"platform":       func(d *Declared) { d.Platform = map[string]string{"distro": "x"} },
		"worker":         func(d *Declared) { d.Worker = "any" },
		"secret set":     func(d *Declared) { d.SecretsSet = []string{"TOKEN"} },
	} {
		digest := declare(change).Digest
		if other, taken := seen[digest]; taken {
			t.Errorf("%s has the key of %s", name, other)
		}
		seen[digest] = name
	}
}

func TestCommandHoldsNoSecret(t *testing.T) {
	command := declare(func(d *Declared) {
		d.Secrets, d.Step.Cmd, d.Env["URL"] = []string{"hunter2"}, []string{"login", "-phunter2"}, "me:hunter2@host"
	})
	if bytes.Contains(command.Bytes, []byte("hunter2")) {
		t.Errorf("it is stored as %q", command.Bytes)
	}
}

func TestReadsAndScopesKeepActionsApart(t *testing.T) {
	base := Base{Command: declare(func(*Declared) {})}
	full := base.With(cas.Sum([]byte("reads")))
	keys := map[cas.Key]bool{}
	all := []Action{base.Action(), full, base.With(cas.Sum([]byte("other"))), full.In(scope.Local), full.In(scope.Trusted), OfName("s").Action()}
	for _, action := range all {
		keys[action.Key()] = true
	}
	if len(keys) != len(all) {
		t.Errorf("%d actions have %d keys", len(all), len(keys))
	}
}
