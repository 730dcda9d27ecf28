package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

// A step that gets the secret prints it, and puts it in its outputs in a form that tq cannot know.
const (
	historySecret    = "made-up-secret-"
	historyEncoded   = "znqr-hc-frperg-"
	historyUseSecret = `echo $KEY; r="$r $(echo $KEY | tr a-z n-za-m)"`
)

func (h *history) rotate(to int) {
	h.Env["KEY"] = fmt.Sprint(historySecret, to)
	h.tell("KEY=%s", h.Env["KEY"])
}

// finder returns a search of all files below a folder.
func (h *history) finder(dir string) func(text string) (file string) {
	files := map[string][]byte{}
	tqtest.Check(h.T, os.MkdirAll(dir, 0o700)) // there is no store if no step ever started
	tqtest.Check(h.T, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[name], err = os.ReadFile(name)
		}
		return err
	}))
	return func(text string) string {
		for name, data := range files {
			if bytes.Contains(data, []byte(text)) {
				return name
			}
		}
		return ""
	}
}

func (h *history) checkNoSecretKept() {
	for _, dir := range []string{h.Path(".tq"), h.Env["TQ_CACHE_DIR"]} {
		if file := h.finder(dir)(historySecret); file != "" {
			h.T.Errorf("%s holds the secret", file)
		}
	}
}

// share runs as the default branch's CI does. The remote must get nothing of a step that the secret reaches.
func (h *history) share(t *testing.T) {
	store := filepath.Join(tqtest.TempDir(t), "remote")
	h.Env["TQ_REMOTE"], _ = startServer(t, "--dir", store)
	h.Env["TQ_CI"] = "master"
	h.tell("TQ_CI=master, with a remote")
	h.rotate(9) // the user may have committed an older one
	h.compare(h.steps)
	find := h.finder(store)
	for _, text := range []string{historySecret, historyEncoded + "9"} {
		if file := find(text); file != "" {
			t.Errorf("%s holds %s", file, text)
		}
	}
	for _, step := range h.steps {
		switch file := find("log of " + step.name); {
		case file != "" && step.reachedBySecret():
			t.Errorf("%s is the log of %s", file, step.name)
		case file != "":
			h.tally.shared.Add(1)
		case step.reachedBySecret():
			h.tally.withheld.Add(1)
		}
	}
}

func (s *historyStep) reachedBySecret() bool {
	gets := func(s *historyStep) bool { return strings.Contains(s.script, historyUseSecret) }
	return gets(s) || slices.ContainsFunc(s.needs, func(need *historyStep) bool { return gets(need) && need.claim != "" })
}
