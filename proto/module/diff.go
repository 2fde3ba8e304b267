package module

import (
	"bytes"
	"fmt"

	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// bounded leaves out sides that are too large or binary.
func (d Diff) bounded() Diff {
	switch {
	case d.Omitted != "":
	case max(len(d.Before), len(d.After)) > MaxDiffSize:
		d.Omitted = fmt.Sprintf("larger than %d KiB", MaxDiffSize>>10)
	case bytes.IndexByte(d.Before, 0) >= 0 || bytes.IndexByte(d.After, 0) >= 0:
		d.Omitted = "binary content"
	}
	if d.Omitted != "" {
		d.Before, d.After = nil, nil
	}
	return d
}

// Value spells the diff as a registered result holds it.
func (d Diff) Value() *value.Map {
	d = d.bounded()
	sides := value.NewMap(4)
	sides.Set("before", value.Text(d.Before))
	sides.Set("after", value.Text(d.After))
	if d.BeforeHeader != "" || d.AfterHeader != "" {
		sides.Set("before_header", value.Text(d.BeforeHeader))
		sides.Set("after_header", value.Text(d.AfterHeader))
	}
	if d.Omitted != "" {
		sides.Set("omitted", value.Text(d.Omitted))
	}
	return sides
}

// ReturningDiff gives the result's `diff` a shape of the module's own. Shape is called only if the play reads the
// result, and gets the diffs that have been shown, if the task asked for any.
func (p Plan) ReturningDiff(shape func(asked bool, shown value.List) value.Value) Plan {
	p.shapeDiff = shape
	return p
}

// addDiff is for [Plan.ReturningDiff].
func (n *Node) addDiff(plan Plan, values *value.Map) {
	if plan.shapeDiff == nil || n.call.GetReply() != executorv1.Reply_REPLY_DATA {
		return
	}
	shown := value.List{}
	for _, d := range n.result.GetDiffs() {
		shown = append(shown, DiffOf(d).Value())
	}
	if diff := plan.shapeDiff(n.call.GetDiff(), shown); diff != nil {
		values.Set("diff", diff)
	}
}

// DiffOf reads a diff of a result.
func DiffOf(d *executorv1.Diff) Diff {
	return Diff{
		BeforeHeader: d.GetBeforeHeader(), AfterHeader: d.GetAfterHeader(),
		Before: d.GetBefore(), After: d.GetAfter(), Omitted: d.GetOmitted(),
	}
}
