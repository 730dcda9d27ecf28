package classify

import (
	"strings"

	"github.com/tq/tq/actions/internal/git"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/cause"
	"github.com/tq/tq/internal/paths"
)

// gitUse is what a step did with git and its files.
type gitUse struct {
	// answered has the calls for which tq needs no record of what they read in git's folder.
	answered map[int][]git.Question
	looked   []*access.Access // without opening
	opened   bool             // some program has read the repository by itself
}

// findQuestions sorts the step's calls of git. Whatever git starts counts as part of the call.
func (c *classifier) findQuestions() {
	c.git.answered = map[int][]git.Question{}
	for i, call := range c.Trace.Calls {
		if questions, inherited := c.git.answered[call.Parent]; inherited {
			c.git.answered[i] = questions
		} else if len(call.Args) > 0 {
			command := git.CommandOf(call)
			for _, in := range c.installs {
				if call.Parent >= 0 && paths.MatchesName(in.Tool.Programs, paths.Base(c.Trace.Calls[call.Parent].Program)) {
					command = command.With(in.Tool.GitOptions)
				}
			}
			if questions, ok := questionsOf(c.seen, command); ok {
				c.git.answered[i] = questions
			}
		}
	}
}

func questionsOf(v *view.View, command git.Command) ([]git.Question, bool) {
	if command.Harmless() {
		return nil, true
	}
	co := v.Grants.Layout.Checkout
	q, ok := command.Question(co.Repository().Top)
	// It cannot be asked again in a folder that only the step had.
	if dir, inside := co.Rel(command.Dir); !ok || co.Repository().Top == "" || inside && !v.Shows(dir) {
		return nil, false
	}
	return q.WithItsBasis(), true
}

// gitPath keys a question by its answer, so that it holds in any clone. A program that only
// seeks the repository is keyed by its being there, and any other by what it reads.
func (c *classifier) gitPath(a *access.Access) {
	c.key(readset.Git.Of(readset.GitPlace))
	var ops access.Op
	for _, use := range a.Uses {
		questions, answered := c.git.answered[use.Call]
		if !answered {
			ops |= use.Ops
		}
		for _, q := range questions {
			c.key(readset.Git.Of(q.String()))
		}
		if answered {
			c.git.answered[use.Call] = nil
		}
	}
	_, inside, _ := strings.Cut(a.Path, "/.git/")
	switch {
	case inside != "" && git.IsHook(inside) && ops&access.Write != 0:
	case ops&access.Write != 0 && !a.Did(access.Denied) && !c.Trace.Isolated:
		c.err = cause.WroteForeign.Of(paths.Join(".git", inside))
	case paths.Base(a.Path) == ".git" || ops&access.Depends == 0: // in a linked work tree, a file that names this machine's folder
	case ops&access.Open != 0 && a.Exists && a.Mode.IsRegular():
		c.git.opened = c.git.opened || inside != "info/exclude" && inside != "config"
		c.gitFile(a)
	default:
		c.git.looked = append(c.git.looked, a)
	}
}

func (c *classifier) gitFile(a *access.Access) {
	if path, inside := paths.Rel(c.root, a.Path); inside {
		c.record(&c.out.Keyed, readset.File, path, a)
		return
	}
	// Another clone has a folder of its own.
	c.record(&c.out.Keyed, readset.Host, a.Path, a)
	c.key(readset.How.Of(readset.CheckoutPath))
}

func (c *classifier) finishGit() {
	for _, a := range c.git.looked {
		if c.git.opened {
			c.gitFile(a)
		}
	}
}

// UnobservedGit returns the reads of an unobserved step's calls of git. It fails if tq cannot ask one of them again.
func UnobservedGit(v *view.View, calls []access.Call) (reads []readset.Read, _ error) {
	top := v.Grants.Layout.Checkout.Repository().Top
	for _, call := range calls {
		command := git.CommandOf(call)
		questions, ok := questionsOf(v, command)
		if !ok && top != "" && paths.Within(command.Dir, top) {
			return nil, cause.GitNotKeyed.Of(strings.Join(command.Args[:min(len(command.Args), 1)], ""))
		}
		reads = append(reads, readset.Git.Of(readset.GitPlace))
		for _, q := range questions {
			reads = append(reads, readset.Git.Of(q.String()))
		}
	}
	return reads, nil
}
