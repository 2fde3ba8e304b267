package module

import (
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// These are not methods, because [Node] is part of the SDK and they are not.

// Predicting reports whether this is check mode or a why-run. It is for the few
// modules whose work cannot be planned apart from doing it, such as a request to
// a server. Those act in their plan function, unless this is true.
// One that is [Observable] must call [Act] first.
func Predicting(n *Node) bool { return n.call.GetMode() != executorv1.Mode_MODE_UNSPECIFIED }

// Diffing reports whether diffs will be shown.
func Diffing(n *Node) bool { return n.call.GetDiff() }

// Skip ends the task as skipped. A why-run notes that it has not seen the real result.
func Skip(n *Node, reason string) Plan {
	n.result.Skipped = true
	n.result.Unpredictable = n.call.GetMode() == executorv1.Mode_MODE_WHY_RUN
	return Plan{}.Returning(value.NewMap(1).Set("msg", value.Text(reason)))
}

// Hide makes a secret of text, before anything of this call's result is shown.
func Hide(n *Node, text string) { n.result.Secrets = append(n.result.Secrets, []byte(text)) }

// WhyRunning reports whether it is a why-run, which must change nothing even where check mode might.
func WhyRunning(n *Node) bool { return n.call.GetMode() == executorv1.Mode_MODE_WHY_RUN }
