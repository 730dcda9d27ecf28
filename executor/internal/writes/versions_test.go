package writes

import (
	"os"
	"path/filepath"
	"testing"
)

func TestHalfWrittenCopyLosesNothing(t *testing.T) {
	root := t.TempDir()
	for name, text := range map[string]string{"before": "good", "half": "", "file": "good"} {
		if err := os.WriteFile(filepath.Join(root, name), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	s := source{path: "file", copies: []string{filepath.Join(root, "before"), filepath.Join(root, "half")}, saves: 1}
	if lost := s.lost(root); len(lost) > 0 {
		t.Errorf("the copies %v count as lost, though the file is as it was", lost)
	}
}
