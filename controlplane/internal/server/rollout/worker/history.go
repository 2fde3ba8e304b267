package worker

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/mask"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
	"github.com/musterfleet/muster/proto/value"
)

// history sends each event to the server, as text and as JSON.
type history struct {
	server     *server
	secrets    *mask.Set
	reporters  report.Fanout
	terminal   *report.Terminal
	text, json strings.Builder
	redactions uint64
	// calls have no entries, so they wait for the next event.
	calls []*workerv1.CallMeasure
	// streams holds, by host, those of the tasks that are running.
	streams map[string]*streamCap
}

func newHistory(server *server, secrets *mask.Set, options *apiv1.RunOptions) *history {
	h := &history{server: server, secrets: secrets, streams: map[string]*streamCap{}}
	h.terminal = &report.Terminal{
		Out:     &h.text,
		Err:     &h.text,
		Options: report.Options{Verbosity: int(options.GetVerbosity()), Reasons: options.GetWhyRun()},
	}
	var text event.Sink = h.terminal
	if stdoutCallback(options) != "" {
		text = report.Printed{Sink: text}
	}
	h.reporters = report.Fanout{text, report.JSON{Out: &h.json}}
	return h
}

// useFormat writes results as the settings say, which are known only once the project has been read.
func (h *history) useFormat(settings *config.Settings) {
	h.terminal.YAML = settings.ShowsYAML()
	h.terminal.Pretty = settings.Results.Pretty
	h.terminal.Indent = settings.Results.Indent
}

// Emit implements [event.Sink].
func (h *history) Emit(e event.Event) {
	if call, isCall := e.(event.Call); isCall {
		h.calls = append(h.calls,
			&workerv1.CallMeasure{Name: valid(call.Name), Plugin: call.Plugin, Nanoseconds: call.Duration.Nanoseconds()})
		return
	}
	h.text.Reset()
	h.json.Reset()
	h.reporters.Emit(e)
	text := strings.ToValidUTF8(h.text.String(), "\ufffd")
	encoded := strings.TrimSuffix(h.json.String(), "\n")
	for _, entry := range entriesOf(e, text, encoded) {
		h.store(e, entry)
	}
}

func (h *history) store(e event.Event, entry *apiv1.RolloutLogEntry) {
	redactions := h.secrets.Redactions()
	out := &workerv1.Event{Entry: entry, Redactions: redactions - h.redactions}
	h.redactions = redactions
	describe(e, out)

	stream := h.streams[entry.GetHost()]
	if _, streamed := e.(event.Output); streamed {
		if stream == nil {
			stream = &streamCap{}
			h.streams[entry.GetHost()] = stream
		}
		if !stream.admit(out) {
			return
		}
	} else if stream != nil {
		delete(h.streams, entry.GetHost())
		h.send(stream.heldBack()...)
	}
	h.send(out)
}

func (h *history) send(events ...*workerv1.Event) {
	for _, e := range events {
		e.Calls, h.calls = h.calls, nil
		h.server.report(&workerv1.Report{Report: &workerv1.Report_Event{Event: e}})
	}
}

func describe(e event.Event, out *workerv1.Event) {
	entry := out.GetEntry()
	switch e := e.(type) {
	case event.TaskStart:
		entry.Task = valid(e.Task.Name)
	case event.Retry:
		entry.Host = valid(e.Host)
		entry.Task = valid(e.Task.Name)
	case event.Output:
		entry.Host = valid(e.Host)
		entry.Task = valid(e.Task.Name)
	case event.PluginRestart:
		out.Measure = &workerv1.Event_RestartedPlugin{RestartedPlugin: valid(e.Name)}
	case *event.Result:
		entry.Host = valid(e.Host)
		entry.Task = valid(e.Task.Name)
		out.Measure = &workerv1.Event_Task{Task: &workerv1.TaskMeasure{
			Status:      uint32(e.Status),
			Part:        uint32(e.Part),
			Step:        e.Step,
			Updated:     e.Resource && e.Changed && !e.Predicted,
			SkippedBy:   valid(e.SkippedBy),
			Nanoseconds: e.Duration.Nanoseconds(),
		}}
		if e.Status >= event.Failed && !e.Ignored && e.Part != event.Summary {
			values, _ := e.Values.Get().(*value.Map)
			failure := fmt.Sprintf("%.200s: %.500s", entry.GetTask(), cmp.Or(values.Text("msg"), e.Status.String()))
			if said := lastWords(values); said != "" && !strings.Contains(failure, said) {
				failure = fmt.Sprintf("%s: %.300s", strings.TrimSuffix(failure, "."), said)
			}
			out.Failure = strings.ToValidUTF8(failure, "\ufffd")
		}
	}
}

// lastWords is the line in which a command that failed most likely says why.
func lastWords(result *value.Map) string {
	said := cmp.Or(strings.TrimSpace(result.Text("stderr")), strings.TrimSpace(result.Text("stdout")))
	return said[strings.LastIndexByte(said, '\n')+1:]
}
