package workspace

import (
	"errors"
	"fmt"
	"math"
	"path"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"go.starlark.net/starlark"
)

// definer makes a builtin of the form kind(name, argument = value, ...).
func definer(kind string, define func(name string, args []starlark.Tuple) error) *starlark.Builtin {
	return starlark.NewBuiltin(kind, func(_ *starlark.Thread, _ *starlark.Builtin, positional starlark.Tuple, args []starlark.Tuple) (starlark.Value, error) {
		for i, arg := range args {
			if argName(arg) == "name" {
				positional = append(starlark.Tuple{arg[1]}, positional...)
				args = append(args[:i:i], args[i+1:]...)
				break
			}
		}
		if len(positional) != 1 {
			return nil, fmt.Errorf(`%s takes one name, then arguments by keyword: %[1]s("name", argument = value)`, kind)
		}
		name, err := toName(positional[0])
		if err != nil {
			return nil, fmt.Errorf("%s: name: %w", kind, err)
		}
		if err := define(name, args); err != nil {
			return nil, fmt.Errorf("%s %q: %w", kind, name, err)
		}
		return starlark.None, nil
	})
}

func argName(arg starlark.Tuple) string { return string(arg[0].(starlark.String)) }

// errUnknownArgument is what a setter returns for a name that it does not know.
var errUnknownArgument = errors.New("unknown argument")

// setAll hands each argument to set, but for those that are None, which stands
// for one not given. The known names are separated by spaces.
func setAll(args []starlark.Tuple, known string, set func(name string, v starlark.Value) error) error {
	for _, arg := range args {
		name := argName(arg)
		if arg[1] == starlark.None && strings.Contains(" "+known+" ", " "+name+" ") {
			continue
		}
		if err := set(name, arg[1]); errors.Is(err, errUnknownArgument) {
			names := strings.Fields(known)
			return unknown("argument", name, names, "the arguments are "+strings.Join(names, ", "))
		} else if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func wrongType(v starlark.Value, want string) error {
	switch v.(type) {
	case starlark.String, starlark.Int, starlark.Float, starlark.Bool:
		return fmt.Errorf("got the %s %s, want %s", v.Type(), v, want)
	}
	return fmt.Errorf("got a %s, want %s", v.Type(), want)
}

func toString(v starlark.Value) (string, error) {
	s, ok := v.(starlark.String)
	switch {
	case !ok:
		return "", wrongType(v, "a string")
	case strings.IndexByte(string(s), 0) >= 0 || !utf8.ValidString(string(s)):
		return "", fmt.Errorf("%s holds a NUL or is not UTF-8", s)
	}
	return string(s), nil
}

// toName takes a string that is safe to print and to type as a command's argument.
func toName(v starlark.Value) (string, error) {
	name, err := toString(v)
	switch {
	case err != nil:
		return "", err
	case strings.TrimSpace(name) == "":
		return "", errors.New("it is empty")
	case name[0] == '-':
		return "", fmt.Errorf(`%q starts with "-", like a flag`, name)
	case strings.ContainsFunc(name, unicode.IsControl):
		return "", fmt.Errorf("%q holds a control character", name)
	}
	return name, nil
}

func toBool(v starlark.Value) (bool, error) {
	b, ok := v.(starlark.Bool)
	if !ok {
		return false, wrongType(v, "True or False")
	}
	return bool(b), nil
}

func toInt(v starlark.Value, least, most int) (int, error) {
	n, err := starlark.AsInt32(v)
	if err != nil || n < least || n > most {
		return 0, wrongType(v, fmt.Sprintf("a whole number from %d to %d", least, most))
	}
	return n, nil
}

// ParseDuration reads a duration as a WORKSPACE would.
func ParseDuration(text string) (time.Duration, error) { return toDuration(starlark.String(text)) }

// toDuration takes Go's durations, with days in front: "1d12h".
func toDuration(v starlark.Value) (time.Duration, error) {
	s, _ := v.(starlark.String)
	days, rest, ok := strings.Cut(string(s), "d")
	if !ok {
		days, rest = "0", days
	} else if rest == "" {
		rest = "0"
	}
	hours, err1 := time.ParseDuration(days + "h")
	more, err2 := time.ParseDuration(rest)
	_, err3 := strconv.ParseFloat(days, 64)
	if errors.Join(err1, err2, err3) != nil || hours < 0 || more < 0 || hours > (math.MaxInt64-more)/24 || hours+more == 0 {
		return 0, wrongType(v, `a duration above zero, such as "90s", "15m", "1h30m" or "7d"`)
	}
	return 24*hours + more, nil
}

func toList[T any](v starlark.Value, convert func(starlark.Value) (T, error)) ([]T, error) {
	switch v.(type) {
	case *starlark.List, starlark.Tuple:
	case starlark.String:
		return nil, wrongType(v, fmt.Sprintf("a list: [%s]", v))
	default:
		return nil, wrongType(v, "a list")
	}
	items := v.(starlark.Indexable)
	if items.Len() == 0 {
		return nil, nil
	}
	list := make([]T, items.Len())
	for i := range list {
		var err error
		if list[i], err = convert(items.Index(i)); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func toMap[T any](v starlark.Value, key func(starlark.Value) (string, error), value func(starlark.Value) (T, error)) (map[string]T, error) {
	dict, ok := v.(*starlark.Dict)
	if !ok {
		return nil, wrongType(v, "a dict")
	}
	m := make(map[string]T, dict.Len())
	for k, v := range dict.Entries() {
		name, err := key(k)
		if err != nil {
			return nil, err
		}
		if m[name], err = value(v); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return m, nil
}

// toCommand takes a list, or a string for the shell.
func toCommand(v starlark.Value) ([]string, error) {
	if _, ok := v.(starlark.String); ok {
		script, err := toString(v)
		if err == nil && strings.TrimSpace(script) == "" {
			err = errors.New("it is empty")
		}
		return []string{"sh", "-ec", script}, err
	}
	argv, err := toList(v, toString)
	if err == nil && (len(argv) == 0 || argv[0] == "") {
		err = errors.New("it names no program")
	}
	return argv, err
}

func toVariable(v starlark.Value) (string, error) {
	name, err := toString(v)
	if err == nil && (name == "" || strings.Contains(name, "=")) {
		err = fmt.Errorf("%q is not the name of a variable", name)
	}
	return name, err
}

// toNameGlob takes the name of a variable or a program, or a glob of such names.
func toNameGlob(v starlark.Value) (string, error) {
	glob, err := toString(v)
	if _, bad := path.Match(glob, ""); err == nil && (bad != nil || glob == "" || glob[0] == '!' || strings.ContainsAny(glob, "=/")) {
		err = fmt.Errorf("%q is neither a name nor a glob of names", glob)
	}
	return glob, err
}

func toPort(v starlark.Value) (int, error) { return toInt(v, 1, 65535) }
