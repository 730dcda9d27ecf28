package script

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/executor/journal"
)

func steps(s *session, _ bool, want []string) {
	if got := s.root().Statuses(); !maps.Equal(got, tqtest.ParseStatuses(strings.Join(want, " "))) {
		s.ts.Fatalf("the last run has %v", got)
	}
}

func says(s *session, not bool, texts []string) {
	printed := s.ts.ReadFile("stdout") + s.ts.ReadFile("stderr")
	for _, text := range texts {
		if text == "" {
			s.ts.Fatalf("an empty text is in any output")
		}
		if said := strings.Contains(printed, text); said && not {
			s.ts.Fatalf("it says %q", text)
		} else if !said && !not {
			s.ts.Fatalf("it does not say %q", text)
		}
	}
}

func holds(s *session, _ bool, args []string) {
	file, want := fileAndText(args)
	if got := s.ts.ReadFile(file); got != want {
		s.ts.Fatalf("%s holds %q, want %q", file, got, want)
	}
}

func finds(s *session, not bool, args []string) {
	text := args[0]
	var found []string
	for _, top := range args[1:] {
		holders, err := filesWith(text, s.ts.MkAbs(top))
		s.ts.Check(err)
		found = append(found, holders...)
	}
	if not && len(found) > 0 {
		s.ts.Fatalf("%q is in %s", text, strings.Join(found, ", "))
	} else if !not && len(found) == 0 {
		s.ts.Fatalf("%q is nowhere", text)
	}
}

// filesWith returns the files at or below top that have the text in their content, name or link target.
func filesWith(text, top string) (found []string, err error) {
	if top, err = filepath.EvalSymlinks(top); err != nil {
		return nil, err
	}
	err = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && entry.Type().IsRegular() {
			content, err = os.ReadFile(path)
		}
		target, _ := os.Readlink(path)
		if strings.Contains(path[len(top):]+"\n"+target+string(content), text) {
			found = append(found, path)
		}
		return err
	})
	return found, err
}

// why compares the cause that tq why gives, and then each difference, sorted.
func why(s *session, _ bool, args []string) {
	forecast := gjson.Get(s.project().TQ(0, "why", "--json", args[0]).Stdout, "0")
	var all []string
	for _, d := range forecast.Get("differences").Array() {
		all = append(all, d.Get("what").String()+" "+d.Get("name").String()+" "+d.Get("change").String())
	}
	slices.Sort(all)
	if cause := forecast.Get("cause").String(); cause != "" {
		all = slices.Insert(all, 0, cause)
	}
	if got := strings.Join(all, "; "); got != args[1] || !forecast.Exists() {
		s.ts.Fatalf("tq why gives %q:\n%s", got, forecast)
	}
}

// affected compares what tq trace affected lists: tests by their names, and whole steps as STEP:*.
func affected(s *session, _ bool, args []string) {
	out := s.project().TQ(0, append([]string{"trace", "--json", "affected"}, args[1:]...)...)
	var got []string
	for _, a := range gjson.Get(out.Stdout, "affected").Array() {
		got = append(got, cmp.Or(a.Get("test").String(), a.Get("step").String()+":*"))
	}
	slices.Sort(got)
	if strings.Join(got, " ") != args[0] {
		s.ts.Fatalf("affected are %s:\n%s", got, out)
	}
}

func chosen(s *session, _ bool, args []string) {
	run, err := journal.Read(s.root().Dir, "")
	s.ts.Check(err)
	var got []string
	for _, step := range run.Steps {
		switch a := step.Affected; {
		case a == nil:
		case a.Whole != "":
			got = append(got, step.Name+":*")
		default:
			for _, test := range a.Chosen {
				got = append(got, test.Test[strings.LastIndex(test.Test, ":")+1:])
			}
		}
	}
	if slices.Sort(got); strings.Join(got, " ") != args[0] {
		s.ts.Fatalf("the chosen tests are %s", got)
	}
}

func wellFormedXML(s *session, _ bool, args []string) {
	s.ts.Check(xml.Unmarshal([]byte(s.ts.ReadFile(args[0])), new(struct{})))
}

func jsonField(s *session, not bool, args []string) {
	s.field(s.ts.ReadFile(args[0]), not, args[1], args[2], args[3])
}

func record(s *session, not bool, args []string) {
	run, err := journal.Read(s.root().Dir, "")
	s.ts.Check(err)
	i := slices.IndexFunc(run.Steps, func(step *journal.Step) bool { return step.Name == args[0] })
	if i < 0 {
		s.ts.Fatalf("the last run has no step %s", args[0])
	}
	document, err := json.Marshal(run.Steps[i])
	s.ts.Check(err)
	s.field(string(document), not, args[1], args[2], args[3])
}

// field compares a part of a JSON document with a value, or puts it in a variable.
func (s *session) field(document string, not bool, path, operator, value string) {
	if !gjson.Valid(document) {
		s.ts.Fatalf("this is not JSON:\n%s", document)
	}
	got := gjson.Get(document, path)
	var agrees bool
	switch operator {
	case "==":
		agrees = got.String() == value
	case "~":
		pattern, err := regexp.Compile(value)
		s.ts.Check(err)
		agrees = pattern.MatchString(got.String())
	case "->":
		s.ts.Setenv(value, got.String())
		agrees = got.Exists()
	default:
		s.ts.Fatalf("want ==, ~ or ->, got %q", operator)
	}
	if agrees == not {
		s.ts.Fatalf("%s is %q in:\n%s", path, got, document)
	}
}

func capture(s *session, _ bool, args []string) {
	s.ts.Setenv(args[0], strings.TrimSpace(s.ts.ReadFile("stdout")))
}
