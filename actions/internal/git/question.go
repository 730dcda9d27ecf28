package git

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"al.essio.dev/pkg/shellescape"
	"mvdan.cc/sh/v3/shell"

	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// A Question is a git command that changes nothing and runs no other program, so that tq may
// ask it again. Questions arrive in read sets from remotes, and only Parse makes one.
type Question struct {
	dir  string // relative to the top of the work tree
	args []string
}

func set(words string) map[string]bool {
	all := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		all[word] = true
	}
	return all
}

// Git takes any unique start of a long option, so options are allowed by their whole names and never denied.
var (
	readOnlyCommands = set(`blame cat-file check-ignore describe diff diff-files diff-index diff-tree for-each-ref grep log ls-files
		ls-tree merge-base name-rev rev-list rev-parse show show-ref status version`)
	longOptions = set(`-- --abbrev --abbrev-commit --abbrev-ref --absolute-git-dir --all --always --author --branch --branches --broken
		--cached --candidates --color --contains --count --date --decorate --decorate-refs --deduplicate --deleted --diff-filter --directory --dirty
		--end-of-options --error-unmatch --exact-match --exclude --exclude-standard --exit-code --first-parent --follow --format
		--full-name --full-tree --git-common-dir --git-dir --grep --hash --heads --ignore-submodules --ignored --is-ancestor
		--is-bare-repository --is-inside-git-dir --is-inside-work-tree --is-shallow-repository --left-right --long --match
		--max-count --max-parents --merged --merges --modified --name-only --name-status --no-abbrev --no-color --no-commit-id
		--no-decorate --no-empty-directory --no-ext-diff --no-merges --no-patch --no-renames --no-show-signature --numstat --oneline
		--others --path-format --points-at --porcelain --pretty --quiet --raw --recurse-submodules --relative --reverse --short
		--shortstat --show-cdup --show-prefix --show-superproject-working-tree --show-toplevel --sort --stage --staged --stat
		--symbolic --symbolic-full-name --tags --untracked-files --verify`)
	shortOptions = regexp.MustCompile(`^-([bcdehiklmnoprstqvwzEFIL]+|[nU]?[0-9]*|u(no|all|normal)?)$`)
	// These commands write unless they have just such arguments.
	readOnlyForms = regexp.MustCompile(`^(branch( --show-current)?|tag|tag (-l|--list|--points-at|--contains)( [^- ]\S*)?` +
		`|symbolic-ref( --short| -q| --quiet)* HEAD|config( --get)? [^- ]\S*\.\S+|remote|remote get-url \w+)$`)
	settings = set("log.showsignature core.quotepath color.ui diff.renames")
	// These look at the files, and not only at the repository.
	workTreeCommands = set("blame describe diff diff-files diff-index grep status")
)

// Redirecting is the variables that change which repository a command asks, or what its arguments mean.
var Redirecting = strings.Fields(`GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY GIT_NAMESPACE
	GIT_CONFIG_PARAMETERS GIT_LITERAL_PATHSPECS GIT_GLOB_PATHSPECS GIT_NOGLOB_PATHSPECS GIT_ICASE_PATHSPECS`)

// A Command is a start of git, with the options that choose its folder applied.
type Command struct {
	Dir        string // absolute
	Args       []string
	redirected bool
}

// CommandOf returns what a call of git asks for.
func CommandOf(call access.Call) Command {
	c := Command{Dir: call.Dir, Args: call.Args[min(1, len(call.Args)):]}
	for _, variable := range call.Env {
		name, value, _ := strings.Cut(variable, "=")
		c.redirected = c.redirected || value != "" && slices.Contains(Redirecting, name)
	}
	for len(c.Args) > 1 {
		switch option, value := c.Args[0], c.Args[1]; {
		case option == "--no-pager" || option == "--no-optional-locks":
			c.Args = c.Args[1:]
		case option == "-C" && hostpath.IsAbs(value):
			c.Dir, c.Args = fsutil.RealPath(hostpath.Clean(value)), c.Args[2:]
		case option == "-C":
			c.Dir, c.Args = fsutil.RealPath(hostpath.Join(c.Dir, value)), c.Args[2:]
		case option == "--git-dir" && value == hostpath.Join(c.Dir, ".git"):
			c.Args = c.Args[2:]
		default:
			return c
		}
	}
	return c
}

// With returns the command with, before each argument that is a key of options, the option that this maps to.
func (c Command) With(options map[string]string) Command {
	for i := len(c.Args) - 1; i >= 0; i-- {
		if option := options[c.Args[i]]; option != "" {
			c.Args = slices.Insert(slices.Clone(c.Args), i, option)
		}
	}
	return c
}

// Harmless reports whether the command neither learns anything of the repository around it nor changes more than its hooks.
func (c Command) Harmless() bool {
	line := strings.ToLower(strings.Join(c.Args, " "))
	return line == "--version" || line == "version" || harmlessForms.MatchString(line)
}

var harmlessForms = regexp.MustCompile(`^config (--local )?core\.hookspath \S+$|^(clone|ls-remote) .*(https?://|ssh://|git@)|^init( -\S+)* /\S+$`)

// Question returns the command as a question to the work tree at top, if it is one.
func (c Command) Question(top string) (Question, bool) {
	dir, inside := paths.Rel(top, c.Dir)
	q := Question{dir, c.Args}
	return q, inside && !c.redirected && q.command() != ""
}

// command returns the question's subcommand, or "" unless it is safe to run.
func (q Question) command() string {
	args := q.args
	for len(args) > 2 && args[0] == "-c" {
		if name, _, _ := strings.Cut(args[1], "="); !settings[strings.ToLower(name)] {
			return ""
		}
		args = args[2:]
	}
	if len(args) == 0 || !hostpath.IsLocal(q.dir) || paths.HasName(q.dir, ".git") {
		return ""
	}
	for _, arg := range args {
		// A path outside the work tree could be any file, and %G starts gpg.
		if strings.HasPrefix(arg, "/") || paths.HasName(arg, "..") || strings.Contains(arg, "%G") || strings.Contains(arg, "signature)") || strings.Contains(arg, "(signature") {
			return ""
		}
	}
	if !readOnlyCommands[args[0]] {
		if slices.ContainsFunc(args, func(arg string) bool { return arg == "" || strings.ContainsFunc(arg, unicode.IsSpace) }) || !readOnlyForms.MatchString(strings.Join(args, " ")) {
			return ""
		}
		return args[0]
	}
	for _, arg := range args[1:] {
		if name, _, _ := strings.Cut(arg, "="); strings.HasPrefix(arg, "-") && !longOptions[name] && (arg == "-" || !shortOptions.MatchString(arg)) {
			return ""
		}
	}
	return args[0]
}

// WithItsBasis returns the question and, if its answer depends on files that the step may have
// changed, those that tell what git compares the files with.
func (q Question) WithItsBasis() []Question {
	command := q.command()
	comparesFiles := workTreeCommands[command] && (command != "describe" || slices.ContainsFunc(q.args, isDirtyOption)) ||
		command == "ls-files" && slices.ContainsFunc(q.args, comparingOption.MatchString)
	if !comparesFiles {
		return []Question{q}
	}
	return []Question{q, {".", []string{"ls-files", "--stage"}}, {".", []string{"rev-parse", "HEAD^{tree}"}}}
}

var comparingOption = regexp.MustCompile(`^(--(others|modified|deleted)|-[a-z]*[omd][a-z]*)$`)

func isDirtyOption(arg string) bool {
	return strings.HasPrefix(arg, "--dirty") || strings.HasPrefix(arg, "--broken")
}

// String returns the question as git's arguments, quoted for a shell.
func (q Question) String() string {
	if q.dir == "." {
		return shellescape.QuoteCommand(q.args)
	}
	return shellescape.QuoteCommand(append([]string{"-C", q.dir}, q.args...))
}

// Parse undoes String. It refuses whatever is not safe to run.
func Parse(text string) (Question, bool) {
	args, err := shell.Fields(text, func(string) string { return "" })
	q := Question{".", args}
	if len(args) > 2 && args[0] == "-C" {
		q = Question{args[1], args[2:]}
	}
	return q, err == nil && q.command() != "" && q.String() == text
}
