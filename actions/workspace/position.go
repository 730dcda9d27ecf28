package workspace

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

func isUsers(pos syntax.Position) bool {
	return pos.Line > 0 && !strings.HasPrefix(pos.Filename(), shippedPrefix)
}

func fileLine(pos syntax.Position) string {
	return pos.Filename() + ":" + strconv.Itoa(int(pos.Line))
}

// A locatedError starts with its FILE:LINE.
type locatedError struct{ error }

func (e locatedError) Unwrap() error { return e.error }

func errorAt(pos, format string, args ...any) error {
	return locatedError{fmt.Errorf("%s: %w", pos, fmt.Errorf(format, args...))}
}

// locate gives an error of Starlark's the innermost position in the user's code.
func locate(err error) error {
	if inner, ok := errors.AsType[locatedError](err); ok {
		return inner
	}
	if e, ok := errors.AsType[*starlark.EvalError](err); ok {
		var places []string
		for _, frame := range slices.Backward(e.CallStack) {
			if isUsers(frame.Pos) {
				places = append(places, fileLine(frame.Pos))
			}
		}
		if len(places) == 0 {
			return e
		}
		trail := strings.Join(slices.Concat([]string{""}, places[1:]), "\n  from ")
		return errorAt(places[0], "%s%s", strings.TrimPrefix(e.Msg, "fail: "), trail)
	}
	if list, ok := errors.AsType[resolve.ErrorList](err); ok {
		return errorAt(fileLine(list[0].Pos), "%s%s", list[0].Msg, adviceOn(list[0].Msg))
	}
	if e, ok := errors.AsType[syntax.Error](err); ok {
		return errorAt(fileLine(e.Pos), "%s (column %d)", e.Msg, e.Pos.Col)
	}
	return err
}

const shippedPrefix = "@tq//"
