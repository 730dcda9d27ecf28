package actions

// owners knows whose declared output a path is.
type owners struct {
	outputs  map[*Step]patternSet
	byPrefix map[string][]*Step         // by the literal start of an output pattern
	beneath  map[string]map[string]bool // for a folder, the names in it that lead to such a start
}

func newOwners(steps []*Step) *owners {
	o := &owners{outputs: map[*Step]patternSet{}, byPrefix: map[string][]*Step{}, beneath: map[string]map[string]bool{}}
	for _, step := range steps {
		o.outputs[step], _ = parsePatterns(step.Outputs) // Cache.Action reports a bad one
		for _, p := range o.outputs[step].include {
			prefix := p.Prefix()
			o.byPrefix[prefix] = append(o.byPrefix[prefix], step)
			for path := range upwards(prefix) {
				dir, name := split(path)
				if path == "." || o.beneath[dir][name] {
					break
				}
				if o.beneath[dir] == nil {
					o.beneath[dir] = map[string]bool{}
				}
				o.beneath[dir][name] = true
			}
		}
	}
	return o
}

// of returns the step whose outputs cover a path, or nil.
func (o *owners) of(path string) *Step {
	return o.find(path, func(step *Step) bool { return o.outputs[step].covers(path) })
}

func (o *owners) find(path string, fits func(*Step) bool) *Step {
	if o == nil || len(o.byPrefix) == 0 {
		return nil
	}
	for prefix := range upwards(path) {
		for _, step := range o.byPrefix[prefix] {
			if fits(step) {
				return step
			}
		}
	}
	return nil
}

// reach reports whether an output could lie below dir.
func (o *owners) reach(dir string) bool {
	return o != nil && (o.beneath[dir] != nil || o.find(dir, func(step *Step) bool { return o.outputs[step].reaches(dir) }) != nil)
}
