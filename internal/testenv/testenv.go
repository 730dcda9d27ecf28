// Package testenv says when a test may skip: where the machine lacks something, or where another make target runs it.
package testenv

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// Skip skips a test that needs something this machine lacks, such as isolation or observation.
// With TQ_TEST_NO_SKIP=1 it fails the test instead. CI sets that, because its machine has
// everything, and a skip there would hide that the sandbox has stopped working.
func Skip(t testing.TB, format string, args ...any) {
	t.Helper()
	reason := fmt.Sprintf(format, args...)
	if os.Getenv("TQ_TEST_NO_SKIP") == "1" {
		t.Fatalf("TQ_TEST_NO_SKIP=1, so this test may not skip: %s", reason)
	} else {
		t.Skip(reason)
	}
}

// Slow skips a slow test under go test -short, as in make test.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("slow; make test-long runs it")
	}
}

// Missing skips a test for want of a program. Only a toolchain test may do so in CI:
// the others need small programs such as strace, to test the sandbox.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if ofToolchain(t) {
		t.Skipf(format, args...)
	} else {
		Skip(t, format, args...)
	}
}

func ofToolchain(t testing.TB) bool { return strings.HasPrefix(t.Name(), "TestToolchain") }

// Toolchain skips a slow test of a real toolchain, unless TQ_TEST_TOOLCHAINS=1. Such a test's
// name starts with TestToolchain, which is how make test-toolchains finds it.
func Toolchain(t testing.TB) {
	t.Helper()
	if !ofToolchain(t) {
		t.Fatal("make test-toolchains would miss this test: start its name with TestToolchain")
	}
	if os.Getenv("TQ_TEST_TOOLCHAINS") != "1" {
		t.Skip("slow; make test-toolchains runs it")
	}
}
