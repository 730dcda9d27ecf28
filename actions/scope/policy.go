package scope

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Request holds all that a decision depends on.
type Request struct {
	Getenv func(string) string
	// ReadFile reads the event file of GitHub Actions.
	ReadFile func(string) ([]byte, error)
	// DefaultBranch is the WORKSPACE's, which beats the provider's.
	DefaultBranch string
	// From names more scopes to take from. It counts only on a person's machine.
	From    []string
	NoCache bool
}

// A Policy says what a run may do with results.
type Policy struct {
	// Take lists the scopes to look in, in order.
	Take []Scope
	// Write is the scope of new results, or "" if none are kept.
	Write Scope
	CI    bool
	// Row is one line for people: who this is, what it takes, where it writes.
	Row string
	// DefaultBranch is the WORKSPACE's, else the provider's, else "".
	DefaultBranch string
	// Commit and RunURL are the provider's, or "".
	Commit, RunURL string
	// GitHub is true in GitHub Actions.
	GitHub bool
}

// A place is where a run stands: its row of the table.
type place struct {
	who    string
	write  Scope
	advice string
}

// Decide returns the policy for a run. Beside the providers' variables it reads
// TQ_CI, which overrules them, and TQ_CACHE.
func Decide(request Request) (Policy, error) {
	job := findJob(request)
	policy := Policy{
		DefaultBranch: cmp.Or(request.DefaultBranch, job.defaultBranch),
		Commit:        job.commit,
		RunURL:        job.runURL,
		GitHub:        job.provider == gitHubActions,
	}
	at := job.place(policy.DefaultBranch)
	if stated := request.Getenv("TQ_CI"); stated != "" {
		var err error
		if at, err = job.statedPlace(stated, policy.DefaultBranch); err != nil {
			return Policy{}, err
		}
	}
	take, err := takes(at.write, request.From)
	if err != nil {
		return Policy{}, err
	}
	useCache, err := strconv.ParseBool(cmp.Or(request.Getenv("TQ_CACHE"), "1"))
	if err != nil {
		return Policy{}, fmt.Errorf("TQ_CACHE is %q: set it to 0 to take no results, or unset it", request.Getenv("TQ_CACHE"))
	}
	if useCache && !request.NoCache {
		policy.Take = take
	} else {
		at.who += ", cache off"
	}
	policy.Write, policy.CI = at.write, at.write != Local
	policy.Row = at.row(policy.Take)
	if policy.CI && len(request.From) > 0 {
		policy.Row += "; --from does not count in CI"
	}
	return policy, nil
}

// takes returns the scopes that the writer of own may take from.
func takes(own Scope, from []string) ([]Scope, error) {
	take := []Scope{own}
	for _, text := range from {
		s, err := Parse(text)
		if err != nil {
			return nil, fmt.Errorf("--from: %w", err)
		}
		if own == Local && s != Trusted && !slices.Contains(take, s) {
			take = append(take, s)
		}
	}
	if own == "" || own == Trusted {
		return nil, nil
	}
	return append(take, Trusted), nil
}

// statedPlace reads TQ_CI. It is often filled from a provider's variable, so it cannot make a merge queue
// or the default branch take results.
func (j job) statedPlace(stated, defaultBranch string) (place, error) {
	switch stated {
	case "off":
		return onOwnMachine(), nil
	case "master":
		return place{who: "CI on the default branch, by TQ_CI", write: Trusted}, nil
	}
	s, err := Parse(stated)
	if err != nil || s == Trusted || s == Local {
		return place{}, fmt.Errorf("TQ_CI is %q: set it to master, pr/NUMBER, branch/NAME or off", stated)
	}
	if j.inMergeQueue() {
		return j.place(defaultBranch), nil
	}
	if branch, ok := strings.CutPrefix(stated, "branch/"); ok && isDefault(branch, defaultBranch) {
		return unplaced("TQ_CI gives the default branch as " + stated), nil
	}
	return place{who: "CI on " + stated + ", by TQ_CI", write: s}, nil
}

func onOwnMachine() place { return place{who: "your machine", write: Local} }

func isDefault(branch, defaultBranch string) bool {
	if defaultBranch == "" {
		return branch == "master" || branch == "main"
	}
	return branch == defaultBranch
}

func (j job) inMergeQueue() bool {
	return j.mergeQueue || strings.HasPrefix(j.branch, "gh-readonly-queue/")
}

// place tests for a merge queue, a pull request and a tag first, as each can
// show the default branch's name.
func (j job) place(defaultBranch string) place {
	onDefault := isDefault(j.branch, defaultBranch)
	if onDefault && j.ownBranch {
		j.pullRequest, j.pullNumber = false, ""
	}
	switch {
	case j.provider == "":
		return onOwnMachine()
	case j.unread:
		return unplaced("it does not read the variables of " + j.provider)
	case j.inMergeQueue():
		return place{who: j.provider + " on a merge queue"}
	case isNumber(j.pullNumber):
		return place{who: j.provider + " on pull request " + j.pullNumber, write: Scope("pr/" + j.pullNumber)}
	case j.pullRequest || j.pullNumber != "":
		return unplaced(j.provider + " gives no number for the pull request")
	case j.tag:
		return place{who: j.provider + " on a tag"}
	case !isBranchName(j.branch):
		return unplaced(j.provider + " names no branch")
	case !onDefault:
		return place{who: j.provider + " on branch " + j.branch, write: Scope("branch/" + j.branch)}
	case !j.pushOrSchedule:
		return unplaced(fmt.Sprintf("the %s event %q may run code that is not on %s", j.provider, j.event, j.branch))
	}
	return place{who: j.provider + " on the default branch " + j.branch, write: Trusted}
}

func unplaced(why string) place {
	return place{
		who:    "CI that tq cannot place (" + why + ")",
		advice: "; set TQ_CI to master, pr/NUMBER, branch/NAME or off",
	}
}

func (p place) row(take []Scope) string {
	taken, written := "nothing", "nothing"
	for i, s := range take {
		if i == 0 {
			taken = "from " + string(s)
		} else {
			taken += ", then " + string(s)
		}
	}
	if p.write != "" {
		written = "to " + string(p.write)
	}
	return p.who + ": takes " + taken + "; writes " + written + p.advice
}
