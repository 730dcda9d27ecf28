package actions

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// downloadHint names a tool that a failed step ran, and that lacked a download. Tools
// seek absent paths among their downloads in good runs too, so the log must speak of it.
func (a *Action) downloadHint(trace *Trace, log string) (hint string, folders []string) {
	if a.step.Network {
		return "", nil
	}
	spoken := strings.Contains(strings.ToLower(log), "download") || strings.Contains(log, "offline")
	r := a.tree.Reader()
	for _, tool := range a.Project.Tools {
		ran := func(access Access) bool { return access.Exists && matchesName(tool.Programs, lastName(access.Path)) }
		if len(tool.Downloads) == 0 || !slices.ContainsFunc(trace.Accesses, ran) || a.install(r, tool) == nil {
			continue
		}
		folders = nil
		for _, folder := range a.install(r, tool).folders(context.Background(), r, tool.Downloads, nil) {
			folders = append(folders, folder.path)
		}
		lacked := func(access Access) bool {
			return !access.Exists && alongAny(access.Path, folders) && (spoken || strings.Contains(log, access.Path))
		}
		if slices.ContainsFunc(trace.Accesses, lacked) {
			return fmt.Sprintf("%s may lack a download: make the step need one that fetches with network = True", tool.Name), folders
		}
	}
	return "", nil
}

// alongAny reports whether a path lies in one of folders, or on the way to one.
func alongAny(path string, folders []string) bool {
	return withinAny(path, folders) || leadsToAny(path, folders)
}
