package outline

import (
	"errors"
	"fmt"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
)

// Support says by what means a task runs.
type Support string

// The means.
const (
	Native    Support = "native"
	Bridged   Support = "bridged"
	CannotRun Support = "cannot run"
)

func (b builder) support(t *playbook.Task, step *Step) {
	if t.Entry != nil && t.Entry.Bridged != "" {
		step.Bridged = []string{b.hide(t.Entry.Bridged)}
	}
	for _, function := range b.pythonFunctions(t) {
		note := b.hide("the Python " + function + "; the control plane needs Python")
		if !slices.Contains(step.Bridged, note) {
			step.Bridged = append(step.Bridged, note)
		}
	}
	switch fault := b.ahead.Faults[t]; {
	case fault != nil:
		step.Support = CannotRun
		step.Fault = b.hide(fault.Message)
		if fault.Pos.File != nil && fault.Pos.File != t.Pos.File {
			step.Fault += " (" + b.name(fault.Pos.String()) + ")"
		}
		step.Remedy = b.hide(fault.Hint)
		if step.Remedy == "" && errors.Is(fault, playbook.ErrUnknownFunction) {
			step.Remedy = "install the collection or the plugin that has it, and Ansible if it is written in Python"
		}
	case step.Bridged != nil:
		step.Support = Bridged
	default:
		step.Support = Native
	}
}

// pythonFunctions names the filters, tests and lookups of a task that run through the bridge.
func (b builder) pythonFunctions(t *playbook.Task) (functions []string) {
	var lookups []string
	if t.Loop != nil && t.Loop.Lookup != "" {
		lookups = append(lookups, t.Loop.Lookup)
	}
	t.Templates(func(template playbook.Analysable) {
		uses, _ := template.Uses() // The compiler has reported one that does not parse.
		functions = append(functions, b.env.Bridged(uses)...)
		for _, lookup := range uses.Lookups {
			lookups = append(lookups, lookup.Name)
		}
	})
	for _, name := range lookups {
		if b.ahead.LookupInPython(name) {
			functions = append(functions, "lookup "+name)
		}
	}
	return functions
}

// supportSummary counts the tasks of each kind.
func (o Outline) supportSummary() string {
	counts := map[Support]int{}
	o.eachStep(func(step Step) { counts[step.Support]++ })
	return fmt.Sprintf("tasks: %d native, %d bridged, %d that cannot run\n", counts[Native], counts[Bridged],
		counts[CannotRun])
}
