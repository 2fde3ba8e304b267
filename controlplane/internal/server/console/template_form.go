package console

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	"github.com/musterfleet/muster/controlplane/internal/server/templates"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// parsedFields are those whose text a template cannot hold if it is wrong.
var parsedFields = []string{
	"soak", "gates", "compare", "gate_delay", "gate_interval", "gate_failures", "gate_errors", "grace", "task_timeout",
	"wave_timeout", "stall_after",
}

func (v *visit) readTemplate(f form, name string, into *apiv1.Definitions) {
	t := &apiv1.Template{
		Name:        name,
		Description: f.text("description"),
		Project:     f.text("project"),
		Playbook:    f.text("playbook"),
		Inventory:   f.lines("inventory"),
		Limit:       f.text("limit"),
		Tags:        f.split("tags", ","),
		SkipTags:    f.split("skip_tags", ","),
		Groups:      f.values["groups"],
		Credentials: f.values["credentials"],
		Become:      f.flag("become"),
		Diff:        f.flag("diff"),
		Stream:      f.flag("stream"),
		Policy:      readPolicy(f),
		Launchers:   f.lines("launchers"),
		Webhook:     f.text("webhook"),
	}
	for _, row := range f.rows("variable", "label", "help", "default", "choices", "min", "max", "pattern") {
		t.Survey = append(t.Survey, readQuestion(row))
	}
	for _, row := range f.rows("cron", "time_zone", "answers") {
		s := &apiv1.TemplateSchedule{
			Cron:     row.text("cron"),
			TimeZone: row.text("time_zone"),
			WhyRun:   row.flag("why_run"),
			Answers:  map[string]string{},
		}
		for _, line := range row.lines("answers") {
			variable, answer, isPair := strings.Cut(line, "=")
			s.Answers[strings.TrimSpace(variable)] = readAnswer(answer)
			if !isPair {
				f.fail("write each answer of a schedule as NAME=VALUE")
			}
		}
		t.Schedules = append(t.Schedules, s)
	}
	for _, row := range f.rows("url") {
		t.Notifications = append(t.Notifications, &apiv1.Notification{
			Url:        row.text("url"),
			Credential: row.text("signed_by"),
			Format:     row.text("format"),
			Events:     row.split("events", ","),
		})
	}
	into.Templates = append(into.Templates, t)
}

// readQuestion passes over the fields that the form hides for the chosen kind.
func readQuestion(row form) *apiv1.Question {
	q := &apiv1.Question{
		Variable: row.text("variable"),
		Kind:     row.text("kind"),
		Label:    row.text("label"),
		Help:     row.text("help"),
		Required: row.flag("required"),
	}
	if q.GetVariable() == "" {
		row.fail("a question needs a “Variable”; name one, or remove the question")
	}
	if q.GetKind() != templates.SecretQuestion {
		q.Default = row.exact("default")
	}
	switch q.GetKind() {
	case templates.ChoiceQuestion:
		q.Choices = row.lines("choices")
	case templates.TextQuestion, templates.SecretQuestion:
		q.Pattern = row.exact("pattern")
		fallthrough
	case templates.IntegerQuestion:
		q.Min = row.integer("min", "“Least value or length”")
		q.Max = row.integer("max", "“Most”")
	}
	return q
}

func readPolicy(f form) *apiv1.RolloutPolicy {
	p := &apiv1.RolloutPolicy{
		Waves:            f.split("waves", ","),
		MaxFailures:      f.text("max_failures"),
		Soak:             f.span("soak", "“Soak”"),
		RollbackPlaybook: f.text("rollback"),
		Approval:         apiv1.Approval(apiv1.Approval_value[f.text("approval")]),
		OnFailure:        apiv1.Reaction(apiv1.Reaction_value[f.text("on_failure")]),
		GateDelay:        f.span("gate_delay", "“First sample after”"),
		GateInterval:     f.span("gate_interval", "“Time between samples”"),
		GateFailureLimit: *cmp.Or(f.count("gate_failures", "“Samples that may fail”"), new(uint32)),
		GateErrorLimit:   f.count("gate_errors", "“Unanswered queries in a row”"),
		Grace:            f.span("grace", "“Wait for an absent node”"),
		Delegates:        f.text("delegates"),
		GateHosts:        f.text("gate_hosts"),
		Spread:           f.text("spread"),
		By:               f.text("by"),
		MaxPer:           f.split("max_per", ","),
		Windows:          f.lines("windows"),
		Supersede:        f.flag("supersede"),
		TaskTimeout:      f.span("task_timeout", "“Limit of a task”"),
		WaveTimeout:      f.span("wave_timeout", "“Limit of a wave”"),
		StallAfter:       f.span("stall_after", "“Report a stall after”"),
	}
	for _, line := range f.lines("gates") {
		if condition, err := gate.Parse(line); err != nil {
			f.fail("%s", err)
		} else {
			p.Gates = append(p.Gates, condition)
		}
	}
	for _, line := range f.lines("compare") {
		if comparison, err := gate.ParseComparison(line); err != nil {
			f.fail("%s", err)
		} else {
			p.Gates = append(p.Gates, comparison)
		}
	}
	return p
}

// gateLines lists either the comparisons with a control group, or the gates that have a threshold.
func gateLines(p *apiv1.RolloutPolicy, comparisons bool) (lines []string) {
	for _, condition := range p.GetGates() {
		if (condition.GetTolerance() != nil) == comparisons {
			lines = append(lines, strings.ReplaceAll(gate.Describe(condition), "\n", " "))
		}
	}
	return lines
}

func pairs(answers map[string]string) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(answers)) {
		lines = append(lines, name+"="+writeAnswer(answers[name]))
	}
	return lines
}

// writeAnswer quotes one that a line of the form would not give back as it is.
func writeAnswer(answer string) string {
	if strings.ContainsAny(answer, "\r\n") || readAnswer(answer) != answer {
		return strconv.Quote(answer)
	}
	return answer
}

func readAnswer(text string) string {
	text = strings.TrimSpace(text)
	if unquoted, err := strconv.Unquote(text); err == nil && strings.HasPrefix(text, `"`) {
		return unquoted
	}
	return text
}
