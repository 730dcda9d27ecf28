package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

func TestMain(m *testing.M) { tqtest.Main(m) }

// TestScripts runs each archive in a folder of its own, with tq in PATH.
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			own := t.TempDir()
			for name, value := range tqtest.Env(own) {
				env.Setenv(name, value)
			}
			env.Setenv("PATH", filepath.Dir(tqtest.Binary)+":"+env.Getenv("PATH"))
			return os.Mkdir(env.Getenv("HOME"), 0o777)
		},
	})
}
