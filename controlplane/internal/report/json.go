package report

import (
	"io"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

// JSON writes one object a line. Fields that are empty or false are left out.
type JSON struct{ Out io.Writer }

// object builds the JSON of one event.
type object struct{ *value.Map }

func newObject(kind string) object {
	return object{value.NewMap(8).Set("event", value.Text(kind)).Set("time", value.Text(time.Now().UTC().Format("2006-01-02T15:04:05.000Z")))}
}

func (o object) some(name string, v value.Value) object {
	if value.Truthy(v) {
		o.Set(name, v)
	}
	return o
}

func (o object) text(name string, text mask.Text) object {
	return o.some(name, value.Text(text.String()))
}
func (o object) flag(name string, set bool) object { return o.some(name, value.Bool(set)) }
func (o object) texts(name string, texts []mask.Text) object {
	return o.some(name, value.Texts(strs(texts)))
}

func (o object) number(name string, n int) object {
	o.Set(name, value.Int(n))
	return o
}

func (o object) task(task *event.Task) object {
	return o.text("task", task.Name).text("action", task.Action).text("position", task.Position).flag("handler", task.Handler)
}

// Emit implements [event.Sink].
func (j JSON) Emit(e event.Event) {
	var o object
	switch e := e.(type) {
	case event.PlayStart:
		o = newObject("play").text("play", e.Name).number("hosts", e.Hosts)
	case event.TaskStart:
		o = newObject("task").task(e.Task)
	case *event.Result:
		o = resultObject(e)
	case event.Retry:
		o = newObject("retry").task(e.Task).text("host", e.Host).number("left", e.Left)
	case event.Included:
		o = newObject("included").text("name", e.Name).text("item", e.Label).texts("hosts", e.Hosts)
	case event.Output:
		if e.Text.Empty() {
			return
		}
		o = newObject("output").text("host", e.Host).flag("stderr", e.Stderr).text("text", e.Text)
	case event.Message:
		o = newObject("message").some("level", value.Text(e.Level.String())).text("text", e.Text)
	case event.Recap:
		o = recapObject(e)
	default:
		return
	}
	line := value.JSONFormat{Strict: true, ItemSeparator: ",", KeySeparator: ":"}.Append(nil, o.Map)
	_, _ = io.WriteString(j.Out, Neutralise(string(line))+"\n") // A lost reader must not stop a run half-way.
}

func resultObject(r *event.Result) object {
	var guards value.List
	for _, g := range r.Guards {
		guards = append(guards, object{&value.Map{}}.text("keyword", g.Keyword).text("test", g.Test).text("output", g.Output).Set("answer", value.Bool(g.Answer)))
	}
	kind := "result"
	if r.Step {
		kind = "step"
	} else if r.Part == event.Item {
		kind = "item"
	}
	return newObject(kind).task(r.Task).text("host", r.Host).text("delegate", r.Delegate).text("item", r.Label).
		some("status", value.Text(r.Status.String())).flag("changed", r.Changed).flag("ignored", r.Ignored).flag("predicted", r.Predicted).
		text("skipped_by", r.SkippedBy).some("guards", guards).texts("changes", r.Changes).texts("assumptions", r.Assumptions).
		texts("diffs", r.Diffs).texts("notified", r.Notified).some("seconds", value.Float(r.Duration.Seconds())).some("result", r.Values.Get())
}

func recapObject(e event.Recap) object {
	hosts := value.List{}
	for _, h := range e.Hosts {
		hosts = append(hosts, object{&value.Map{}}.text("host", h.Host).number("ok", h.OK).number("changed", h.Changed).
			number("unreachable", h.Unreachable).number("failed", h.Failed).number("skipped", h.Skipped).
			number("rescued", h.Rescued).number("ignored", h.Ignored).texts("handlers_never_run", h.Owed).Map)
	}
	return newObject("recap").some("hosts", hosts).number("updated", e.Updated).number("resources", e.Resources).
		flag("predicted", e.Predicted).flag("interrupted", e.Interrupted).some("stats", e.Stats.Get()).some("seconds", value.Float(e.Elapsed.Seconds()))
}
