package cascmd

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cmd/tq/internal/report"
)

// A readGroup is one heading of a receipt.
type readGroup struct {
	heading, summary string
	rows             [][]string
}

// groupReads parts a read set into what a person would ask of it.
func groupReads(reads []readset.Read) []readGroup {
	var how, tools, utilities []string
	var inside, outside []file
	var absent [][]string
	for _, read := range reads {
		switch f := fileOfRead(read); {
		case read.Kind == readset.How:
			how = append(how, strings.TrimSuffix(read.Path+": "+read.Value, ": yes"))
		case read.Kind == readset.View: // its files are among the inputs
		case read.Kind == readset.Tool:
			version, _, _ := strings.Cut(read.Value, "\n")
			tools = append(tools, read.Path+": "+version)
		case f.Type == "absent":
			absent = append(absent, []string{f.Path})
		case read.Kind == readset.Program && strings.HasPrefix(read.Value, "of "): // a tool, or the platform
			utilities = append(utilities, read.Path)
		case read.InWorkspace():
			inside = append(inside, f)
		default:
			outside = append(outside, f)
		}
	}
	inside, outside = filesFirst(inside), filesFirst(outside)
	groups := slices.DeleteFunc([]readGroup{
		{"read", report.Count(len(inside), "path") + " in the workspace", fileRows(inside)},
		{"outside", report.Count(len(outside), "path"), fileRows(outside)},
		{"absent", report.Count(len(absent), "path") + " that it looked for", absent},
	}, func(g readGroup) bool { return len(g.rows) == 0 })
	return append(groups,
		readGroup{heading: "tools", summary: strings.Join(tools, "\n")},
		readGroup{heading: "programs", summary: strings.Join(utilities, ", ")},
		readGroup{heading: "ran", summary: cmp.Or(strings.Join(how, ", "), "isolated and observed")})
}

func fileOfRead(read readset.Read) file {
	f := file{Path: read.Path, Type: read.Value}
	switch read.Kind {
	case readset.File, readset.Host, readset.Nearby, readset.Package:
	case readset.Above:
		f.Path += " (above the root)"
	case readset.Program:
		f.Path += " (in PATH)"
	default:
		f.Path += " (" + string(read.Kind) + ")"
	}
	kind, rest, _ := strings.Cut(read.Value, " ")
	switch digest, err := cas.ParseDigest(rest); {
	case read.Listing:
		f.Type = "listing"
	case kind == "link":
		f.Type, f.Target = kind, rest
	case err == nil:
		f.Type, f.Digest = kind, digest
	case len(read.Value) > shownDigits: // --json has it whole
		f.Type = "present"
	}
	return f
}

// filesFirst puts contents ahead of folders, and names a folder that was listed only once.
func filesFirst(all []file) []file {
	var files, folders []file
	for i, f := range all {
		switch {
		case f.Type == "folder" && i+1 < len(all) && all[i+1].Path == f.Path:
		case f.Type == "folder" || f.Type == "listing":
			folders = append(folders, f)
		default:
			files = append(files, f)
		}
	}
	return append(files, folders...)
}
