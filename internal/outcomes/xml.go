package outcomes

import (
	"bufio"
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxXMLDepth = 256

var declaredEncoding = lazyRegexp(`^\s*<\?xml[^>]*\sencoding\s*=\s*["']([^"']+)`)

// An xmlHandler receives a document's elements and text. The path holds the names of the open elements.
type xmlHandler interface {
	start(path []string, attrs attributes)
	text(path []string, data []byte)
	end(path []string)
}

type attributes []xml.Attr

func (a attributes) get(name string) string {
	for _, attr := range a {
		if attr.Name.Local == name {
			return attr.Value
		}
	}
	return ""
}

func (a attributes) number(name string) int {
	n, _ := strconv.Atoi(strings.TrimSpace(a.get(name)))
	return n
}

// walkXML streams a document whose root is one of roots.
func walkXML(r io.Reader, h xmlHandler, roots ...string) error {
	d, err := newXMLDecoder(r)
	if err != nil {
		return err
	}
	var path []string
	rooted, blank := false, true
	for {
		token, err := d.Token()
		if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
			if strings.HasPrefix(syntax.Msg, "unexpected EOF") {
				return io.ErrUnexpectedEOF
			}
			return fmt.Errorf("is malformed at line %d: %s", syntax.Line, syntax.Msg)
		}
		switch {
		case errors.Is(err, io.EOF) && rooted:
			return nil
		case errors.Is(err, io.EOF) && blank:
			return errEmpty
		case errors.Is(err, io.EOF):
			return fmt.Errorf("is cut off or in another format: it has no <%s>", roots[0])
		case err != nil:
			return err
		}
		switch token := token.(type) {
		case xml.StartElement:
			if len(path) == 0 && !slices.Contains(roots, token.Name.Local) {
				return fmt.Errorf("is in another format: it begins with <%s>, not <%s>", token.Name.Local, roots[0])
			}
			if len(path) == maxXMLDepth {
				return fmt.Errorf("nests its elements over %d deep", maxXMLDepth)
			}
			rooted, path = true, append(path, token.Name.Local)
			h.start(path, token.Attr)
		case xml.EndElement:
			h.end(path)
			path = path[:len(path)-1]
		case xml.CharData:
			if len(path) > 0 {
				h.text(path, token)
			} else if len(bytes.TrimSpace(token)) > 0 {
				blank = false
			}
		default:
			blank = false
		}
	}
}

// newXMLDecoder converts and cleans the text before the parser sees it, because the parser would stop
// at the first invalid byte in a test's captured output.
func newXMLDecoder(r io.Reader) (*xml.Decoder, error) {
	in := bufio.NewReader(r)
	head, err := in.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	encoding := unicode.UTF8
	// A declaration that reads as ASCII is not in UTF-16, whatever it says.
	if m := declaredEncoding().FindSubmatch(head); m != nil && !bytes.HasPrefix(bytes.ToLower(m[1]), []byte("utf-16")) {
		if encoding, err = htmlindex.Get(string(m[1])); err != nil {
			return nil, fmt.Errorf("declares the unknown encoding %q; write it in UTF-8", m[1])
		}
	}
	d := xml.NewDecoder(transform.NewReader(in, transform.Chain(unicode.BOMOverride(encoding.NewDecoder()), legalXML{})))
	d.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	return d, nil
}

// legalXML removes the characters that XML forbids, raw or as references. It replaces the escape byte
// with escapePicture, so that stripControls can still remove the whole colour code.
type legalXML struct{ transform.NopResetter }

func (legalXML) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	const longestReference = len("&#x0010FFFF;")
	for nSrc < len(src) {
		rest := src[nSrc:]
		if !atEOF && (rest[0] == '&' && len(rest) < longestReference || !utf8.FullRune(rest)) {
			return nDst, nSrc, transform.ErrShortSrc
		}
		if len(dst)-nDst < longestReference {
			return nDst, nSrc, transform.ErrShortDst
		}
		r, size := utf8.DecodeRune(rest)
		if r == '&' {
			r, size = characterReference(rest[:min(len(rest), longestReference)])
		}
		switch {
		case r == '\x1b':
			nDst += utf8.EncodeRune(dst[nDst:], escapePicture)
		case r == utf8.RuneError && size == 1:
			nDst += utf8.EncodeRune(dst[nDst:], r)
		case r == '\t' || r == '\n' || r == '\r' || r >= ' ' && r != 0xFFFE && r != 0xFFFF:
			nDst += copy(dst[nDst:], rest[:size])
		}
		nSrc += size
	}
	return nDst, nSrc, nil
}

// characterReference decodes a leading &#N; or &#xN;. Anything else is a lone ampersand.
func characterReference(b []byte) (r rune, size int) {
	end := bytes.IndexByte(b, ';')
	if end < 3 || b[1] != '#' {
		return '&', 1
	}
	digits, base := b[2:end], 10
	if digits[0] == 'x' {
		digits, base = digits[1:], 16
	}
	n, err := strconv.ParseUint(string(digits), base, 21)
	if err != nil {
		return '&', 1
	}
	return rune(n), end + 1
}
