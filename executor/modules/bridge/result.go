package bridge

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// parseResult finds the JSON object among other lines.
func parseResult(output []byte) (result *value.Map, after []byte) {
	lines := slices.Collect(bytes.Lines(bytes.TrimPrefix(output, []byte("\ufeff"))))
	first := slices.IndexFunc(lines,
		func(line []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(line), []byte("{")) })
	for last := len(lines) - 1; first >= 0 && last >= first; last-- {
		if bytes.HasSuffix(bytes.TrimSpace(lines[last]), []byte("}")) {
			parsed, _ := value.ParseJSON(bytes.Join(lines[first:last+1], nil)) // The caller shows what was printed.
			result, _ = parsed.(*value.Map)
			return result, bytes.TrimSpace(bytes.Join(lines[last+1:], nil))
		}
	}
	return nil, nil
}

// conclude turns what the module printed into the plan that it has carried out, or would.
// Discovered holds the facts that the bridge itself has found.
func (a bridgeArgs) conclude(node *module.Node, exit module.Exit, discovered *value.Map) (plan module.Plan, err error) {
	values, junk := parseResult(exit.Stdout)
	if values == nil {
		said := strings.TrimSpace(cmp.Or(string(exit.Stderr), string(exit.Stdout)))
		return plan, &module.Failure{
			Message: fmt.Sprintf("MODULE FAILURE: %s printed no JSON object: %s", a.Name,
				cmp.Or(said[strings.LastIndexByte(said, '\n')+1:], "it printed nothing")),
			Values: value.NewMap(3).
				Set("module_stdout", value.Text(exit.Stdout)).
				Set("module_stderr", value.Text(exit.Stderr)).
				Set("rc", value.Int(exit.Code)),
		}
	}
	if len(junk) > 0 {
		node.Warn("Module invocation had junk after the JSON data: %s", junk)
	}
	dropInternals(values)
	take := func(name string) value.Value {
		v, _ := values.Get(name)
		values.Delete(name)
		return v
	}
	for _, note := range slices.Concat(items(take("warnings")), items(take("deprecations"))) {
		node.Warn("%s", wording(note))
	}
	rc, _ := values.Get("rc")
	failed := !values.Has("failed") && !value.IsNull(rc) && value.String(rc) != "0" || flag(take("failed"))
	changed := flag(take("changed"))
	skipped := flag(take("skipped"))
	diffs := items(take("diff"))
	facts, _ := take("ansible_facts").(*value.Map)
	if discovered != nil {
		facts = facts.Clone().Update(discovered)
	}
	values.Delete("invocation")
	if values.Map("exception").Len() > 0 { // In recent releases it only repeats msg.
		values.Delete("exception")
	}
	switch {
	case failed:
		return plan, &module.Failure{
			Message: cmp.Or(values.Text("msg"), a.Name+" failed without saying why"),
			Values:  values,
			Changed: changed,
		}
	case skipped:
		return module.Skip(node, values.Text("msg")).Returning(values), nil
	case changed:
		plan = module.Change("run the module %s", a.Name)
	}
	for _, diff := range diffs {
		if sides, _ := diff.(*value.Map); sides.Len() > 0 {
			plan = plan.Showing(func() module.Diff { return diffOf(sides) })
		}
	}
	return plan.Returning(values).WithFacts(facts), nil
}

// dropInternals removes the arguments that the bridge added, wherever the module has echoed them.
func dropInternals(v value.Value) {
	switch v := v.(type) {
	case value.List:
		for _, item := range v {
			dropInternals(item)
		}
	case *value.Map:
		for _, e := range slices.Clone(v.Entries()) {
			dropInternals(e.Value)
			if strings.HasPrefix(value.String(e.Key), "_ansible_") {
				v.Remove(e.Key)
			}
		}
	}
}

func flag(v value.Value) bool { return v != nil && value.Truthy(v) }

// items reads one thing as a list of one.
func items(v value.Value) value.List {
	if list, isList := v.(value.List); isList || value.IsNull(v) {
		return list
	}
	return value.List{v}
}

// wording reads a warning in the forms of the several releases.
func wording(note value.Value) string {
	if m, isMap := note.(*value.Map); isMap {
		return cmp.Or(m.Map("event").Text("msg"), m.Text("msg"))
	}
	return value.String(note)
}

func diffOf(sides *value.Map) module.Diff {
	side := func(name string) []byte {
		switch v, _ := sides.Get(name); v := v.(type) {
		case nil, value.Null:
			return nil
		case value.Text:
			return []byte(v)
		default:
			return append(value.JSONFormat{Multiline: true, Indent: "    ", SortKeys: true}.Append(nil, v), '\n')
		}
	}
	return module.Diff{
		BeforeHeader: sides.Text("before_header"), AfterHeader: sides.Text("after_header"),
		Before: side("before"), After: append(side("after"), side("prepared")...),
	}
}
