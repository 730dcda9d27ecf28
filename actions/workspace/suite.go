package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"go.starlark.net/starlark"

	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
	"github.com/tq/tq/internal/testlist"
)

const (
	suiteArguments = "files chunk shared shared_cmd signs expectations " + stepArguments
	defaultChunk   = 30
)

// A suite is the arguments of suite(), on their way to being steps.
type suite struct {
	*stepDef             // what its steps have in common
	graph                *graph
	files                []string // sorted
	size                 int
	sharedCmd, signs     []string
	sharing              *spec.Sharing
	shared, expectations string
	expected             map[string]testlist.Expectation // by workspace path
}

// define takes the arguments of suite(), and adds its steps to the graph.
func (s *suite) define(defaults, args []starlark.Tuple) error {
	if err := s.fill(defaults, slices.DeleteFunc(slices.Clone(args), func(arg starlark.Tuple) bool { return argName(arg) != "dir" }), stepArguments, s.stepDef.set); err != nil {
		return err
	}
	if err := setAll(args, suiteArguments, s.set); err != nil {
		return err
	}
	if err := errors.Join(s.check(), s.checkSecrets(), s.checkTests()); err != nil {
		return err
	}
	isolated, shared, err := s.divide()
	if err == nil {
		err = s.readExpectations()
	}
	if err != nil {
		return err
	}
	s.sharing = &spec.Sharing{List: s.shared, Listed: shared, Cmd: s.Cmd, SharedCmd: s.sharedCmd, Signs: s.signs}
	// With no list to say which files can share a process, a shuffle tries them all.
	if s.project.options.Shuffle != "" && s.shared == "" {
		isolated, shared = nil, isolated
	}
	if s.sharedCmd == nil {
		s.sharedCmd = s.Cmd
	}
	if err := s.addChunks(isolated, s.Cmd, ""); err != nil {
		return err
	}
	return s.addChunks(shared, s.sharedCmd, s.project.options.Shuffle)
}

func (s *suite) set(name string, v starlark.Value) (err error) {
	switch name {
	case "files":
		s.files, err = s.toFiles(v)
	case "chunk":
		s.size, err = toInt(v, 1, maxSteps)
	case "cmd":
		s.Cmd, err = toRunner(v)
	case "shared_cmd":
		s.sharedCmd, err = toRunner(v)
	case "signs":
		s.signs, err = toList(v, toRegexp)
	case "shared":
		s.shared, err = s.toListPath(v)
	case "expectations":
		s.expectations, err = s.toListPath(v)
	default:
		return s.stepDef.set(name, v)
	}
	return err
}

func (s *suite) check() error {
	switch {
	case s.Name[0] == '/' || s.Name[len(s.Name)-1] == '/':
		return errors.New(`a name cannot start or end with "/"`)
	case s.files == nil:
		return errors.New(`it has no files; add files = ["test/**/*.test.js"] or the like`)
	case s.Cmd == nil:
		return errors.New(`it has no command; add cmd = [...], to which the files are appended`)
	case s.shared != "" && s.sharedCmd == nil:
		return errors.New("shared needs shared_cmd, the command that runs many files in one process")
	case s.AutoOutputs || s.Outputs != nil:
		return errors.New("it cannot have outputs, since its chunks would all write them; what a test writes is kept beside its log")
	case s.expectations == "":
		return nil
	}
	for _, other := range s.graph.stepDefs {
		if other.Chunk != nil && other.Chunk.Expectations == s.expectations {
			return fmt.Errorf("expectations: %s belongs to the suite %q; give each suite its own", s.expectations, other.Chunk.Suite)
		}
	}
	return nil
}

func (s *suite) toFiles(v starlark.Value) ([]string, error) {
	patterns, texts, err := s.toPatterns(v)
	if err != nil {
		return nil, err
	}
	files, err := s.project.options.Glob(texts)
	if err != nil {
		return nil, err
	}
	for _, p := range patterns {
		name, literal := p.Literal()
		if !literal || p.Exclude || name == "." {
			continue
		}
		_, isFile := slices.BinarySearch(files, name)
		i, _ := slices.BinarySearch(files, name+"/")
		if !isFile && (i == len(files) || !paths.Within(files[i], name)) && !slices.ContainsFunc(patterns, func(p pattern.Pattern) bool { return p.Exclude && p.Covers(name) }) {
			return nil, fmt.Errorf("there is no file %s; these paths are relative to dir, or start with \"//\"", name)
		}
	}
	if len(files) == 0 {
		return nil, errors.New("they match no file; these paths are relative to dir, and skip what git ignores")
	}
	for _, file := range files {
		if !utf8.ValidString(file) || strings.ContainsFunc(file, unicode.IsControl) {
			return nil, fmt.Errorf("%q cannot name a step; rename it, or exclude it", file)
		}
	}
	return files, nil
}

// toRunner takes a command to which files can be appended.
func toRunner(v starlark.Value) ([]string, error) {
	cmd, err := toCommand(v)
	if _, isScript := v.(starlark.String); err != nil || !isScript {
		return cmd, err
	}
	return spec.TakingArguments(cmd)
}

func (s *suite) toListPath(v starlark.Value) (string, error) {
	text, err := toString(v)
	if err != nil {
		return "", err
	}
	return resolvePath(s.Dir, text)
}

// find returns the file of the suite that a list names.
func (s *suite) find(list string, line int, name, advice string) (string, error) {
	file := path.Join(s.Dir, name)
	if _, found := slices.BinarySearch(s.files, file); found {
		return file, nil
	}
	known := make([]string, len(s.files))
	for i, file := range s.files {
		known[i] = s.fromDir(file)
	}
	if near := Nearest(name, known); near != "" {
		advice = fmt.Sprintf("did you mean %q? If not, %s", near, advice)
	}
	return "", fmt.Errorf("%s:%d: %q is not among the suite's files; %s", list, line, name, advice)
}

func (s *suite) fromDir(file string) string {
	if s.Dir != "." {
		file, _ = hostpath.Rel(s.Dir, file)
	}
	return file
}

// divide parts the files by the shared list.
func (s *suite) divide() (isolated, shared []string, err error) {
	if s.shared == "" {
		return s.files, nil, nil
	}
	data, err := s.project.options.Read(s.shared)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("shared: there is no file %s", s.shared)
	} else if err != nil {
		return nil, nil, fmt.Errorf("shared: %w", err)
	}
	names, err := testlist.Names(s.shared, data)
	if err != nil {
		return nil, nil, err
	}
	listed := map[string]bool{}
	for _, name := range names {
		file, err := s.find(s.shared, name.Line, name.File, "take the line out")
		if err != nil {
			return nil, nil, err
		}
		listed[file] = true
	}
	return slices.DeleteFunc(slices.Clone(s.files), func(file string) bool { return listed[file] }), slices.Sorted(maps.Keys(listed)), nil
}

func (s *suite) readExpectations() error {
	if s.expectations == "" {
		return nil
	}
	updating := s.project.options.UpdateExpectations
	data, err := s.project.options.Read(s.expectations)
	if missing := errors.Is(err, fs.ErrNotExist); missing && !updating {
		return fmt.Errorf("expectations: there is no file %s; 'tq run --update-expectations' writes it", s.expectations)
	} else if err != nil && !missing {
		return fmt.Errorf("expectations: %w", err)
	}
	known, err := testlist.Expectations(s.expectations, data)
	if err != nil {
		return err
	}
	s.expected = make(map[string]testlist.Expectation, len(known))
	for _, name := range slices.SortedFunc(maps.Keys(known), func(a, b string) int { return known[a].Line - known[b].Line }) {
		x := known[name]
		file, err := s.find(s.expectations, x.Line, name, "take the line out, as 'tq run --update-expectations' does")
		switch {
		case err != nil && updating:
		case err != nil:
			return err
		case x.Tests != nil && s.TestReport == "":
			return fmt.Errorf("%s:%d: it names a test, and the suite has no test_report; add one, or list the file as a whole", s.expectations, x.Line)
		default:
			s.expected[file] = x
		}
	}
	return nil
}

// addChunks defines the steps of files. With a seed, all that should pass are one step.
func (s *suite) addChunks(files, runner []string, seed string) error {
	chunkOf := func(files ...string) *spec.Chunk {
		return &spec.Chunk{Suite: s.Name, Runner: runner, Files: files, Sharing: s.sharing, Expectations: s.expectations}
	}
	// The cuts come first, so that a new expectation moves none of them.
	runs := testlist.Chunks(files, s.size)
	var chunks []*spec.Chunk
	var toShuffle []string
	for _, run := range runs {
		var passing []string
		for _, file := range run {
			if x := s.expected[file]; x.Kind == "" {
				passing = append(passing, file)
			} else {
				own := chunkOf(file)
				own.ExpectsFailure, own.ExpectsTimeout, own.FailingTests = x.Kind == testlist.Fail, x.Kind == testlist.Timeout, x.Tests
				chunks = append(chunks, own)
			}
		}
		if seed != "" {
			toShuffle = append(toShuffle, passing...)
		} else if passing != nil {
			chunks = append(chunks, chunkOf(passing...))
		}
	}
	for _, chunk := range chunks {
		if err := s.add(s.fromDir(chunk.Files[0]), chunk, s.Timeout); err != nil {
			return err
		}
	}
	if toShuffle == nil {
		return nil
	}
	chunk := chunkOf(testlist.Shuffle(toShuffle, seed)...)
	chunk.Seed = seed
	return s.add("shuffled", chunk, times(s.Timeout, len(runs)))
}

func times(d time.Duration, n int) time.Duration {
	return min(d, math.MaxInt64/time.Duration(n)) * time.Duration(n)
}

func (s *suite) add(name string, chunk *spec.Chunk, timeout time.Duration) error {
	d, step := *s.stepDef, *s.Step
	d.Step = &step
	d.Name, d.Chunk, d.Cmd, d.Timeout = s.Name+"/"+name, chunk, chunk.Command(s.Dir, chunk.Files), timeout
	d.Estimate = times(cmp.Or(s.Estimate, time.Second), len(chunk.Files))
	// Declared inputs are all that an unobserved step sees and is keyed by.
	if d.Inputs != nil {
		d.Inputs = slices.Clone(d.Inputs)
		for _, file := range chunk.Files {
			d.Inputs = append(d.Inputs, pattern.Escape(file))
		}
	}
	if err := s.graph.add(&d); err != nil {
		return fmt.Errorf("step %q: %w", d.Name, err)
	}
	return nil
}
