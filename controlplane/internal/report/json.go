package report

import (
	"io"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

// JSON writes one object a line. Fields that are empty or false are left out.
type JSON struct{ Out io.Writer }

var compact = value.JSONFormat{Strict: true, ItemSeparator: ",", KeySeparator: ":"}

// object is the JSON of one event so far, without its closing brace.
type object []byte

func newObject(kind string) object {
	o := append(make(object, 0, 256), '{').word("event", kind).key("time")
	return time.Now().UTC().AppendFormat(o, `"2006-01-02T15:04:05.000Z"`)
}

func (o object) key(name string) object {
	if o[len(o)-1] != '{' {
		o = append(o, ',')
	}
	return append(append(append(o, '"'), name...), `":`...)
}

func (o object) set(name string, v value.Value) object { return compact.Append(o.key(name), v) }

func (o object) some(name string, v value.Value) object {
	if !value.Truthy(v) {
		return o
	}
	return o.set(name, v)
}

func (o object) word(name, word string) object { return o.some(name, value.Text(word)) }

func (o object) text(name string, text mask.Text) object { return o.word(name, text.String()) }

func (o object) flag(name string, set bool) object { return o.some(name, value.Bool(set)) }

func (o object) number(name string, n int) object { return o.set(name, value.Int(n)) }

func (o object) texts(name string, texts []mask.Text) object {
	if len(texts) == 0 {
		return o
	}
	return o.set(name, value.Texts(plainStrings(texts)))
}

// objects adds a list, whose items fill gives their fields.
func (o object) objects(name string, count int, fill func(item object, i int) object) object {
	if count == 0 {
		return o
	}
	o = append(o.key(name), '[')
	for i := range count {
		o = append(fill(append(o, '{'), i), "},"...)
	}
	return append(o[:len(o)-1], ']')
}

func (o object) task(task *event.Task) object {
	return o.text("task", task.Name).
		text("action", task.Action).
		text("position", task.Position).
		flag("handler", task.Handler)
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
		o = newObject("message").word("level", e.Level.String()).text("text", e.Text)
	case event.Recap:
		o = recapObject(e)
	default:
		return
	}
	_, _ = io.WriteString(j.Out, Neutralise(string(append(o, "}\n"...)))) // A lost reader must not stop a run half-way.
}

func resultObject(r *event.Result) object {
	guard := func(o object, i int) object {
		g := r.Guards[i]
		return o.text("keyword", g.Keyword).
			text("test", g.Test).
			text("output", g.Output).
			set("answer", value.Bool(g.Answer))
	}
	kind := "result"
	if r.Step {
		kind = "step"
	} else if r.Part == event.Item {
		kind = "item"
	}
	return newObject(kind).task(r.Task).text("host", r.Host).text("delegate", r.Delegate).text("item", r.Label).
		word("status", r.Status.String()).
		flag("changed", r.Changed).flag("ignored", r.Ignored).flag("predicted", r.Predicted).
		text("skipped_by", r.SkippedBy).
		objects("guards", len(r.Guards), guard).texts("changes", r.Changes).texts("assumptions", r.Assumptions).
		texts("diffs", r.Diffs).
		texts("notified", r.Notified).some("seconds", value.Float(r.Duration.Seconds())).some("result", r.Values.Get())
}

func recapObject(e event.Recap) object {
	host := func(o object, i int) object {
		h := e.Hosts[i]
		return o.text("host", h.Host).number("ok", h.OK).number("changed", h.Changed).
			number("unreachable", h.Unreachable).number("failed", h.Failed).number("skipped", h.Skipped).
			number("rescued", h.Rescued).number("ignored", h.Ignored).texts("handlers_never_run", h.Owed)
	}
	recap := newObject("recap").objects("hosts", len(e.Hosts), host)
	if e.More {
		return recap.flag("more", true)
	}
	return recap.number("updated", e.Updated).
		number("resources", e.Resources).
		flag("predicted", e.Predicted).
		flag("interrupted", e.Interrupted).
		some("stats", e.Stats.Get()).
		some("seconds", value.Float(e.Elapsed.Seconds()))
}
