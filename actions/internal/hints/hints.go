// Package hints tells the author of a step what the sandbox kept from it, and what would allow it.
package hints

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/tq/tq/actions/internal/checkout"
	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/toolchain"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// maxHints keeps a failure's report to what plausibly matters.
const maxHints = 3

// A Run is one run of a step.
type Run struct {
	Grants *view.Grants
	Tools  toolchain.Finder
	Trace  *access.Trace
	Env    map[string]string // what it was given

	OnWorker bool
}

// A hint is about one path.
type hint struct {
	text    string
	subject string // if the log names it, the hint is the likely cause
}

// MissingNeeds names the steps whose outputs this one sought without needing them.
func MissingNeeds(g *view.Grants, trace *access.Trace) (notes []string) {
	told, v := map[*spec.Step]bool{g.Step: true}, view.New(g, g.Layout.Checkout.Tree.Reader())
	for _, a := range trace.Accesses {
		path, inside := g.Layout.Checkout.Rel(a.Path)
		if !inside || a.Did(access.Write) || !a.Did(access.Depends) {
			continue
		}
		for _, sought := range soughtAt(path, a.Beyond) {
			if owner := v.Owner(sought); owner != nil && !g.Needs[owner] && !told[owner] {
				told[owner] = true
				notes = append(notes, fmt.Sprintf("it looked for %s, an output of %s: add needs = [%q]", sought, owner.Name, owner.Name))
			}
		}
	}
	return notes[:min(len(notes), maxHints)]
}

func soughtAt(path string, beyond []string) (all []string) {
	for _, rest := range beyond {
		all = append(all, hostpath.Join(path, rest))
	}
	return append(all, path)
}

// ForFailure returns the hints for a step that failed, the likeliest first. log is the end of what it printed.
func ForFailure(ctx context.Context, run Run, log string) []string {
	texts := MissingNeeds(run.Grants, run.Trace)
	tool, downloads := missingDownload(ctx, run, log)
	if tool != "" {
		texts = append(texts, fmt.Sprintf("%s may lack a download: make the step need one that fetches with network = True", tool))
	}
	texts = slices.Concat(texts, forNetwork(run, log), forHome(run, log), forMovedBuild(run, log))
	var all, named []string
	for _, a := range slices.Backward(run.Trace.Accesses) {
		if h := forPath(run, &a, log); h.text != "" && !along(a.Path, downloads) && !slices.Contains(all, h.text) {
			all = append(all, h.text)
			if strings.Contains(log, h.subject) {
				named = append(named, h.text)
			}
		}
	}
	if len(named) == 0 && len(texts) == 0 {
		named = all[:min(len(all), 1)]
	}
	texts = slices.Concat(texts, named, forVariables(run, log))
	if run.OnWorker {
		texts = slices.Insert(texts, 0, "it ran on a worker, with that machine's programs: local = True keeps it here")
	}
	return texts[:min(len(texts), maxHints)]
}

var networkError = regexp.MustCompile(`ENETUNREACH|EAI_AGAIN|ENOTFOUND|UnknownHost|net::ERR_|NS_ERROR_|(?i:network is unreachable|name resolution|resolve host|no such host)`)

func forNetwork(run Run, log string) (hints []string) {
	trace := run.Trace
	for _, address := range trace.HostServices {
		if port := int(address.Port()); len(hints) == 0 && !slices.Contains(run.Grants.Step.HostPorts, port) {
			hints = append(hints, fmt.Sprintf("it tried to reach this machine's service at %s, but has a network of its own: add host_ports = [%d], or need a service()", address, port))
		}
	}
	if len(trace.Refused) > 0 && (trace.RefusedFailed || networkError.MatchString(log)) {
		hints = append(hints, fmt.Sprintf("it tried to reach %s: add network = True", trace.Refused[0]))
	}
	return hints
}

// forHome names a path in the step's empty HOME that the log speaks of, and that the user's own has.
func forHome(run Run, log string) []string {
	home := run.Grants.Layout.Checkout.Env["HOME"]
	if run.Trace.Home == "" || home == "" {
		return nil
	}
	for _, match := range regexp.MustCompile(regexp.QuoteMeta(run.Trace.Home)+`((?:/[\w.@+-]*\w)+)`).FindAllStringSubmatch(log, -1) {
		if _, err := os.Stat(home + match[1]); err == nil {
			return []string{fmt.Sprintf("its HOME is empty, so it lacks your ~%s: tell it of %s by a variable in env or pass_env", match[1], home+match[1])}
		}
	}
	return nil
}

// forMovedBuild names a folder that was moved away from a step in place, and that the log speaks of.
func forMovedBuild(run Run, log string) (hints []string) {
	step, c := run.Grants.Step, run.Grants.Layout.Checkout
	if run.Trace.Isolated || step.AutoOutputs {
		return nil
	}
	run.Grants.Layout.BuiltByHand(c.Tree.Reader(), func(path string, _ *files.Node, _ files.Info) {
		near, _ := hostpath.Rel(step.Dir, path)
		spoken := strings.Contains(log, paths.Join(c.Root, path)+"/") || strings.Contains(log, "./"+near+"/") || strings.Contains(log, " "+near+"/")
		if spoken && hints == nil {
			hints = []string{fmt.Sprintf("%s is moved away, as a fresh clone lacks it: add visible = [%q]", path, asWritten(step, path))}
		}
	})
	return hints
}

func forPath(run Run, a *access.Access, log string) hint {
	step, layout := run.Grants.Step, run.Grants.Layout
	c := layout.Checkout
	path, inside := c.Rel(a.Path)
	if !inside && a.Did(access.Denied) {
		shown := a.Path
		if home := c.Env["HOME"]; len(home) > 1 && paths.Within(shown, home) && shown != home {
			shown = "~" + shown[len(home):]
		}
		return hint{fmt.Sprintf("it may not write %s: add writable = [%q]", a.Path, shown), paths.Base(a.Path)}
	}
	if inside && a.Unstable && a.Did(access.Write) && step.Edits && !run.Trace.Isolated {
		return hint{path + " was saved after the step had read it, and stays as you saved it: run the step again", paths.Base(path)}
	}
	if !inside || a.Exists || a.Did(access.Write) || !run.Trace.Isolated || paths.Within(path, checkout.OwnFolder) {
		return hint{}
	}
	for _, sought := range soughtAt(path, a.Beyond) {
		switch owner := layout.Owners.Of(sought); {
		case owner == step && sought != path:
			if !strings.Contains(log, paths.Base(path)) {
				continue
			}
			return hint{fmt.Sprintf("a fresh clone has no folder %s for its output: start the command with mkdir -p", path), sought}
		case c.Tree.Reader().KindAt(c.Top, sought) == files.Absent:
		case owner == step:
			return hint{fmt.Sprintf(`%s is hidden, as a step does not see its own outputs: to edit a file, say edits = True`, sought), paths.Base(sought)}
		case owner == nil:
			if paths.Within(sought, ".git") {
				sought = ".git"
			}
			return hint{fmt.Sprintf("%s is hidden, as a fresh clone lacks it: add visible = [%q]", sought, asWritten(step, sought)), strings.TrimPrefix(paths.Base(sought), ".")}
		}
	}
	return hint{}
}

// asWritten returns a workspace path as the step's arguments would name it.
func asWritten(step *spec.Step, path string) string {
	if rest, inside := paths.Rel(step.Dir, path); inside && rest != "." {
		return rest
	}
	return "//" + path
}

// forVariables names the user's variables that the log speaks of and the step did not get.
func forVariables(run Run, log string) (hints []string) {
	words := strings.FieldsFunc(log, func(r rune) bool { return r != '_' && (r < 'A' || r > 'Z') && (r < '0' || r > '9') })
	slices.Sort(words)
	for _, name := range slices.Compact(words) {
		_, set := run.Grants.Layout.Checkout.Env[name]
		if _, given := run.Env[name]; set && !given && len(name) > 3 && name != "HOME" && name != "TMPDIR" {
			hints = append(hints, fmt.Sprintf("it did not get your variable %s: add pass_env = [%q], or secrets", name, name))
		}
	}
	return hints
}

// missingDownload names a tool that the step ran and that lacked a download, with its folders of downloads.
// Tools seek absent paths there in good runs too, so the log must speak of it.
func missingDownload(ctx context.Context, run Run, log string) (tool string, folders []string) {
	spoken := strings.Contains(strings.ToLower(log), "download") || strings.Contains(log, "offline")
	r := run.Grants.Layout.Checkout.Tree.Reader()
	for _, t := range run.Tools.Tools() {
		ran := func(a access.Access) bool { return a.Exists && paths.MatchesName(t.Programs, paths.Base(a.Path)) }
		if run.Grants.Step.Network || len(t.Downloads) == 0 || !slices.ContainsFunc(run.Trace.Accesses, ran) || run.Tools.Install(r, t) == nil {
			continue
		}
		folders = nil
		for _, folder := range run.Tools.Install(r, t).Folders(ctx, r, t.Downloads) {
			folders = append(folders, folder.Path)
		}
		lacked := func(a access.Access) bool {
			return !a.Exists && along(a.Path, folders) && (spoken || strings.Contains(log, a.Path))
		}
		if slices.ContainsFunc(run.Trace.Accesses, lacked) {
			return t.Name, folders
		}
	}
	return "", nil
}

// along reports whether a path lies in one of the folders, or on the way to one.
func along(path string, folders []string) bool {
	return paths.WithinAny(path, folders) || paths.HoldsAny(path, folders)
}
