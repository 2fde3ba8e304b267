package bridge

import (
	"cmp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/action"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// data returns a map in which nothing waits, and in which no text is trusted.
func (c *conversation) data(v value.Value) (*value.Map, error) {
	resolved, err := c.loan.Context().Resolve(untrusted(v))
	m, _ := untrusted(resolved).(*value.Map)
	return m.Clone(), err
}

func untrusted(v value.Value) value.Value {
	return value.MapLeaves(v, func(leaf value.Value) value.Value {
		switch leaf.(type) {
		case *jinja.Template, jinja.Trusted:
			return value.Text(value.String(leaf))
		}
		return leaf
	})
}

// asDictionary is the result of a call as Ansible's actions read it.
func asDictionary(result action.Result, remarks actions.Remarks) *value.Map {
	values := result.Values.Clone().Set("changed", value.Bool(result.Changed))
	if result.Failed {
		values.Set("failed", value.Bool(true))
	}
	if result.Skipped {
		values.Set("skipped", value.Bool(true))
	}
	if result.Message != "" {
		values.Set("msg", value.Text(result.Message))
	}
	if remarks.Facts.Len()+result.Facts.Len() > 0 {
		values.Set("ansible_facts", remarks.Facts.Clone().Update(result.Facts))
	}
	if remarks.Warnings != nil {
		values.Set("warnings", value.Texts(remarks.Warnings))
	}
	var diffs value.List
	for _, diff := range remarks.Diffs {
		diffs = append(diffs, diffAsDictionary(diff))
	}
	if len(diffs) == 1 {
		values.Set("diff", diffs[0])
	} else if diffs != nil {
		values.Set("diff", diffs)
	}
	return values
}

func diffAsDictionary(diff *executorv1.Diff) *value.Map {
	if diff.GetOmitted() != "" {
		return value.NewMap(1).Set("prepared", value.Text("diff skipped: "+diff.GetOmitted()+"\n"))
	}
	return value.NewMap(4).
		Set("before_header", value.Text(diff.GetBeforeHeader())).
		Set("after_header", value.Text(diff.GetAfterHeader())).
		Set("before", value.Text(diff.GetBefore())).
		Set("after", value.Text(diff.GetAfter()))
}

// conclude turns what an action has returned or raised into the result of its task.
func conclude(engine actions.Foreign, ending string, values *value.Map) (action.Result, error) {
	take := func(name string) value.Value {
		v, _ := values.Get(name)
		values.Delete(name)
		return v
	}
	var remarks actions.Remarks
	diffs, _ := values.Get("diff")
	for _, diff := range oneOrMore(diffs) {
		if sides, _ := diff.(*value.Map); sides.Len() > 0 {
			remarks.Diffs = append(remarks.Diffs, diffOf(sides))
		}
	}
	for _, note := range slices.Concat(oneOrMore(take("warnings")), oneOrMore(take("deprecations"))) {
		said, _ := note.(*value.Map)
		remarks.Warnings = append(remarks.Warnings, cmp.Or(said.Text("msg"), value.String(note)))
	}
	remarks.Facts, _ = take("ansible_facts").(*value.Map)
	if values.Bool("_ansible_no_log") {
		engine.Hide()
	}
	engine.Remark(remarks)
	values.Delete("invocation")
	for _, name := range values.Names() {
		if strings.HasPrefix(name, "_ansible_") {
			values.Delete(name)
		}
	}

	message := values.Text("msg")
	if ending != "returned" || values.Bool("unreachable") {
		unreachable := ending == "unreachable" || values.Bool("unreachable")
		return action.Result{}, engine.GiveUp(cmp.Or(message, "the action gave no reason"), values, unreachable)
	}
	rc, _ := values.Get("rc")
	failed := values.Bool("failed") || !values.Has("failed") && !value.IsNull(rc) && value.String(rc) != "0"
	result := action.Result{Changed: values.Bool("changed"), Failed: failed, Skipped: values.Bool("skipped")}
	values.Delete("skipped")
	result.Values = values
	if !failed {
		engine.Affect(func(effects *actions.Effects) { addEffects(effects, values) })
	}
	return result, nil
}

// addEffects serves the keys by which an action changes the run, unless a core action that it has called has done so.
func addEffects(effects *actions.Effects, values *value.Map) {
	if host := values.Map("add_host"); host.Has("host_name") && effects.Hosts == nil {
		groups, _ := host.Get("groups")
		added := actions.AddedHost{Name: host.Text("host_name"), Groups: texts(groups), Vars: host.Map("host_vars")}
		effects.Hosts = append(effects.Hosts, added)
	}
	if group := values.Text("add_group"); group != "" && effects.Groups == nil {
		parents, _ := values.Get("parent_groups")
		effects.Groups = append(effects.Groups, actions.JoinedGroup{Name: group, Parents: texts(parents)})
	}
	if stats := values.Map("ansible_stats"); stats.Has("data") && effects.Stats == nil {
		aggregate := !stats.Has("aggregate") || stats.Bool("aggregate")
		effects.Stats = append(effects.Stats,
			actions.Stats{Data: stats.Map("data"), PerHost: stats.Bool("per_host"), Aggregate: aggregate})
	}
}

func oneOrMore(v value.Value) value.List {
	if list, isList := v.(value.List); isList || value.IsNull(v) {
		return list
	}
	return value.List{v}
}

func diffOf(sides *value.Map) *executorv1.Diff {
	side := func(name string) []byte {
		switch v, _ := sides.Get(name); v := v.(type) {
		case nil, value.Null:
			return nil
		case value.Text:
			return []byte(v)
		case value.Bytes:
			return v
		default:
			return append(value.JSONFormat{Multiline: true, Indent: "    ", SortKeys: true}.Append(nil, v), '\n')
		}
	}
	return &executorv1.Diff{
		BeforeHeader: sides.Text("before_header"), AfterHeader: sides.Text("after_header"),
		Before: side("before"), After: append(side("after"), side("prepared")...),
	}
}
