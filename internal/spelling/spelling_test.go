package spelling

import (
	"slices"
	"testing"
)

func TestOfHasWhatProgramsWrite(t *testing.T) {
	forms := Of(`/a b/é&'"`)
	for program, want := range map[string]string{
		"JSON.stringify": `/a b/é&'\"`, "json.dumps": `/a b/\u00e9&'\"`, "json_encode": `\/a b\/\u00e9&'\"`, "repr": `/a b/é&\'"`,
		"encodeURIComponent": `%2Fa%20b%2F%C3%A9%26'%22`, "quote": `/a%20b/%C3%A9%26%27%22`, "sh -x": `/a b/é&'\''"`, "XML": `/a b/é&amp;'"`,
	} {
		if !slices.Contains(forms, want) {
			t.Errorf("%s writes %s, which is not among %q", program, want, forms)
		}
	}
}
