package recording

import "testing"

// Whatever decodes can be read without a panic.
func FuzzDecode(f *testing.F) {
	f.Add(`{"step":"s","groups":[{"files":[{"path":"a"}],"tests":[{"name":"T","files":[0]}]}]}`)
	f.Add(`{"step":"s","groups":[{"tests":[{"name":"T","functions":[-1]}]}]}`)
	f.Add(`{"step":"s","groups":[{"setup":{"files":[0]}}]}`)
	f.Add(`{"step":"s","groups":[null]}`)
	f.Add(`{"step":"s","groups":[{"dir":".","parts":[{"parts":[0]}],"tests":[{"parts":[0]}]}]}`)
	f.Fuzz(func(t *testing.T, data string) {
		r, err := Decode([]byte(data))
		if err != nil {
			return
		}
		if c := r.Census(); c.Complete+len(c.Incomplete) != c.Traced {
			t.Errorf("the counts do not add up: %+v", c)
		}
		for _, g := range r.Groups {
			for _, trace := range append(g.Tests, g.Build, g.Setup) {
				g.Touched(trace)
				g.Spread(func(t Trace) string { return t.Name })(trace)
			}
		}
	})
}

func TestSpreadFollowsPartsThroughCycles(t *testing.T) {
	g := &Group{Parts: []Trace{{Parts: []int{1}}, {Parts: []int{0, 2}}, {Name: "changed"}, {}}}
	why := g.Spread(func(t Trace) string { return t.Name })
	if got := why(Trace{Parts: []int{3, 0}}); got != "changed" {
		t.Errorf("a test that uses a changed part has the reason %q", got)
	}
	if got := why(Trace{Parts: []int{3}}); got != "" {
		t.Errorf("a test that uses no changed part has the reason %q", got)
	}
}

func TestDecodeRefusesPathsOutsideTheWorkspace(t *testing.T) {
	for _, group := range []string{`"dir":".."`, `"dir":".","files":[{"path":"/etc/passwd"}]`, `"dir":".","functions":[{"file":"../a.go"}]`} {
		if _, err := Decode([]byte(`{"step":"s","groups":[{` + group + `}]}`)); err == nil {
			t.Errorf("%s was taken", group)
		}
	}
}
