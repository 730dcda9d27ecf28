package workspace

import (
	"errors"
	"regexp"

	"go.starlark.net/starlark"

	"github.com/tq/tq/internal/replay"
)

// toReplayRules reads a tool's replays argument, a dict.
func toReplayRules(v starlark.Value) (*replay.Rules, error) {
	dict, ok := v.(*starlark.Dict)
	if !ok {
		return nil, wrongType(v, `a dict, such as {"programs": ["protoc"]}`)
	}
	for _, key := range dict.Keys() {
		if _, err := toString(key); err != nil {
			return nil, err
		}
	}
	r := &replay.Rules{}
	err := setAll(dict.Items(), "programs unless native volatile unkeyed_env random texts searches waits_by", func(name string, v starlark.Value) (err error) {
		switch name {
		case "programs":
			r.Programs, err = toList(v, toNameGlob)
		case "unless":
			r.Unless, err = toList(v, toRegexp)
		case "native":
			r.Native, err = toList(v, toRegexp)
		case "volatile":
			r.Volatile, err = toList(v, toName)
		case "unkeyed_env":
			r.UnkeyedEnv, err = toList(v, toNameGlob)
		case "random":
			r.Random, err = toList(v, toRegexp)
		case "texts":
			r.Texts, err = toList(v, toNameGlob)
		case "searches":
			r.Searches, err = toBool(v)
		case "waits_by":
			r.WaitsBy, err = toString(v)
		default:
			return errUnknownArgument
		}
		return err
	})
	if err == nil && len(r.Programs) == 0 {
		err = errors.New(`it names no program; add "programs"`)
	}
	return r, err
}

func toRegexp(v starlark.Value) (string, error) {
	text, err := toString(v)
	if err == nil {
		_, err = regexp.Compile(text)
	}
	return text, err
}

func toRelativeGlob(v starlark.Value) (string, error) {
	text, err := toString(v)
	if err != nil {
		return "", err
	}
	return Normalize(".", text)
}
