// Package workspace turns a WORKSPACE file, which is Starlark, into an
// spec.Project.
//
// Loading starts no process, and sees the workspace only through Options (but
// for links to Node packages), so the same files give the same project. Every error
// names a file, a line and a cause. The tools and the @tq// files that tq ships are embedded here.
package workspace

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/hostpath"
)

const (
	ownName    = "WORKSPACE.tq"
	sharedName = "WORKSPACE" // Bazel uses it too
)

// ErrBazel is part of Load's error for a file that was not written for tq.
var ErrBazel = errors.New("this looks like Bazel's WORKSPACE; put tq's steps beside it in " + ownName + ", which 'tq init' writes")

// Find returns the absolute path of the WORKSPACE.tq, or else the WORKSPACE, in
// the nearest folder at or above start that has one. That folder's links are resolved.
func Find(start string) (file string, err error) {
	if start, err = hostpath.Abs(start); err != nil {
		return "", err
	}
	if start, err = hostpath.EvalSymlinks(start); err != nil {
		return "", err
	}
	for dir := start; ; dir = hostpath.Dir(dir) {
		for _, name := range []string{ownName, sharedName} {
			file := hostpath.Join(dir, name)
			info, err := os.Stat(file)
			if err == nil && info.Mode().IsRegular() {
				return file, nil
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return "", err
			}
		}
		if dir == hostpath.Dir(dir) {
			return "", fmt.Errorf("no %s or %s in %s or above it; 'tq init' writes one", sharedName, ownName, start)
		}
	}
}

// Load runs a file that Find returned, and checks the project that it defines.
func Load(file string, options Options) (*spec.Project, error) {
	name := hostpath.Base(file)
	source, err := options.Read(name)
	if err != nil {
		return nil, err
	}
	l := newLoader(hostpath.Dir(file), name, options)
	if err := l.addShippedTools(); err != nil {
		return nil, err
	}
	if _, err = l.interpreter.exec(name, source); err == nil {
		err = l.graph.check(name)
	}
	if err != nil && name == sharedName && isBazel(source) {
		return nil, fmt.Errorf("%w\n%w", err, ErrBazel)
	}
	if err != nil {
		return nil, err
	}
	return l.project, nil
}

// Tools returns the tools that tq ships.
func Tools() ([]*spec.Tool, error) {
	l := newLoader("", "", Options{})
	if err := l.addShippedTools(); err != nil {
		return nil, err
	}
	return l.project.Tools, nil
}

// isBazel guesses at a file that did not load. Bazel's is often all comments.
func isBazel(source []byte) bool {
	source = regexp.MustCompile(`(?m)^\s*#.*`).ReplaceAll(plainText(source), nil)
	signs := regexp.MustCompile(`\.bzl["']|workspace\(\s*name\b|\b(http_archive|\w+_repository|register_toolchains)\(`)
	return len(bytes.TrimSpace(source)) == 0 || signs.Match(source)
}
