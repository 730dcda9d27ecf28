package remotetest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// StartJustbuild runs a real execution service on loopback until stop or the end
// of the test. It skips the test unless TQ_TEST_JUST is the path of Justbuild's just.
func StartJustbuild(t testing.TB) (address string, stop func()) {
	t.Helper()
	just := os.Getenv("TQ_TEST_JUST")
	if just == "" {
		t.Skip("TQ_TEST_JUST does not name Justbuild's just")
	}
	dir := t.TempDir()
	infoFile, logFile := filepath.Join(dir, "info"), filepath.Join(dir, "log")
	engine := exec.Command(just, "execute", "--compatible", "--interface", "127.0.0.1",
		"--info-file", infoFile, "--log-file", logFile, "--local-build-root", filepath.Join(dir, "root"))
	if err := engine.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() { _ = engine.Wait(); close(exited) }()
	stop = func() { _ = engine.Process.Kill(); <-exited }
	t.Cleanup(stop)
	for {
		var info struct{ Port int }
		if data, err := os.ReadFile(infoFile); err == nil && json.Unmarshal(data, &info) == nil {
			return fmt.Sprintf("grpc://127.0.0.1:%d", info.Port), stop
		}
		select {
		case <-exited:
			log, _ := os.ReadFile(logFile)
			t.Fatalf("Justbuild ended with %v before it served:\n%s", engine.ProcessState, log)
		case <-time.After(10 * time.Millisecond):
		}
	}
}
