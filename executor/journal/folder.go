package journal

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

const (
	format   = 1 // of all that is under .tq
	keptRuns = 20

	tqDir      = ".tq"
	runsDir    = tqDir + "/runs"
	lastLink   = tqDir + "/last"
	recordFile = "run.json"
)

// Prepare makes root/.tq, which is private to its user and ignores itself in git,
// and mends its own files there if they are damaged. It refuses a folder that a newer tq wrote.
func Prepare(root string) error {
	current, err := checkFormat(root)
	if err != nil {
		return err
	}
	fsutil.MakePrivate(hostpath.Join(root, tqDir))
	const everything = "*\n"
	ignore := hostpath.Join(root, tqDir, ".gitignore")
	if text, _ := os.ReadFile(ignore); string(text) != everything {
		err = replaceFile(ignore, everything)
	}
	if err == nil && !current {
		err = replaceFile(hostpath.Join(root, tqDir, "format"), formatLine(format)+"\n")
	}
	if err != nil {
		return fmt.Errorf("tq needs a folder %s that it can write to: %w", hostpath.Join(root, tqDir), err)
	}
	return nil
}

// checkFormat reports whether .tq says that it has this format. A newer one is an error.
func checkFormat(root string) (current bool, err error) {
	text, _ := os.ReadFile(hostpath.Join(root, tqDir, "format"))
	line := strings.TrimSpace(string(text))
	digits, sum, _ := strings.Cut(line, " ")
	found, err := strconv.Atoi(digits)
	if err == nil && found > format && (sum == "" || line == formatLine(found)) {
		return false, fmt.Errorf("%s was written by a newer tq (format %d; this one knows %d): upgrade tq, or move that folder away",
			hostpath.Join(root, tqDir), found, format)
	}
	return line == formatLine(format), nil
}

// formatLine has a checksum, or one flipped bit would pass for a newer format.
func formatLine(format int) string {
	digits := strconv.Itoa(format)
	return fmt.Sprintf("%s %08x", digits, crc32.ChecksumIEEE([]byte(digits)))
}

// replaceFile never writes through a link that stands at path.
func replaceFile(path, text string) error {
	if err := os.MkdirAll(hostpath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o666)
}

// number gives the count that begins a run's id, or 0 if name is no id. Runs are
// ordered by it and not by their time, as a clock can be set back.
func number(name string) int64 {
	digits, _, ok := strings.Cut(name, "-")
	n, err := strconv.ParseUint(digits, 10, 62)
	if !ok || err != nil {
		return 0
	}
	return int64(n)
}

// begun lists the ids of all runs, finished or not, newest first.
func begun(root string) ([]string, error) {
	entries, err := os.ReadDir(hostpath.Join(root, runsDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var ids []string
	for _, entry := range entries {
		if number(entry.Name()) > 0 {
			ids = append(ids, entry.Name())
		}
	}
	slices.SortFunc(ids, func(a, b string) int {
		return cmp.Or(cmp.Compare(number(b), number(a)), cmp.Compare(b, a))
	})
	return ids, nil
}

// removeRun deletes as much of a run as it can; a later run tries again.
func removeRun(dir string) {
	// Without its record, a half-deleted run is not listed.
	_ = os.Remove(hostpath.Join(dir, recordFile))
	if os.RemoveAll(dir) == nil {
		return
	}
	// What a step wrote can include folders that are read-only.
	_ = hostpath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(dir)
}
