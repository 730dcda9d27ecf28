package script

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

// fileAndText reads the arguments [-n] FILE [LINE...].
func fileAndText(args []string) (file, text string) {
	if args[0] == "-n" {
		return args[1], strings.Join(args[2:], "\n")
	}
	return args[0], strings.Join(append(args[1:], ""), "\n")
}

func write(s *session, _ bool, args []string) { s.project().Write(fileAndText(args)) }

func save(s *session, _ bool, args []string) {
	file, text := fileAndText(args)
	draft := filepath.Join(s.ts.Getenv("WORK"), "../draft")
	s.project().Write(draft, text)
	s.ts.Check(os.Rename(draft, s.ts.MkAbs(file)))
}

func appendLines(s *session, _ bool, args []string) {
	file, text := fileAndText(args)
	out, err := os.OpenFile(s.ts.MkAbs(file), os.O_WRONLY|os.O_APPEND, 0)
	s.ts.Check(err)
	defer out.Close()
	_, err = out.WriteString(text)
	s.ts.Check(err)
}

func replace(s *session, _ bool, args []string) {
	text := s.ts.ReadFile(args[0])
	if !strings.Contains(text, args[1]) {
		s.ts.Fatalf("%s lacks %q", args[0], args[1])
	}
	s.project().Write(args[0], strings.Replace(text, args[1], args[2], 1))
}

func blob(s *session, _ bool, args []string) {
	digest, name := cas.Sum([]byte(args[0]+"\n")), args[1]
	hash := digest.Hex()
	s.ts.Setenv(name, digest.String())
	s.ts.Setenv(name+"_FILE", filepath.Join(s.ts.Getenv("TQ_CACHE_DIR"), "blobs", hash[:2], fmt.Sprint(hash, "-", digest.Size)))
}

func tree(s *session, _ bool, args []string) {
	entries := tqtest.Tree(s.project().T, s.ts.MkAbs(args[0]))
	out := s.ts.Stdout()
	for _, path := range slices.Sorted(maps.Keys(entries)) {
		mode, content, _ := strings.Cut(entries[path], " ")
		if mode[0] == 'L' {
			mode = "link" // a link's own mode differs between systems
		}
		fmt.Fprintf(out, "%s %s %q\n", mode, path, content)
	}
}
