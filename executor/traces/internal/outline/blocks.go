package outline

import (
	"fmt"
	"strings"
)

// parseBlocks splits JavaScript by its layout alone. Each block counts as a function: the more indented lines after
// one that ends in a brace, less the blocks within. First and Last are the lines around it. Only the
// engine knows which blocks lie in functions that never ran.
func parseBlocks(_ string, source []byte) (*Outline, error) {
	type block struct {
		Function
		indent int
		text   []byte
	}
	o, seen := &Outline{}, counter{}
	open := []block{{indent: -1}}
	closeAbove := func(indent, line int) {
		for b := open[len(open)-1]; b.indent >= indent; b = open[len(open)-1] {
			b.Hash, b.Last = hash(b.text), line
			o.Functions, open = append(o.Functions, b.Function), open[:len(open)-1]
		}
	}
	number := 0
	for line := range strings.Lines(string(source)) {
		number++
		words := strings.TrimSpace(line)
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		if words != "" {
			closeAbove(indent, number)
		}
		inside := &open[len(open)-1]
		inside.text = append(inside.text, line...)
		if head, opens := strings.CutSuffix(words, "{"); opens {
			// A repeat is numbered within its block, so that an edit there renames nothing outside.
			name := fmt.Sprintf("%.60s", strings.TrimSpace(head))
			if len(open) > 1 {
				name = inside.Name + " > " + name
			}
			open = append(open, block{Function: Function{Name: seen.unique(name), First: number}, indent: indent})
		}
		if len(open) > maxDepth {
			return &Outline{Indivisible: true}, nil
		}
	}
	closeAbove(0, number+1)
	o.Declarations = hash(open[0].text)
	return o, nil
}

// maxDepth bounds the length of names.
const maxDepth = 64
