package report

import (
	"fmt"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/value"
)

func (t *Terminal) result(r *event.Result) {
	failed := r.Status == event.Failed || r.Status == event.Unreachable
	hidden := r.Status == event.Skipped && t.HideSkipped || r.Status == event.OK && t.HideOK
	switch {
	case hidden && !t.AdHoc:
		return
	case r.Step && !r.Speaks && t.Verbosity == 0:
		// The custom resource reports for its steps, but only they can tell what differs.
		t.details(r)
		return
	case !r.Step:
		t.enter(r.Task)
	}
	if r.Part != event.Summary || r.Status == event.Skipped {
		t.diffs(r)
		line := t.paint(toneOf(r.Status), t.headline(r)+t.values(r, failed))
		if t.nameless {
			line = markMissingName(line, r)
		}
		if t.AdHoc && !r.Step {
			line = t.adHocLine(r)
		}
		t.pending.WriteString(line + "\n")
	}
	if !r.Explanation.Empty() {
		t.line(red, r.Explanation.String())
	} else if failed && r.Status == event.Failed && r.Part != event.Summary && !r.Ignored && !t.AdHoc {
		t.indented(red, "at "+oneLine(r.Task.Position))
	}
	t.reasons(r)
	if r.Ignored && r.Part != event.Item {
		t.line(cyan, "...ignoring")
	}
}

// markMissingName marks the empty brackets that a nameless result has after its status.
func markMissingName(line string, r *event.Result) string {
	if r.Delegate.Empty() {
		return strings.Replace(line, ": []", ": "+hostMark, 1)
	}
	delegate := Neutralise(oneLine(r.Delegate))
	return strings.Replace(line, ": [ -> "+delegate+"]", ": "+hostMark+" -> "+delegate, 1)
}

func (t *Terminal) details(r *event.Result) {
	t.diffs(r)
	t.reasons(r)
}

func toneOf(status event.Status) colour {
	return [...]colour{
		event.OK: green, event.Changed: yellow, event.Skipped: cyan, event.Failed: red, event.Unreachable: red,
	}[status]
}

func (t *Terminal) headline(r *event.Result) string {
	host := oneLine(r.Host)
	if !r.Delegate.Empty() {
		host += " -> " + oneLine(r.Delegate)
	}
	word := r.Status.String()
	tail := ""
	if r.Part == event.Item {
		tail = " => (item=" + oneLine(r.Label) + ")"
	}
	switch {
	case r.Status == event.Skipped:
		word = "skipping"
		if !r.SkippedBy.Empty() {
			tail += " (skipped due to " + r.SkippedBy.String() + ")"
		}
	case r.Status == event.Unreachable:
		word = "fatal"
		tail = ": UNREACHABLE!" + tail
	case r.Status == event.Failed && r.Part == event.Item:
		tail = strings.TrimPrefix(tail, " =>")
	case r.Status == event.Failed:
		word, tail = "fatal", ": FAILED!"
	}
	if r.Step {
		return fmt.Sprintf("  - %s: %s: [%s]%s", oneLine(r.Task.Name), word, host, tail)
	}
	return word + ": [" + host + "]" + tail
}

func (t *Terminal) values(r *event.Result, failed bool) string {
	values, _ := r.Values.Get().(*value.Map)
	if values == nil || !failed && !r.Speaks && t.Verbosity == 0 && !t.AdHoc {
		return ""
	}
	if r.Status == event.Skipped && !r.SkippedBy.Empty() {
		return "" // The guard's own line says more.
	}
	gathers := r.Task.Action.String() == "setup" || r.Task.Action.String() == "gather_facts"
	if gathers && t.Verbosity < 3 && !failed && !t.AdHoc {
		return "" // Facts would drown the rest.
	}
	return " => " + t.formatted(values, r.Speaks || t.Verbosity >= 3 || t.AdHoc)
}

func (t *Terminal) diffs(r *event.Result) {
	for _, diff := range r.Diffs {
		for line := range strings.Lines(diff.String()) {
			tone := map[byte]colour{'+': green, '-': red, '@': cyan}[line[0]]
			t.line(tone, strings.TrimSuffix(line, "\n"))
		}
		t.line(plain, "")
	}
}

func (t *Terminal) reasons(r *event.Result) {
	var passed []string
	for _, guard := range r.Guards {
		verdict := fmt.Sprintf("%s was %t", guard.Keyword, guard.Answer)
		passed = append(passed, verdict)
		if t.Verbosity > 0 {
			t.indented(grey, strings.TrimSpace(verdict+": "+guard.Test.String()+"\n"+guard.Output.String()))
		}
	}
	if !t.Reasons {
		return
	}
	for _, assumption := range r.Assumptions {
		t.indented(cyan, assumption.String())
	}
	if r.Status != event.Changed {
		return
	}
	if len(passed) > 0 {
		t.indented(yellow, "would run: "+strings.Join(passed, ", "))
	}
	for _, change := range r.Changes {
		t.indented(yellow, "would "+change.String())
	}
	if len(r.Notified) > 0 && r.Part != event.Item {
		t.indented(yellow, "would notify "+strings.Join(plainStrings(r.Notified), ", "))
	}
}
