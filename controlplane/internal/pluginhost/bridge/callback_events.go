package bridge

import (
	"regexp"

	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

// callbackEvents puts events in the form that callbacks.py reads. It sees nothing that is not masked.
type callbackEvents struct {
	check bool
	tasks map[*event.Task]*value.Map
}

func shown(text mask.Text) value.Value { return value.Text(text.String()) }

func allShown(all []mask.Text) value.List {
	list := make(value.List, len(all))
	for i, text := range all {
		list[i] = shown(text)
	}
	return list
}

// describe returns nil for an event that callbacks have no method for.
func (c *callbackEvents) describe(e event.Event) *value.Map {
	of := func(kind string) *value.Map { return value.NewMap(4).Set("kind", value.Text(kind)) }
	switch e := e.(type) {
	case event.PlayStart:
		return of("play").Set("name", shown(e.Name)).Set("hosts", allShown(e.Names)).
			Set("free", value.Bool(e.Free)).Set("check", value.Bool(c.check))
	case event.TaskStart:
		return of("task").Set("task", c.task(e.Task))
	case *event.Result:
		if e.Step { // The custom resource reports for its steps.
			return nil
		}
		return c.result(of("result"), e)
	case event.Retry:
		return of("retry").Set("task", c.task(e.Task)).Set("host", shown(e.Host)).Set("left", value.Int(e.Left))
	case event.Included:
		return of("include").Set("name", shown(e.Name)).Set("label", shown(e.Label)).Set("hosts", allShown(e.Hosts))
	case event.Recap:
		return recap(of("recap"), e)
	}
	return nil
}

var column = regexp.MustCompile(`(:\d+):\d+$`)

func (c *callbackEvents) task(task *event.Task) *value.Map {
	if c.tasks == nil {
		c.tasks = map[*event.Task]*value.Map{}
	}
	if c.tasks[task] == nil {
		c.tasks[task] = value.NewMap(5).
			Set("id", value.Int(len(c.tasks))).
			Set("name", shown(task.Name)).
			Set("role", shown(task.Role)).
			Set("action", shown(task.Action)).
			Set("position", value.Text(column.ReplaceAllString(task.Position.String(), "$1"))).
			Set("handler", value.Bool(task.Handler))
	}
	return c.tasks[task]
}

func (c *callbackEvents) result(described *value.Map, e *event.Result) *value.Map {
	masked, _ := e.Values.Get().(*value.Map)
	values, _ := untrusted(masked.Clone()).(*value.Map)
	values.Set("changed", value.Bool(e.Changed))
	parts := map[event.Part]value.Text{event.Whole: "whole", event.Item: "item", event.Summary: "summary"}
	return described.
		Set("task", c.task(e.Task)).
		Set("host", shown(e.Host)).
		Set("delegate", shown(e.Delegate)).
		Set("part", parts[e.Part]).
		Set("label", shown(e.Label)).
		Set("status", value.Text(e.Status.String())).
		Set("ignored", value.Bool(e.Ignored)).
		Set("predicted", value.Bool(e.Predicted)).
		Set("speaks", value.Bool(e.Speaks)).
		Set("diffs", allShown(e.Diffs)).
		Set("notified", allShown(e.Notified)).
		Set("values", values)
}

// recap uses the names of the counters of Ansible's AggregateStats.
func recap(described *value.Map, e event.Recap) *value.Map {
	hosts := value.NewMap(len(e.Hosts))
	for _, h := range e.Hosts {
		hosts.Set(h.Host.String(), value.NewMap(7).
			Set("ok", value.Int(h.OK)).
			Set("changed", value.Int(h.Changed)).
			Set("dark", value.Int(h.Unreachable)).
			Set("failures", value.Int(h.Failed)).
			Set("skipped", value.Int(h.Skipped)).
			Set("rescued", value.Int(h.Rescued)).
			Set("ignored", value.Int(h.Ignored)))
	}
	custom, _ := e.Stats.Get().(*value.Map)
	return described.Set("hosts", hosts).Set("custom", untrusted(custom.Clone()))
}
