package outcomes

import (
	"path"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"mvdan.cc/sh/v3/syntax"
)

// opaque is the prefix of a word that only the shell can expand. No real argument holds a NUL.
const opaque = "\x00"

func isOpaque(word string) bool { return strings.HasPrefix(word, opaque) }

func isShellCommand(cmd []string) bool {
	if len(cmd) < 3 {
		return false
	}
	shell := path.Base(cmd[0])
	return (shell == "sh" || shell == "bash") && isFlag(cmd[1]) && strings.HasSuffix(cmd[1], "c")
}

// rewriteScript replaces the one command of sh -c SCRIPT that rewrite accepts.
// A script that is only that command, in plain words, needs no shell.
func rewriteScript(cmd []string, rewrite func([]string) []string) []string {
	script := cmd[2]
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil
	}
	var words []string
	var start, end uint
	found := 0
	for node := range syntax.Preorder(file) {
		call, ok := node.(*syntax.CallExpr)
		if !ok || len(call.Args) == 0 {
			continue
		}
		var args []string
		for i, word := range call.Args {
			if i > 0 && strings.Trim(script[call.Args[i-1].End().Offset():word.Pos().Offset()], " \t\\\n") != "" {
				return nil // a redirection among the arguments
			}
			args = append(args, literal(script, word))
		}
		if rewritten := rewrite(args); rewritten != nil {
			words, start, end = rewritten, call.Args[0].Pos().Offset(), call.Args[len(args)-1].End().Offset()
			found++
		}
	}
	if found != 1 {
		return nil
	}
	if strings.TrimSpace(script[:start]+script[end:]) == "" && !slices.ContainsFunc(words, isOpaque) {
		return words
	}
	for i, word := range words {
		if source, ok := strings.CutPrefix(word, opaque); ok {
			words[i] = source
		} else {
			words[i] = shellescape.Quote(word)
		}
	}
	return slices.Concat(cmd[:2], []string{script[:start] + strings.Join(words, " ") + script[end:]}, cmd[3:])
}

// literal returns a word's value, or its source marked as opaque.
func literal(script string, word *syntax.Word) string {
	var value strings.Builder
	for _, part := range word.Parts {
		text, ok := "", false
		switch part := part.(type) {
		case *syntax.Lit:
			text, ok = part.Value, !strings.ContainsAny(part.Value, `\*?[{~`)
		case *syntax.SglQuoted:
			text, ok = part.Value, !part.Dollar
		case *syntax.DblQuoted:
			text = (&syntax.Word{Parts: part.Parts}).Lit()
			ok = (text != "" || len(part.Parts) == 0) && !strings.Contains(text, `\`)
		}
		if !ok {
			return opaque + script[word.Pos().Offset():word.End().Offset()]
		}
		value.WriteString(text)
	}
	return value.String()
}
