package runner

import (
	"fmt"
	"slices"
)

// maxArgument is below the 128 KiB that Linux allows for one argument.
const maxArgument = 120 << 10

// Fit passes a shell script that is too long for one argument in several, which the shell joins again.
func Fit(args []string) []string {
	if len(args) < 3 || args[0] != "sh" || args[1] != "-ec" || len(args[2]) <= maxArgument {
		return args
	}
	var parts []string
	joined := ""
	for part := range slices.Chunk([]byte(args[2]), maxArgument) {
		parts = append(parts, string(part))
		joined += fmt.Sprintf("${%d}", len(parts))
	}
	name, rest := "sh", args[3:]
	if len(rest) > 0 {
		name, rest = rest[0], rest[1:]
	}
	return slices.Concat([]string{"sh", "-ec", fmt.Sprintf(`eval "shift %d; %s"`, len(parts), joined), name}, parts, rest)
}
