package module

import (
	"context"
	"fmt"
	"slices"

	"github.com/musterfleet/muster/proto/value"
)

// Plan is what a module would do. The zero Plan changes nothing.
type Plan struct {
	steps   []step
	diffs   []func() Diff
	returns []func(applied bool) (*value.Map, error)
	facts   *value.Map
	// shapeDiff may be nil.
	shapeDiff func(asked bool, shown value.List) value.Value
}

type step struct {
	description   string
	path          string
	unpredictable bool
	apply         func(context.Context) error
}

// Diff is one thing before and after a change.
type Diff struct {
	BeforeHeader, AfterHeader string
	Before, After             []byte
	// Omitted says why the sides are left out. Sides over [MaxDiffSize] or with
	// a NUL byte are left out without being asked.
	Omitted string
}

// MaxDiffSize is the largest side of a diff that leaves a node.
const MaxDiffSize = 102 << 10

// Change plans one change, described as an imperative: "create directory %s".
func Change(format string, args ...any) Plan {
	return Plan{steps: []step{{description: fmt.Sprintf(format, args...)}}}
}

// Changes reports whether p would change anything.
func (p Plan) Changes() bool { return len(p.steps) > 0 }

// By says how to make the last change. A change without it is one that another
// step brings about.
func (p Plan) By(apply func(context.Context) error) Plan {
	return p.amend(func(s *step) { s.apply = apply })
}

// On names the path that the last change concerns.
func (p Plan) On(path string) Plan { return p.amend(func(s *step) { s.path = path }) }

// Unpredictable marks the last change as one that nothing on the node called for, like
// an unguarded command. Check mode skips it; a why-run predicts it.
func (p Plan) Unpredictable() Plan { return p.amend(func(s *step) { s.unpredictable = true }) }

func (p Plan) amend(edit func(*step)) Plan {
	p.steps = slices.Clone(p.steps)
	edit(&p.steps[len(p.steps)-1])
	return p
}

// And returns a plan that does p and then others.
func (p Plan) And(others ...Plan) Plan {
	for _, other := range others {
		p.steps = append(p.steps, other.steps...)
		p.diffs = append(p.diffs, other.diffs...)
		p.returns = append(p.returns, other.returns...)
		if other.shapeDiff != nil {
			p.shapeDiff = other.shapeDiff
		}
		if other.facts != nil {
			p.facts = p.facts.Clone().Update(other.facts)
		}
	}
	return p
}

// Showing adds a diff. It is computed before any change, and only under --diff.
func (p Plan) Showing(diff func() Diff) Plan {
	p.diffs = append(p.diffs, diff)
	return p
}

// Returning adds return values.
func (p Plan) Returning(values *value.Map) Plan {
	return p.Reporting(func(bool) (*value.Map, error) { return values, nil })
}

// Reporting adds return values that are computed last, and only when somebody
// will read them. Applied is false when the changes were only predicted.
func (p Plan) Reporting(report func(applied bool) (*value.Map, error)) Plan {
	p.returns = append(p.returns, report)
	return p
}

// WithFacts adds facts about the node, named as under ansible_facts in a result.
func (p Plan) WithFacts(facts *value.Map) Plan { return p.And(Plan{facts: facts}) }

// Failure is an error that carries return values.
type Failure struct {
	Message string
	Values  *value.Map
	// Changed says that the node may have changed all the same.
	Changed bool
}

func (f *Failure) Error() string { return f.Message }

// Missing is the error for something that an earlier task could have made. A
// why-run assumes that one would have, and goes on; any other run fails.
type Missing struct {
	// Err is the failure.
	Err error
	// Path is what is missing, when that is a file or a directory.
	Path string
	// What is missing, as a noun: "directory /srv/app", "user deploy".
	What string
	// Then is the change that would follow, as an imperative.
	Then string
	// Tolerated makes plain check mode go on as well, as Ansible's does.
	Tolerated bool

	plan Plan
}

// FailsWithout returns the error for a plan that cannot be applied until something
// else exists. A run that assumes it does predicts all of p.
func (p Plan) FailsWithout(missing Missing) error {
	missing.plan = p
	if p.Changes() {
		missing.Then = p.steps[0].description
	}
	return &missing
}

// predicted is the plan that follows once what is missing is there.
func (m *Missing) predicted() Plan {
	if m.Then != "" && !m.plan.Changes() {
		return Change("%s", m.Then)
	}
	return m.plan
}

func (m *Missing) Error() string { return m.Err.Error() }

// Unwrap returns the failure.
func (m *Missing) Unwrap() error { return m.Err }
