package explain

import (
	"bytes"
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"

	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/internal/results"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// A Difference is one thing in which two keys differ.
type Difference struct {
	// What is file, variable, argument, tool, program, or another kind of read.
	What string `json:"what"`
	Name string `json:"name"`
	// Change is edited, added, removed, mode, line endings only, type or changed.
	Change string `json:"change"`
	Was    string `json:"was,omitempty"`
	Now    string `json:"now,omitempty"`
}

// The kinds of change.
const (
	changeEdited      = "edited"
	changeAdded       = "added"
	changeRemoved     = "removed"
	changeMode        = "mode"
	changeLineEndings = "line endings only"
	changeType        = "type"
	changeOther       = "changed"
)

// differences lists how two recipes differ, each thing once.
func differences(old, now *results.Recipe) []Difference {
	var all []Difference
	compare := func(what string, old, now map[string]string) {
		for name := range old {
			now[name] = cmp.Or(now[name], readset.Absent)
		}
		for _, name := range slices.Sorted(maps.Keys(now)) {
			if was := cmp.Or(old[name], readset.Absent); was != now[name] {
				all = append(all, Difference{what, name, changeOf(was, now[name]), was, now[name]})
			}
		}
	}
	compare("argument", key.Arguments(old.Command), key.Arguments(now.Command))
	compare("variable", variablesOf(old.Command), variablesOf(now.Command))
	oldFiles, nowFiles := map[string]string{}, map[string]string{}
	differingFiles("", old.Files, now.Files, oldFiles, nowFiles)
	var others []Difference
	for _, read := range now.Reads {
		was, shared := old.Reads.Find(read)
		switch {
		case !shared || was.Value == read.Value || read.Kind == readset.View:
		case read.InWorkspace() && !read.Listing:
			oldFiles[read.Path], nowFiles[read.Path] = was.Value, read.Value
		case read.Listing:
			others = append(others, listingDifferences(read, was.Value)...)
		default:
			others = append(others, Difference{string(read.Kind), read.Path, changeOf(was.Value, read.Value), was.Value, read.Value})
		}
	}
	compare(string(readset.File), oldFiles, nowFiles)
	named := map[[2]string]bool{}
	for _, d := range all {
		for path := range paths.Upwards(d.Name) {
			named[[2]string{d.What, path}] = true
		}
	}
	hostFile := slices.ContainsFunc(others, func(d Difference) bool { return d.What == string(readset.Host) })
	for _, d := range others {
		// A nearby path is a host path by another name.
		if id := [2]string{d.What, d.Name}; !named[id] && (!hostFile || d.What != string(readset.Nearby)) {
			named[id], all = true, append(all, d)
		}
	}
	return all
}

func variablesOf(command *repb.Command) map[string]string {
	variables := map[string]string{}
	for _, variable := range command.GetEnvironmentVariables() {
		variables[variable.GetName()] = `"` + variable.GetValue() + `"`
	}
	return variables
}

// differingFiles gives the values of the files in the folders that differ.
func differingFiles(prefix string, old, now *cas.Folder, oldValues, nowValues map[string]string) {
	if old.Digest() == now.Digest() {
		return
	}
	folders := map[string]bool{}
	for folder, values := range map[*cas.Folder]map[string]string{old: oldValues, now: nowValues} {
		for _, entry := range folder.Entries() {
			if entry.Folder != nil {
				folders[entry.Name] = true
			} else {
				values[prefix+entry.Name] = readset.ValueOfEntry(entry)
			}
		}
	}
	for name := range folders {
		was, _ := old.Find(name)
		is, _ := now.Find(name)
		differingFiles(prefix+name+"/", was.Folder, is.Folder, oldValues, nowValues)
	}
}

func listingDifferences(read readset.Read, was string) []Difference {
	old, now := readset.ParseListing(was), readset.ParseListing(read.Value)
	var all []Difference
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(now))))) {
		d := Difference{What: string(read.Kind), Name: paths.Join(read.Path, name), Change: changeType}
		switch {
		case old[name] == now[name]:
			continue
		case old[name] == 0:
			d.Change = changeAdded
		case now[name] == 0:
			d.Change = changeRemoved
		}
		all = append(all, d)
	}
	return all
}

func changeOf(was, now string) string {
	wasKind, wasRest, _ := strings.Cut(was, " ")
	nowKind, nowRest, _ := strings.Cut(now, " ")
	regular := func(kind string) bool { return readset.IsFile(kind + " ") }
	switch {
	case was == readset.Absent:
		return changeAdded
	case now == readset.Absent:
		return changeRemoved
	case regular(wasKind) && regular(nowKind) && wasRest == nowRest:
		return changeMode
	case regular(wasKind) && regular(nowKind):
		return changeEdited
	case regular(wasKind) || regular(nowKind) || was == readset.Folder || now == readset.Folder:
		return changeType
	}
	return changeOther
}

// maxLineEndingCheck bounds the files that are read to tell an edit from a conversion.
const maxLineEndingCheck = 4 << 20

// markLineEndings finds the edited files that would have their old digest with other line endings.
func markLineEndings(root string, all []Difference) []Difference {
	for i, d := range all {
		if d.What != string(readset.File) || d.Change != changeEdited {
			continue
		}
		was, _ := cas.ParseDigest(d.Was[strings.IndexByte(d.Was, ' ')+1:])
		now, _ := cas.ParseDigest(d.Now[strings.IndexByte(d.Now, ' ')+1:])
		if was.Size == now.Size || now.Size > maxLineEndingCheck {
			continue
		}
		text, _ := os.ReadFile(hostpath.Join(root, d.Name))
		unix := bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
		if cas.Sum(unix) == was || cas.Sum(bytes.ReplaceAll(unix, []byte("\n"), []byte("\r\n"))) == was {
			all[i].Change = changeLineEndings
		}
	}
	return all
}
