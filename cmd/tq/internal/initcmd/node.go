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

	root    nodePackage
	several bool     // it has workspaces
	install []string // the step that others need, if there is anything to install
}

type nodePackage struct {
	Dir     string
	Scripts map[string]string

	Dependencies, DevDependencies, OptionalDependencies map[string]any // of the root only
}

// runs reports whether the package has the script, and not as a stand-in that only fails, such as npm init's.
func (p nodePackage) runs(script string) bool {
	text := p.Scripts[script]
	return text != "" && !strings.Contains(text, "no test specified") && !regexp.MustCompile(`^echo [^&;|]*(&&|;) *exit 1$`).MatchString(text)
}

// runsItself reports whether the root has the script, and does more than hand it to the packages.
func (n *nodeProject) runsItself(script string) bool {
	handsOn := regexp.MustCompile(`(^|\s)(lerna|nx|turbo|wsrun|workspaces?|--workspaces?|--recursive|--filter|-ws?|pnpm -r)([\s=]|$)`)
	return n.root.runs(script) && !handsOn.MatchString(n.root.Scripts[script])
}

// with returns the packages that run a script, and those with only a stand-in for it.
func (n *nodeProject) with(script string) (names, standIns []string) {
	for _, name := range slices.Sorted(maps.Keys(n.Packages)) {
		if p := n.Packages[name]; p.runs(script) {
			names = append(names, name)
		} else if _, ok := p.Scripts[script]; ok {
			standIns = append(standIns, name)
		}
	}
	return names, standIns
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
		n.several = n.several || pkg.Dir != "."
	}
	return n, nil
}

func (d *draft) addNode() error {
	n, err := d.readNode()
	if err != nil {
		return err
	}
	turbo, err := d.readTurbo()
	if err != nil {
		return err
	}
	builds, _ := n.with("build")
	tests, _ := n.with("test")
	if n.several && n.runsItself("test") {
		tests = nil // the root's is the project's own test command
	}
	if turbo == nil && builds == nil && tests == nil && !n.root.runs("build") && !n.root.runs("test") {
		return nil
	}
	if n.several || turbo != nil || len(n.root.Dependencies)+len(n.root.DevDependencies)+len(n.root.OptionalDependencies) > 0 {
		d.addNodeInstall(n, turbo)
	}
	if turbo != nil {
		d.addTurbo(n, turbo)
		return nil
	}
	if builds != nil || n.root.runs("build") {
		d.paragraph(`"auto" keeps whatever a build writes, and what older builds left stays, as without tq.` + "\n" +
			`With a list, such as ["dist"], it starts from a fresh clone, which is safer.`)
	} else {
		d.lines = append(d.lines, "")
	}
	needs := n.install
	switch {
	case n.several && builds != nil:
		d.addScript(n, "build", listArg("needs", append(needs, "^build")...), `outputs = "auto"`)
		needs = append(needs, "build")
		if tests != nil {
			needs = append(n.install, ":build")
		}
	case n.root.runs("build"):
		d.addRootScript(n, d.name("node", "build"), "build", listArg("needs", needs...), `outputs = "auto"`)
		needs = append(needs, "build")
	}
	// Without CI, some test runners wait for changes.
	const env = `env = {"CI": "true"}`
	switch {
	case n.several && tests != nil:
		d.addScript(n, "test", listArg("needs", needs...), env)
	case n.root.runs("test"):
		d.addRootScript(n, d.name("node", "test"), "test", listArg("needs", needs...), env)
	}
	return nil
}

func (d *draft) addNodeInstall(n *nodeProject, turbo *turboConfig) {
	if turbo != nil && turbo.Tasks["install"] != nil {
		d.names = append(d.names, "install")
	}
	n.install = []string{d.name("node", "install")}
	if n.several || turbo != nil {
		d.loadFrom("node.star", "node_install", "node_script", "node_workspace")
		d.paragraph("node_script() makes a step SCRIPT/PACKAGE for each package that has the script.\n" +
			`In needs, "^build" is build in the packages that it uses, and ":build" its own.`)
		d.lines = append(d.lines, "node = node_workspace()")
		d.paragraph(networkComment)
		d.add("node_install", quote(n.install[0]), "node")
	} else {
		d.loadFrom("node.star", "node_install", "node_workspace")
		d.paragraph("Makes node_modules. " + networkComment)
		d.add("node_install", quote(n.install[0]), "node_workspace()")
	}
	if !n.Locked {
		d.note("%s has no lock file here, so a newer dependency does not rerun the install; commit one", n.Manager)
	}
}

func (d *draft) addScript(n *nodeProject, script string, args ...string) {
	_, standIns := n.with(script)
	d.names = append(d.names, script)
	d.add("node_script", append([]string{quote(script), "node", listArg("skip", standIns...)}, args...)...)
}

func (d *draft) addRootScript(n *nodeProject, name, script string, args ...string) {
	d.add("step", append([]string{quote(name), listArg("cmd", append(slices.Clone(n.Run), script)...)}, args...)...)
}
