package script

type command struct {
	usage     string
	least     int // arguments
	negatable bool
	run       func(s *session, not bool, args []string)
}

var commands = map[string]command{
	// The scene.
	"ways":     {"WAY...", 1, false, func(*session, bool, []string) {}}, // runFile reads it
	"needs":    {"PROGRAM [ARG...]", 1, false, needs},
	"requires": {"PROGRAM [ARG...]", 1, false, requires},
	"unset":    {"NAME...", 1, false, unset},
	"commit":   {"", 0, false, commit},
	"clone":    {"[NAME]", 0, false, clone},
	"enter":    {"NAME", 1, false, enter},

	// Commands.
	"tq":    {"[ARG...] [=> STEP=STATUS...]", 0, false, tq},
	"exits": {"CODE PROGRAM [ARG...]", 2, false, exits},
	"sh":    {"SCRIPT", 1, false, sh},

	// Commands in the background.
	"start":   {"PROGRAM [ARG...]", 1, false, start},
	"await":   {"TEXT | -file FILE [REGEXP] | -finds TEXT PATH", 1, false, await},
	"signal":  {"INT|TERM|KILL", 1, false, signal},
	"finish":  {"[CODE | => STEP=STATUS...]", 0, false, finish},
	"hold":    {"STEP", 1, false, hold},
	"paused":  {"", 0, false, paused},
	"resume":  {"", 0, false, resume},
	"watched": {"RUNS [STEP=STATUS...]", 1, false, watched},

	// Files.
	"write":   {"[-n] FILE [LINE...]", 1, false, write},
	"save":    {"[-n] FILE [LINE...]", 1, false, save},
	"append":  {"[-n] FILE LINE...", 2, false, appendLines},
	"replace": {"FILE OLD NEW", 3, false, replace},
	"blob":    {"LINE NAME", 2, false, blob},
	"tree":    {"DIR", 1, false, tree},

	// Checks.
	"steps":    {"[STEP=STATUS...]", 0, false, steps},
	"says":     {"TEXT...", 1, true, says},
	"holds":    {"[-n] FILE [LINE...]", 1, false, holds},
	"finds":    {"TEXT PATH...", 2, true, finds},
	"why":      {"STEP CAUSES", 2, false, why},
	"affected": {"TESTS [ARG...]", 1, false, affected},
	"chosen":   {"TESTS [ARG...]", 1, false, chosen},
	"json":     {"FILE PATH ==|~|-> VALUE", 4, true, jsonField},
	"record":   {"STEP PATH ==|~|-> VALUE", 4, true, record},
	"xml":      {"FILE", 1, false, wellFormedXML},
	"capture":  {"NAME", 1, false, capture},
}
