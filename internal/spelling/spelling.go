// Package spelling lists the usual forms in which programs write a text.
package spelling

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf16"
)

var escapes = []*strings.Replacer{
	strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`), // JSON, and most languages
	strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`, "\r", `\r`, "\t", `\t`),
	strings.NewReplacer(`\`, `\\`),
	strings.NewReplacer("/", `\u002F`),
	strings.NewReplacer(`'`, `'\''`), // shells
	strings.NewReplacer(`'`, `'"'"'`),
	strings.NewReplacer(" ", `\ `),
	strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;"),
	strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;"),
	strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;", "'", "&apos;"),
	strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;", "'", "&#x27;"),
	strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&#34;", "'", "&#39;"),
}

// uriComponent turns a query's escapes into those of JavaScript's encodeURIComponent.
var uriComponent = strings.NewReplacer("+", "%20", "%21", "!", "%27", "'", "%28", "(", "%29", ")", "%2A", "*")

// Of returns a text as it is, and as JSON, URLs, XML, shells and UTF-16 write it.
func Of(text string) []string {
	quoted, _ := json.Marshal(text)
	var ascii, wide strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		wide.Write([]byte{byte(unit), byte(unit >> 8)})
		if unit == '"' || unit == '\\' {
			ascii.WriteByte('\\')
		}
		if unit < 0x7f {
			ascii.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&ascii, `\u%04x`, unit)
		}
	}
	all := []string{text, string(quoted[1 : len(quoted)-1]), ascii.String()}
	for _, escape := range escapes {
		all = append(all, escape.Replace(text))
	}
	for _, form := range all {
		all = append(all, strings.ReplaceAll(form, "/", `\/`))
	}
	all = append(all,
		strings.TrimSuffix(wide.String(), "\x00"),
		url.QueryEscape(text), strings.ReplaceAll(url.QueryEscape(text), "+", "%20"), url.PathEscape(text), url.UserPassword("", text).String()[1:],
		uriComponent.Replace(url.QueryEscape(text)), strings.ReplaceAll(strings.ReplaceAll(url.QueryEscape(text), "+", "%20"), "%2F", "/"), (&url.URL{Path: text}).EscapedPath(),
	)
	slices.Sort(all)
	return slices.Compact(all)
}
