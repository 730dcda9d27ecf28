package wire

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
)

// Text makes any bytes fit a protobuf string, which must be UTF-8, with no two alike. FromText undoes it.
func Text(s string) string {
	if utf8.ValidString(s) && !strings.HasPrefix(s, "\x00") {
		return s
	}
	return "\x00" + strconv.Quote(s)
}

// FromText undoes Text.
func FromText(s string) string {
	if quoted, ok := strings.CutPrefix(s, "\x00"); ok {
		s, _ = strconv.Unquote(quoted)
	}
	return s
}

// Marshal encodes a message of tq's own making, whose strings are all valid, in the same way every time.
func Marshal(message proto.Message) []byte {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		panic(err)
	}
	return data
}
