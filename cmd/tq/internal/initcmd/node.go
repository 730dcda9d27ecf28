package initcmd

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A nodeProject is what node_workspace() in @tq//node.star returns.
type nodeProject struct {
	Manager  string
	Run      []string // what goes before a script's name
	Locked   bool
	Packages map[string]nodePackage

	root       nodePackage
	isMonorepo bool     // it has packages besides the root
	install    []string // the step that others need, if there is anything to install
}

type nodePackage struct {
	Dir     string
	Scripts map[string]string

	Dependencies, DevDependencies, OptionalDependencies map[string]any // of the root only
}

// runs reports whether the package has the script, other than as a placeholder that only fails, such
// as the one from npm init.
func (p nodePackage) runs(script string) bool {
	text := p.Scripts[script]
	return text != "" && !strings.Contains(text, "no test specified") && !regexp.MustCompile(`^echo [^&;|]*(&&|;) *exit 1$`).MatchString(text)
}

// runsItself reports whether the root has the script, and does more than delegate it to the packages.
func (n *nodeProject) runsItself(script string) bool {
	delegates := regexp.MustCompile(`(^|\s)(lerna|nx|turbo|wsrun|workspaces?|--workspaces?|--recursive|--filter|-ws?|pnpm -r)([\s=]|$)`)
	return n.root.runs(script) && !delegates.MatchString(n.root.Scripts[script])
}

// packagesWith returns the packages that run a script, and those that only have a placeholder for it.
func (n *nodeProject) packagesWith(script string) (names, placeholders []string) {
	for _, name := range slices.Sorted(maps.Keys(n.Packages)) {
		if p := n.Packages[name]; p.runs(script) {
			names = append(names, name)
		} else if _, ok := p.Scripts[script]; ok {
			placeholders = append(placeholders, name)
		}
	}
	return names, placeholders
}

// readNode asks node.star, so that init and the WORKSPACE see the same packages.
func (p *project) readNode() (*nodeProject, error) {
	n := &nodeProject{}
	if err := json.Unmarshal([]byte(p.text("package.json")), &n.root); err != nil {
		return nil, fmt.Errorf("package.json: %w", err)
	}
	probe, err := p.load("init", `load("@tq//node.star", "node_workspace")
step("probe", cmd = [json.encode(node_workspace())])`)
	if err != nil {
		return nil, fmt.Errorf("reading the Node packages: %s", strings.TrimPrefix(err.Error(), "init:2: "))
	}
	if err := json.Unmarshal([]byte(probe.Steps[0].Cmd[0]), n); err != nil {
		return nil, fmt.Errorf("reading the Node packages: %w", err)
	}
	for _, pkg := range n.Packages {
		n.isMonorepo = n.isMonorepo || pkg.Dir != "."
	}
	return n, nil
}

func (g *generator) addNode() error {
	n, err := g.project.readNode()
	if err != nil {
		return err
	}
	turbo, err := g.project.readTurbo()
	if err != nil {
		return err
	}
	builds, _ := n.packagesWith("build")
	tests, _ := n.packagesWith("test")
	if n.isMonorepo && n.runsItself("test") {
		tests = nil // the root's is the project's own test command
	}
	if turbo == nil && builds == nil && tests == nil && !n.root.runs("build") && !n.root.runs("test") {
		return nil
	}
	if n.isMonorepo || turbo != nil || len(n.root.Dependencies)+len(n.root.DevDependencies)+len(n.root.OptionalDependencies) > 0 {
		g.addNodeInstall(n, turbo)
	}
	if turbo != nil {
		g.addTurbo(n, turbo)
		return nil
	}
	if builds != nil || n.root.runs("build") {
		g.paragraph(`"auto" takes whatever a build writes as its outputs.` + "\n" +
			`With a list, such as ["dist"], it starts from a fresh clone, which is safer.`)
	} else {
		g.lines = append(g.lines, "")
	}
	needs := n.install
	switch {
	case n.isMonorepo && builds != nil:
		g.addScript(n, "build", listArg("needs", append(needs, "^build")...), `outputs = "auto"`)
		needs = append(needs, "build")
		if tests != nil {
			needs = append(n.install, ":build")
		}
	case n.root.runs("build"):
		g.addRootScript(n, g.name("node", "build"), "build", listArg("needs", needs...), `outputs = "auto"`)
		needs = append(needs, "build")
	}
	switch {
	case n.isMonorepo && tests != nil:
		g.addScript(n, "test", listArg("needs", needs...))
	case n.root.runs("test"):
		g.addRootScript(n, g.name("node", "test"), "test", listArg("needs", needs...))
	}
	return nil
}

func (g *generator) addNodeInstall(n *nodeProject, turbo *turboConfig) {
	if turbo != nil && turbo.Tasks["install"] != nil {
		g.names = append(g.names, "install")
	}
	n.install = []string{g.name("node", "install")}
	if n.isMonorepo || turbo != nil {
		g.loadFrom("node.star", "node_install", "node_script", "node_workspace")
		g.paragraph("node_script() makes a step SCRIPT/PACKAGE for each package that has the script.\n" +
			`In needs, "^build" is build in the packages that it uses, and ":build" its own.`)
		g.lines = append(g.lines, "node = node_workspace()")
		g.paragraph(networkComment)
		g.add("node_install", quote(n.install[0]), "node")
	} else {
		g.loadFrom("node.star", "node_install", "node_workspace")
		g.paragraph("Makes node_modules. " + networkComment)
		g.add("node_install", quote(n.install[0]), "node_workspace()")
	}
	if !n.Locked {
		g.note("%s has no lock file here, so a newer dependency does not rerun the install; commit one", n.Manager)
	}
}

func (g *generator) addScript(n *nodeProject, script string, args ...string) {
	_, placeholders := n.packagesWith(script)
	g.names = append(g.names, script)
	g.add("node_script", append([]string{quote(script), "node", listArg("skip", placeholders...)}, args...)...)
}

func (g *generator) addRootScript(n *nodeProject, name, script string, args ...string) {
	g.add("step", append([]string{quote(name), listArg("cmd", append(slices.Clone(n.Run), script)...)}, args...)...)
}
