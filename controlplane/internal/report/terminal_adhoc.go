package report

import (
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value"
)

// adHocLine writes a result as the command `ansible` does, since scripts parse that.
func (t *Terminal) adHocLine(r *event.Result) string {
	host := t.paint(toneOf(r.Status), oneLine(r.Host))
	if t.nameless {
		host = hostMark
	}
	return host + t.paint(toneOf(r.Status), " | "+t.adHocResult(r))
}

func (t *Terminal) adHocResult(r *event.Result) string {
	values, _ := r.Values.Get().(*value.Map)
	word := [...]string{
		event.OK: "SUCCESS", event.Changed: "CHANGED", event.Skipped: "SKIPPED", event.Failed: "FAILED",
		event.Unreachable: "UNREACHABLE",
	}[r.Status]
	switch {
	case r.Status == event.Skipped:
		return word
	case r.Status == event.Unreachable && t.OneLine:
		return word + "!: " + escapeBreaks(values.Text("msg"))
	case r.Status != event.Unreachable && isCommandResult(r, values):
		return word + t.commandOutput(values)
	case r.Status == event.Failed, r.Status == event.Unreachable:
		word += "!"
	}
	if !t.OneLine {
		return word + " => " + t.formatted(values.Clone(), true)
	}
	// Its line breaks are taken out, which leaves no space after a comma.
	spread := value.JSONFormat{SortKeys: true, Multiline: true}.Append(nil, values.Clone())
	return word + " => " + strings.ReplaceAll(string(spread), "\n", "")
}

func isCommandResult(r *event.Result, values *value.Map) bool {
	action := ansiblename.Short(r.Task.Action.String())
	// A job that was left running has no output yet, and no_log leaves none.
	return slices.Contains([]string{"command", "shell", "raw"}, action) &&
		!values.Has("ansible_job_id") && !values.Has("censored")
}

func (t *Terminal) commandOutput(values *value.Map) string {
	code := "-1"
	if rc, given := values.Get("rc"); given {
		code = value.String(rc)
	}
	stdout, stderr := values.Text("stdout"), values.Text("stderr")
	if !t.OneLine {
		return " | rc=" + code + " >>\n" + stdout + stderr + values.Text("msg")
	}
	line := " | rc=" + code + " | (stdout) " + escapeBreaks(stdout)
	if stderr != "" {
		line += " (stderr) " + escapeBreaks(stderr)
	}
	return line
}

func escapeBreaks(text string) string {
	return strings.NewReplacer("\n", `\n`, "\r", `\r`).Replace(text)
}
