package cascmd

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor/journal"
)

func showCommand() *cobra.Command {
	var all bool
	cmd := verb{least: 1, most: 1, refs: 1, run: func(ctx context.Context, s *source, args []string) error {
		t, err := s.resolve(ctx, args[0])
		if err != nil {
			return err
		}
		if t.result == nil {
			return s.showBlob(ctx, t.blob)
		}
		r, err := s.receipt(ctx, t.result)
		if err != nil {
			return err
		}
		return s.print(r, r.lines(all))
	}}.on(&cobra.Command{
		Use:     "show RESULT or BLOB",
		Short:   "Print a result's receipt: what ran, on what, and what it made",
		Long:    "Print a result's command, environment, inputs, reads and outputs, who made it,\nand when it expires. For a blob, name the results that need it.\n\n" + namingHelp,
		Example: "  tq cas show app\n  tq cas show 3fa4c1 --all\n  tq cas show app@pr/12 --remote --json",
	})
	cmd.Flags().BoolVar(&all, "all", false, fmt.Sprintf("list everything, not the first %d of each kind", shownRows))
	return cmd
}

type receipt struct {
	facts
	CPU       time.Duration  `json:"cpu_ns"`
	Processes int            `json:"processes"`
	Tests     *journal.Tests `json:"tests,omitempty"`
	actions.Receipt
	InputTree cas.Digest `json:"input_tree"`
	Inputs    []file     `json:"inputs"`
	Outputs   []file     `json:"outputs"`
	Removed   []string   `json:"removed,omitempty"`
	Log       cas.Digest `json:"log"`
	Stderr    cas.Digest `json:"stderr"` // empty where Log holds both streams
	// Missing is the blobs that the store has lost. With any, the result is a miss.
	Missing []cas.Digest `json:"missing,omitempty"`
}

// A file is a file, a link or an empty folder.
type file struct {
	Path   string     `json:"path"`
	Type   string     `json:"type"`
	Digest cas.Digest `json:"digest,omitzero"`
	Target string     `json:"target,omitempty"`
}

func filesOf(folder *cas.Folder) []file {
	files := []file{}
	for path, entry := range folder.All() {
		f := file{path, "file", entry.Digest, entry.Target}
		switch {
		case len(entry.Folder.Entries()) > 0:
			continue
		case entry.Mode.IsDir():
			f.Type = "folder"
		case entry.Mode&fs.ModeSymlink != 0:
			f.Type = "link"
		case entry.Mode&0o100 != 0:
			f.Type = "executable"
		}
		files = append(files, f)
	}
	return files
}

// receipt tells what it can of a result that has lost blobs.
func (s *source) receipt(ctx context.Context, result *actions.Result) (*receipt, error) {
	r := &receipt{facts: factsOf(result), CPU: result.CPU, Processes: result.Processes, Log: result.Log, Stderr: result.Stderr}
	_ = json.Unmarshal(result.Tests, &r.Tests) // most have none
	made, madeErr := s.Receipt(ctx, result)
	if madeErr == nil {
		r.Receipt = *made
	}
	blobs, outputsErr := s.Blobs(ctx, result)
	var err error
	if r.Missing, err = s.Store.Missing(ctx, blobs); err != nil {
		return nil, err
	}
	for _, err := range []error{madeErr, outputsErr} {
		if err != nil && (!lost(err) || len(r.Missing) == 0) {
			return nil, incomplete(result, err)
		}
	}
	r.InputTree, r.Inputs = r.Receipt.Inputs.Digest(), filesOf(r.Receipt.Inputs)
	r.Outputs, r.Removed = filesOf(result.Outputs), result.Removed
	return r, nil
}

// shownRows is how much of a list is shown unasked.
const shownRows = 10

func (r *receipt) lines(all bool) []string {
	var f form
	list := func(heading, summary string, rows [][]string) {
		f.add(heading, summary)
		if all || len(rows) <= shownRows+1 {
			f.addTable(rows)
		} else {
			f.addTable(rows[:shownRows])
			f.add("", fmt.Sprintf("and %d more; --all lists them", len(rows)-shownRows))
		}
	}
	f.add("step", r.Step)
	f.add("key", r.Key)
	f.add("result", r.verdict())
	f.add("made by", maker(r.Scope))
	f.add("commit", r.Commit)
	f.add("CI run", r.RunURL)
	f.add("made", date(r.Made))
	f.add("expires", date(r.Expires))
	if len(r.Missing) > 0 {
		f.add("missing", report.Count(len(r.Missing), "blob")+", such as "+short(r.Missing[0])+", so the step would run again")
	}
	f = append(f, "")
	if len(r.Cmd) == 3 && r.Cmd[0] == "sh" && r.Cmd[1] == "-ec" { // as the WORKSPACE has it
		f.add("command", r.Cmd[2])
		f.add("shell", "sh -ec")
	} else {
		f.add("command", shellescape.QuoteCommand(r.Cmd))
	}
	f.add("folder", r.Dir)
	f.add("variables", pairs(r.Env, func(name, value string) string { return name + "=" + shellescape.Quote(value) })...)
	arguments := maps.Clone(r.Arguments)
	f.add("platform", strings.TrimSpace(arguments["os"]+" "+arguments["arch"]))
	delete(arguments, "os")
	delete(arguments, "arch")
	f.add("arguments", pairs(arguments, func(name, value string) string { return name + " = " + value })...)
	if r.State == stateWithdrawn {
		return f
	}
	f = append(f, "")
	list("inputs", summarize(r.Inputs, "none declared"), fileRows(r.Inputs))
	for _, group := range groupReads(r.Reads) {
		list(group.heading, group.summary, group.rows)
	}
	f = append(f, "")
	list("outputs", summarize(r.Outputs, "none"), fileRows(r.Outputs))
	if len(r.Removed) > 0 {
		list("removed", report.Count(len(r.Removed), "path"), slices.Collect(slices.Chunk(r.Removed, 1)))
	}
	if t := r.Tests; t != nil {
		f.add("tests", fmt.Sprintf("%d passed, %d skipped", t.Passed, t.Skipped))
	}
	if bytes := r.Log.Size + r.Stderr.Size; bytes > 0 {
		f.add("log", size(bytes)+"; tq log "+r.Key[:shownDigits]+" prints it")
	} else {
		f.add("log", "empty")
	}
	return f
}

func (r *receipt) verdict() string {
	if r.State == stateWithdrawn {
		return "withdrawn: the step failed where it had passed"
	}
	text := fmt.Sprintf("passed in %s, with %s of CPU", report.Duration(r.Duration), report.Duration(r.CPU))
	if r.Processes == 1 {
		text += " in 1 process"
	} else if r.Processes > 1 {
		text += fmt.Sprintf(" in %d processes", r.Processes)
	}
	if r.State == stateExpired {
		text = "expired; it " + text
	}
	return text
}

func maker(in scope.Scope) string {
	who := "a person's machine"
	if kind, name, _ := strings.Cut(string(in), "/"); in == scope.Trusted {
		who = "CI on the default branch"
	} else if kind == "pr" {
		who = "CI on pull request " + name
	} else if kind == "branch" {
		who = "CI on branch " + name
	}
	return who + " (" + string(in) + ")"
}

func pairs(values map[string]string, join func(name, value string) string) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		lines = append(lines, join(name, values[name]))
	}
	return lines
}

func summarize(files []file, none string) string {
	if len(files) == 0 {
		return none
	}
	var bytes int64
	for _, f := range files {
		bytes += f.Digest.Size
	}
	return report.Count(len(files), "file") + ", " + size(bytes)
}

func fileRows(files []file) (rows [][]string) {
	for _, f := range files {
		rows = append(rows, f.row())
	}
	return rows
}

func (f file) row() []string {
	hash, bytes, path := f.Type, "", f.Path
	if f.Digest != (cas.Digest{}) {
		hash, bytes = short(f.Digest), size(f.Digest.Size)
	}
	switch f.Type {
	case "executable":
		path += "*"
	case "link":
		path += " -> " + f.Target
	}
	return []string{fmt.Sprintf("%-*s  %8s", shownDigits, hash, bytes), path}
}

type blobUse struct {
	facts
	// Path is "" for a log or a record of tq's own.
	Path string `json:"path,omitempty"`
}

func (s *source) showBlob(ctx context.Context, digest cas.Digest) error {
	var f form
	f.add("blob", digest.Hex())
	f.add("size", fmt.Sprintf("%s (%d bytes)", size(digest.Size), digest.Size))
	if s.remote != nil {
		return s.print(map[string]any{"digest": digest, "bytes": digest.Size}, f)
	}
	all, err := s.listed(ctx)
	if err != nil {
		return err
	}
	uses, lines := []blobUse{}, []string{}
	for _, one := range all {
		result := *one.Result // so that its outputs are not kept
		if blobs, _ := s.Blobs(ctx, &result); !slices.Contains(blobs, digest) {
			continue
		}
		use := blobUse{facts: factsOf(&result)}
		for path, entry := range result.Outputs.All() {
			if entry.Digest == digest {
				use.Path = path
				break
			}
		}
		uses, lines = append(uses, use), append(lines, cmp.Or(use.Path, "a log or record")+" of "+use.String())
	}
	f.add("held as", cmp.Or(strings.Join(lines, "\n"), "part of no result"))
	return s.print(map[string]any{"digest": digest, "bytes": digest.Size, "results": uses}, f)
}
