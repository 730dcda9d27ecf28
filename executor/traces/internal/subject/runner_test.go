package subject

import (
	"testing"

	"github.com/tq/tq/actions/spec"
)

func TestMentions(t *testing.T) {
	for command, want := range map[string]bool{
		"python3 -m pytest -q":            true,
		".venv/bin/pytest":                true,
		"pip install -e . && pytest":      true,
		"pip install pytest":              false,
		"pip install -q \\\n  . 'pytest'": false,
		"cat pytest.ini":                  false,
	} {
		if got := Mentions(&spec.Step{Cmd: []string{"sh", "-ec", command}}, "pytest"); got != want {
			t.Errorf("%q: got %v", command, got)
		}
	}
}
