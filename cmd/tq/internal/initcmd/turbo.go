package initcmd

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

type turboConfig struct {
	Tasks, Pipeline                 map[string]*turboTask // Pipeline is version 1's name
	GlobalEnv, GlobalPassThroughEnv []string
	GlobalDependencies              []string
}

type turboTask struct {
	DependsOn, Outputs, Env, PassThroughEnv []string
	Inputs                                  []any
	Cache                                   *bool
	Persistent, Interactive                 bool
}

func (p *project) readTurbo() (*turboConfig, error) {
	for _, file := range []string{"turbo.json", "turbo.jsonc"} {
		if !p.has(file) {
			continue
		}
		config := &turboConfig{}
		data, err := hujson.Standardize([]byte(p.text(file) + "\n"))
		if err == nil {
			err = json.Unmarshal(data, config)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		if config.Tasks == nil {
			config.Tasks = config.Pipeline
		}
		maps.DeleteFunc(config.Tasks, func(_ string, task *turboTask) bool { return task == nil })
		return config, nil
	}
	return nil, nil
}

// A migration translates the tasks of a turbo.json into steps.
type migration struct {
	out   *generator
	turbo *turboConfig
	node  *nodeProject
}

// splitTask splits "web#build". The package of a plain task is "", and the root is "//".
func splitTask(id string) (pkg, script string) {
	if pkg, script, ok := strings.Cut(id, "#"); ok {
		return pkg, script
	}
	return "", id
}

func rootStep(script string) string { return "root/" + script }

func isCheck(script string) bool {
	return slices.ContainsFunc([]string{"test", "lint", "check", "typecheck", "type-check", "e2e"}, func(word string) bool {
		return strings.HasPrefix(script, word)
	})
}

func (g *generator) addTurbo(n *nodeProject, config *turboConfig) {
	m := migration{g, config, n}
	g.paragraph("The tasks of turbo.json.")
	manual := false
	for _, id := range slices.Sorted(maps.Keys(m.turbo.Tasks)) {
		task := m.turbo.Tasks[id]
		pkg, script := splitTask(id)
		switch {
		case task.Persistent || task.Interactive:
			g.note("turbo.json: left out %q, which does not end by itself", id)
			continue
		case !m.hasSteps(id):
			g.note("turbo.json: no step for %q, as no package runs that script by it", id)
			continue
		}
		args := []string{
			listArg("needs", m.needs(id)...),
			m.outputs(id),
			listArg("visible", m.dotEnvFiles(task)...),
			listArg("pass_env", m.variables(m.turbo.GlobalEnv, task.Env)...),
			listArg("unkeyed_env", m.variables(m.turbo.GlobalPassThroughEnv, task.PassThroughEnv)...),
		}
		uncached := task.Cache != nil && !*task.Cache
		if uncached {
			args = append(args, "cache = False")
		}
		verb, _, _ := strings.Cut(script, ":")
		if uncached && verb != "build" && !isCheck(script) || slices.Contains([]string{"clean", "deploy", "dev", "publish", "release", "start", "watch"}, verb) {
			args, manual = append(args, `tags = ["manual"]`), true
		}
		g.names = append(g.names, script)
		switch pkg {
		case "//":
			g.addRootScript(n, rootStep(script), script, args...)
		case "":
			running, skip := n.packagesWith(script)
			skip = append(skip, slices.DeleteFunc(running, func(name string) bool { return m.turbo.Tasks[name+"#"+script] == nil })...)
			g.add("node_script", append([]string{quote(script), "node", listArg("skip", skip...)}, args...)...)
		default:
			g.add("node_script", append([]string{quote(script), "node", listArg("only", pkg)}, args...)...)
		}
	}
	if manual {
		g.paragraph("A plain `tq run` leaves out the tasks that neither build nor check.")
		g.add("mode", `"default"`, `skip = ["manual"]`)
	}
	for _, name := range slices.Sorted(maps.Keys(n.Packages)) {
		for _, file := range []string{"turbo.json", "turbo.jsonc"} {
			file = path.Join(n.Packages[name].Dir, file)
			if n.Packages[name].Dir != "." && g.project.has(file) {
				g.note("did not carry over %q; give that package a node_script(..., only = [%q])", file, name)
			}
		}
	}
	g.note("turbo.json: inputs are not carried over, as tq observes them; variables that turbo infers for a framework, such as NEXT_PUBLIC_*, belong in pass_env")
}

// hasSteps reports whether a task of turbo.json turns into any step.
func (m migration) hasSteps(id string) bool {
	pkg, script := splitTask(id)
	switch pkg {
	case "//":
		return m.node.root.runs(script)
	case "":
		names, _ := m.node.packagesWith(script)
		return slices.ContainsFunc(names, func(name string) bool { return m.turbo.Tasks[name+"#"+script] == nil })
	}
	return m.node.Packages[pkg].runs(script)
}

// stepFor reports whether a package's script has a step.
func (m migration) stepFor(pkg, script string) bool {
	task := cmp.Or(m.turbo.Tasks[pkg+"#"+script], m.turbo.Tasks[script])
	if task == nil || task.Persistent || task.Interactive {
		return false
	}
	if pkg == "//" {
		return m.turbo.Tasks["//#"+script] != nil && m.node.root.runs(script)
	}
	return m.node.Packages[pkg].runs(script)
}

// needs translates a task's dependsOn. A dependency on a task that no package has is replaced by that
// task's own dependencies.
func (m migration) needs(id string) []string {
	needs := slices.Clone(m.node.install)
	seen := map[string]bool{}
	var add func(dependency string)
	add = func(dependency string) {
		if seen[dependency] {
			return
		}
		seen[dependency] = true
		target, upstream := strings.CutPrefix(dependency, "^")
		pkg, script := splitTask(target)
		if owner, _ := splitTask(id); pkg == "" && owner == "//" && !upstream {
			pkg = owner
		}
		running, placeholders := m.node.packagesWith(script)
		everywhere := placeholders == nil && !slices.ContainsFunc(running, func(name string) bool { return !m.stepFor(name, script) })
		switch {
		case pkg == "//" && m.stepFor(pkg, script):
			needs = append(needs, rootStep(script))
		case pkg != "" && m.stepFor(pkg, script):
			needs = append(needs, script+"/"+pkg)
		case pkg == "" && running == nil && m.turbo.Tasks[script] != nil:
			for _, next := range m.turbo.Tasks[script].DependsOn {
				if upstream && !strings.Contains(next, "#") {
					next = "^" + strings.TrimPrefix(next, "^")
				}
				add(next)
			}
		case pkg != "" || running == nil || !everywhere:
			m.out.note("turbo.json: %q does not wait for %q, which has no step in some package", id, dependency)
		case strings.HasPrefix(id, "//#"):
			needs = append(needs, script)
		case upstream:
			needs = append(needs, dependency)
		default:
			needs = append(needs, ":"+script)
		}
	}
	for _, dependency := range m.turbo.Tasks[id].DependsOn {
		add(dependency)
	}
	return needs
}

// outputs translates a task's outputs. In Turborepo a pattern may match nothing, so one list can serve
// different packages. In tq every pattern must match, so they are joined into one.
func (m migration) outputs(id string) string {
	var parents, names, exclusions []string
	for _, output := range m.turbo.Tasks[id].Outputs {
		output, exclude := strings.CutPrefix(output, "!")
		output = path.Clean(strings.TrimSuffix(strings.TrimSuffix(output, "/**/*"), "/**"))
		if rest, ok := strings.CutPrefix(output, "$TURBO_ROOT$/"); ok {
			output = "//" + rest
		}
		if exclude {
			exclusions = append(exclusions, "!"+output)
		} else if parent, name := path.Split(output); !slices.Contains(names, name) || !slices.Contains(parents, parent) {
			parents, names = append(parents, parent), append(names, name)
		}
	}
	_, script := splitTask(id)
	switch {
	case names == nil:
		return ""
	case isCheck(script):
		m.out.note("turbo.json: left out the outputs of %q: a check may not write them, and in tq a missing output fails the step", id)
		return ""
	case len(slices.Compact(slices.Clone(parents))) > 1 || slices.Contains(names, "**") || slices.Contains(names, "."):
		m.out.note(`turbo.json: the outputs of %q are "auto", as tq would want every pattern to match in every package`, id)
		return `outputs = "auto"`
	case len(names) > 1:
		names[0] = "{" + strings.Join(names, ",") + "}"
	}
	return listArg("outputs", append([]string{parents[0] + names[0]}, exclusions...)...)
}

// dotEnvFiles returns the .env files among a task's inputs: git ignores them, so a step would not see them.
func (m migration) dotEnvFiles(task *turboTask) (files []string) {
	add := func(file string) {
		if strings.HasPrefix(path.Base(file), ".env") && !strings.Contains(file, "!") {
			files = append(files, strings.Replace(file, "$TURBO_ROOT$/", "//", 1))
		}
	}
	for _, file := range m.turbo.GlobalDependencies {
		add("//" + file)
	}
	for _, input := range task.Inputs {
		if file, ok := input.(string); ok {
			add(file)
		}
	}
	return files
}

func (m migration) variables(lists ...[]string) (names []string) {
	for _, name := range slices.Concat(lists...) {
		if strings.HasPrefix(name, "!") || name == "*" {
			m.out.note("turbo.json: left out the variable pattern %q; name the variables that the step needs", name)
		} else if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
