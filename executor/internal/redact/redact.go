// Package redact replaces secrets in text, streams and files.
package redact

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/spelling"

	"github.com/tq/tq/internal/fsutil"
)

const masked = "***"

// spellings returns the forms in which secrets turn up in a log, longest first: as
// they are, escaped, encoded, and a line at a time.
func spellings(secrets []string) []string {
	all := slices.Clone(secrets)
	for _, secret := range secrets {
		all = slices.Concat(all, spelling.Of(secret), inBase64(secret))
		for line := range strings.Lines(secret) {
			if line = strings.TrimSpace(line); len(line) >= 8 {
				all = append(all, line)
			}
		}
	}
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(all)
}

// inBase64 returns the characters that a secret alone decides, at each of the three places where it can start within a longer text.
func inBase64(secret string) (all []string) {
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for before := range 3 {
			text := encoding.EncodeToString(append(make([]byte, before), secret...))
			if start, end := (before*8+5)/6, (before+len(secret))*8/6; end-start >= 8 {
				all = append(all, text[start:end])
			}
		}
	}
	return all
}

// Replacer masks the secrets in a text.
func Replacer(secrets []string) *strings.Replacer {
	var pairs []string
	for _, form := range spellings(secrets) {
		pairs = append(pairs, form, masked)
	}
	return strings.NewReplacer(pairs...)
}

// Copy masks the secrets in a stream. It holds back only what could be the start of a secret, so that a log stays live.
func Copy(to io.Writer, from io.Reader, secrets []string) error {
	if len(secrets) == 0 {
		_, err := io.Copy(to, from)
		return err
	}
	needles := spellings(secrets)
	chunk := make([]byte, 64<<10)
	var held []byte
	for {
		n, readErr := from.Read(chunk)
		var out []byte
		out, held = maskSome(append(held, chunk[:n]...), needles, readErr != nil)
		if _, err := to.Write(out); err != nil {
			return err
		}
		if readErr == io.EOF {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}

func maskSome(text []byte, needles []string, last bool) (out, held []byte) {
	var starts [256]bool
	for _, needle := range needles {
		starts[needle[0]] = true
	}
	out = make([]byte, 0, len(text))
next:
	for len(text) > 0 {
		if starts[text[0]] {
			for _, needle := range needles {
				if len(text) >= len(needle) && string(text[:len(needle)]) == needle {
					out, text = append(out, masked...), text[len(needle):]
					continue next
				}
				if !last && len(text) < len(needle) && needle[:len(text)] == string(text) {
					return out, bytes.Clone(text)
				}
			}
		}
		out, text = append(out, text[0]), text[1:]
	}
	return out, nil
}

// Folder masks the secrets in every file below dir, and removes the files where it cannot.
func Folder(dir string, secrets []string) {
	if len(secrets) == 0 {
		return
	}
	_ = hostpath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && maskFile(path, secrets) != nil {
			_ = os.Remove(path)
		}
		return nil
	})
}

func maskFile(path string, secrets []string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return errors.Join(os.Remove(path), fsutil.Create(path, func(to *os.File) error { return Copy(to, file, secrets) }))
}
