package main

import (
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/cmd/tq/internal/tqtest/script"
	"github.com/tq/tq/internal/testenv"
)

func TestMain(m *testing.M) { tqtest.Main(m) }

// TestScripts runs the scripts that testdata/script/README.md describes.
func TestScripts(t *testing.T) {
	t.Parallel()
	script.RunAll(t, "testdata/script")
}

// TestToolchainScripts runs those that need a real toolchain.
func TestToolchainScripts(t *testing.T) {
	t.Parallel()
	testenv.Toolchain(t)
	script.RunAll(t, "testdata/toolchains")
}
