package git

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// A Repository is where a work tree and git's own files lie. The zero Repository is none.
type Repository struct {
	Top            string
	GitDir, Common string // they differ in a linked work tree
}

// Folders returns the paths that hold git's own files.
func (r Repository) Folders() []string {
	if r.Top == "" {
		return nil
	}
	return []string{hostpath.Join(r.Top, ".git"), r.GitDir, r.Common}
}

// StepEnv is the variables under which steps run git. In a sandbox or a container, the workspace may be
// a mount of its own, and another user's.
var StepEnv = map[string]string{
	"GIT_OPTIONAL_LOCKS": "0", "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",
	"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*",
}

// maxAnswerTime bounds a question, which may have come from a remote.
const maxAnswerTime = time.Minute

// command returns git as a step would run it, with none of the user's settings.
func (r Repository) command(ctx context.Context, dir string, args []string, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Env = hostpath.Join(r.Top, dir), append(env, "PATH="+os.Getenv("PATH"), "LANG=C.UTF-8", "TZ=UTC", "GIT_NO_LAZY_FETCH=1")
	for name, value := range StepEnv {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// Answer returns a digest of what git says to a question. It is the same in any clone that would answer alike.
func (r Repository) Answer(ctx context.Context, q Question) (string, error) {
	dir := hostpath.Join(r.Top, q.dir)
	if info, err := os.Stat(dir); r.Top == "" || err != nil || !info.IsDir() || fsutil.RealPath(dir) != dir {
		return "no repository", nil
	}
	var env []string
	if workTreeCommands[q.command()] { // some of these write the index
		index, err := r.copyIndex()
		if err != nil {
			return "", err
		}
		defer os.RemoveAll(hostpath.Dir(index))
		env = append(env, "GIT_INDEX_FILE="+index)
	}
	ctx, cancel := context.WithTimeout(ctx, maxAnswerTime)
	defer cancel()
	cmd, sum := r.command(ctx, q.dir, q.args, env...), sha256.New()
	var short bytes.Buffer
	if cmd.Stdout = sum; q.command() == "rev-parse" {
		cmd.Stdout = &short
	}
	if err := cmd.Run(); cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		return "", fmt.Errorf("git %s: %w", q, err)
	}
	sum.Write(bytes.ReplaceAll(short.Bytes(), []byte(r.Top), []byte("$TOP")))
	return fmt.Sprintf("exit %d %x", cmd.ProcessState.ExitCode(), sum.Sum(nil)), nil
}

func (r Repository) copyIndex() (string, error) {
	dir, err := os.MkdirTemp("", "tq-index-")
	if err != nil {
		return "", err
	}
	from, to := hostpath.Join(r.GitDir, "index"), hostpath.Join(dir, "index")
	info, err := os.Stat(from)
	if err != nil {
		return to, nil // nothing is tracked yet
	}
	// Git tells by the index's own time which of its entries to distrust.
	if err = fsutil.Copy(from, to); err == nil {
		err = os.Chtimes(to, time.Time{}, info.ModTime())
	}
	if err != nil {
		_ = os.RemoveAll(dir)
	}
	return to, err
}

// Files returns the files of the work tree that git tracks or would add, as absolute paths.
func (r Repository) Files(ctx context.Context) (all []string, _ error) {
	out, err := r.command(ctx, ".", []string{"ls-files", "-z", "--cached", "--others", "--exclude-standard"}).Output()
	for path := range strings.FieldsFuncSeq(string(out), func(r rune) bool { return r == 0 }) {
		all = append(all, hostpath.Join(r.Top, path))
	}
	slices.Sort(all)
	return slices.Compact(all), err
}

// ChangedSince returns one of git's files that shows a commit, a checkout, an add or a fetch at or after a tick, or "".
func (r Repository) ChangedSince(tick int64) (changed string) {
	reader := files.NewTree().Reader()
	starts := []string{r.GitDir + "/HEAD", r.GitDir + "/index"}
	for _, name := range []string{"config", "packed-refs", "refs", "reftable", "shallow"} {
		starts = append(starts, hostpath.Join(r.Common, name))
	}
	for _, start := range starts {
		_ = hostpath.WalkDir(start, func(path string, entry fs.DirEntry, err error) error {
			// A ref is replaced by a rename, which shows in its folder.
			if err == nil && (path == start || entry.IsDir()) {
				if _, info, _ := reader.Resolve(path); info.Stamp.ChangedSince(tick) {
					changed = path
				}
			}
			return nil
		})
	}
	return changed
}

// LostWrite returns a change to git's own files that lies in the folder writes, and so will not reach
// the repository, or "". root is the workspace. A refreshed index is no change, nor with hooks is setting those up.
func LostWrite(ctx context.Context, root, writes string, changes []access.Change, hooks bool) string {
	for _, change := range changes {
		holder, inside, found := strings.Cut("/"+change.Path+"/", "/.git/")
		old, now := hostpath.Join(root, change.Path), hostpath.Join(writes, change.Path)
		if _, err := os.Lstat(hostpath.Join(root, holder, ".git")); !found || err != nil {
			continue
		}
		if info, err := os.Lstat(now); err == nil && info.IsDir() || hooks && IsHook(inside) {
			continue
		}
		describe := func(file string) string {
			repo := Repository{Top: hostpath.Join(root, holder)}
			var text []byte
			switch {
			case paths.Base(change.Path) == "index":
				text, _ = repo.command(ctx, ".", []string{"ls-files", "--stage", "-v"}, "GIT_INDEX_FILE="+file).Output()
			case inside == "config/" && hooks:
				text, _ = repo.command(ctx, ".", []string{"config", "--file", file, "--list"}).Output()
				text = hooksPath.ReplaceAll(text, nil)
			default:
				text, _ = os.ReadFile(file)
				text = fmt.Appendf(text, "%t", text == nil)
			}
			return string(text)
		}
		if change.Removed || describe(old) != describe(now) {
			return change.Path
		}
	}
	return ""
}

var hooksPath = regexp.MustCompile(`(?m)^core\.hookspath=.*\n`)

// IsHook reports whether a path within git's folder is a hook, or the record of a program that installs them.
func IsHook(inside string) bool {
	return strings.HasPrefix(inside, "hooks") || strings.HasPrefix(inside, "info/") && strings.Contains(inside, "hook")
}
