package fsattr

import (
	"context"
	"fmt"

	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// Change is one attribute that differs.
type Change struct {
	Path, Description string
	// Key names the attribute in a diff. A nil Before or After is left out of that side.
	Key           string
	Before, After value.Value
	Apply         func() error
}

// Changes is a list of differences, in the order in which to mend them.
type Changes []Change

func textChange(path, key, before, after string, apply func() error) Change {
	return Change{
		Path: path, Key: key, Before: value.Text(before), After: value.Text(after), Apply: apply,
		Description: fmt.Sprintf("change %s from %s to %s", key, before, after),
	}
}

// Plan mends the differences.
func (changes Changes) Plan() (plan module.Plan) {
	for _, c := range changes {
		plan = plan.And(
			module.Change("%s", c.Description).On(c.Path).By(func(context.Context) error { return c.Apply() }))
	}
	return plan
}

// Sides returns the maps before and after, each starting from the entries of common.
func (changes Changes) Sides(common *value.Map) *value.Map {
	before := common.Clone()
	after := common.Clone()
	for _, c := range changes {
		if c.Before != nil {
			before.Set(c.Key, c.Before)
		}
		if c.After != nil {
			after.Set(c.Key, c.After)
		}
	}
	return value.NewMap(2).Set("before", before).Set("after", after)
}

// Diff shows the differences as two JSON documents, each starting from the entries of common.
func (changes Changes) Diff(header string, common *value.Map) module.Diff {
	sides := changes.Sides(common)
	before, after := sides.Map("before"), sides.Map("after")
	format := value.JSONFormat{Multiline: true, Indent: "    ", SortKeys: true}
	return module.Diff{
		BeforeHeader: header, AfterHeader: header,
		Before: append(format.Append(nil, before), '\n'), After: append(format.Append(nil, after), '\n'),
	}
}

// Located makes each description name its path, for a task that concerns many.
func (changes Changes) Located() Changes {
	for i := range changes {
		changes[i].Description += " on " + changes[i].Path
	}
	return changes
}
