package git

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

// An Indexed is a regular file as git's index has it.
type Indexed struct {
	Executable bool
	blob       string
}

// Holds reports whether the index has exactly this content.
func (f Indexed) Holds(content []byte) bool {
	sum := sha1.New()
	if len(f.blob) > 2*sha1.Size {
		sum = sha256.New()
	}
	fmt.Fprintf(sum, "blob %d\x00%s", len(content), content)
	return hex.EncodeToString(sum.Sum(nil)) == f.blob
}

// Converts reports whether git checks files out with other line endings or modes than it keeps, as it does on Windows.
func (r Repo) Converts() bool {
	settings, _ := r.run("config", "--type=bool-or-str", "--get-regexp", `^core\.(autocrlf|filemode)$`) // fails when neither is set
	return strings.Contains(settings, "core.autocrlf true") || strings.Contains(settings, "core.filemode false")
}

// Unmodified returns the regular files below Dir in which git sees no change.
func (r Repo) Unmodified() (map[string]Indexed, error) {
	staged, err := r.run("ls-files", "-z", "--stage")
	if err != nil {
		return nil, err
	}
	files := map[string]Indexed{}
	for line := range strings.SplitSeq(staged, "\x00") {
		facts, path, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(facts); len(fields) == 3 && strings.HasPrefix(fields[0], "100") {
			files[path] = Indexed{fields[0] == "100755", fields[1]}
		}
	}
	modified, err := r.run("ls-files", "-z", "--modified")
	for path := range strings.SplitSeq(modified, "\x00") {
		delete(files, path)
	}
	return files, err
}
