package outline

import (
	"fmt"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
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
	t.Templates(func(template playbook.Analysable) {
		uses, _ := template.Uses() // The compiler has reported one that does not parse.
		for _, function := range b.env.Bridged(uses) {
			note := b.hide("the Python " + function + "; the control plane needs Python")
			if !slices.Contains(step.Bridged, note) {
				step.Bridged = append(step.Bridged, note)
			}
		}
	})
	switch {
	case t.Fault != nil:
		step.Support = CannotRun
		step.Remedy = b.hide(source.At(t.Pos, t.Fault).Hint)
	case step.Bridged != nil:
		step.Support = Bridged
	default:
		step.Support = Native
	}
}

// supportSummary counts the tasks of each kind.
func (o Outline) supportSummary() string {
	counts := map[Support]int{}
	var tally func(steps []Step)
	tally = func(steps []Step) {
		for _, step := range steps {
			counts[step.Support]++
			tally(slices.Concat(step.Steps, step.Rescue, step.Always, step.Handlers))
		}
	}
	for _, play := range o.Plays {
		tally(slices.Concat(play.Steps, play.Handlers))
	}
	return fmt.Sprintf("tasks: %d native, %d bridged, %d that cannot run\n", counts[Native], counts[Bridged],
		counts[CannotRun])
}
