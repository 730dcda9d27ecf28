// Package scope decides who may take which result, as a pure function of the
// environment.
//
// It guarantees that a run on the default branch takes nothing, that no other
// run is told to write trusted results, and that a CI job which it cannot place
// neither takes nor writes. Variables only choose: a server that must keep
// others out of a scope decides from a token.
package scope

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Scope is a space of results: "trusted", "local", "pr/N" or "branch/NAME".
type Scope string

const (
	// Trusted holds what CI made on the default branch, from nothing cached.
	Trusted Scope = "trusted"
	// Local holds what a person's machine made, and is never uploaded.
	Local Scope = "local"
)

// Parse validates the name of a scope. Each scope has one spelling.
func Parse(text string) (Scope, error) {
	kind, name, _ := strings.Cut(text, "/")
	switch s := Scope(text); {
	case s == Trusted, s == Local, kind == "pr" && isNumber(name), kind == "branch" && isBranchName(name):
		return s, nil
	}
	return "", fmt.Errorf("%q is not a scope: write trusted, local, pr/NUMBER or branch/NAME", text)
}

func isNumber(text string) bool {
	n, err := strconv.ParseUint(text, 10, 64)
	return err == nil && n > 0 && text[0] != '0'
}

// isBranchName refuses what git refuses too and what could not be printed safely.
func isBranchName(name string) bool {
	return name != "" && utf8.ValidString(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return r == ' ' || unicode.IsControl(r) })
}

// Instance returns the scope's instance name: prefix, if any, and then one
// segment that no other scope shares and that the protocol does not reserve.
func (s Scope) Instance(prefix string) string {
	segment := string(s)
	if kind, name, ok := strings.Cut(segment, "/"); ok {
		segment = kind + "-" + url.QueryEscape(name)
	}
	if prefix = strings.Trim(prefix, "/"); prefix == "" {
		return segment
	}
	return prefix + "/" + segment
}

// FromInstance returns the scope in which an instance name ends, if any. It
// accepts only the spelling that Instance writes.
func FromInstance(instance string) (Scope, bool) {
	segment := instance[strings.LastIndexByte(instance, '/')+1:]
	text, err := url.QueryUnescape(strings.Replace(segment, "-", "/", 1))
	if err != nil {
		return "", false
	}
	s, err := Parse(text)
	if err != nil || s.Instance("") != segment {
		return "", false
	}
	return s, true
}

// Machine is the instance name under which the disk store keeps what is true of this machine alone.
const Machine = "tq-machine"
