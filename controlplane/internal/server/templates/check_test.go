package templates

import (
	"maps"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
)

func TestAnswersAreCheckedAndTyped(t *testing.T) {
	survey := []*apiv1.Question{
		{Variable: "release", Kind: TextQuestion, Pattern: `\d+|\d+\.\d+`, Max: new(int64(5))},
		{Variable: "count", Kind: IntegerQuestion, Min: new(int64(1)), Max: new(int64(9))},
		{Variable: "stage", Kind: ChoiceQuestion, Choices: []string{"test", "live"}, Default: "test"},
		{Variable: "sure", Kind: BooleanQuestion},
		{Variable: "pin", Kind: SecretQuestion, Min: new(int64(4))},
	}
	for given, want := range map[string]string{
		"release=":     "{'stage': 'test'}",
		"release=1.10": "{'release': '1.10', 'stage': 'test'}", "release=1.2\n": `release must match \d+|\d+\.\d+`, "release=123456": "release must have at most 5 characters",
		"count= 08": "{'count': 8, 'stage': 'test'}", "count=0": "count must be at least 1", "count=1.0": "count must be a whole number",
		"stage=live": "{'stage': 'live'}", "stage=Live": "stage must be one of test, live",
		"sure=no": "{'stage': 'test', 'sure': False}", "sure=perhaps": "sure must be true or false",
		"pin=æøå": "pin must have at least 4 characters", "pin=" + strings.Repeat("x", longestAnswer+1): "pin must be text of at most 16 KiB",
		"ansible_host=x": "ansible_host is not a question of this template", "stag=x": `stag is not a question of this template; did you mean "stage"?`,
	} {
		name, text, _ := strings.Cut(given, "=")
		answers, wrong := answer(survey, map[string]string{name: text})
		got := value.String(answers)
		if len(wrong) > 0 {
			got = wrong.Error()
		}
		if got != want {
			t.Errorf("%.40q: got %s, want %s", given, got, want)
		}
	}
}

func TestASecretAnswerIsDataAndNeverQuoted(t *testing.T) {
	survey := []*apiv1.Question{{Variable: "pin", Kind: SecretQuestion, Max: new(int64(12)), Pattern: `[^!]*`}}
	rapid.Check(t, func(t *rapid.T) {
		text := "{{ x }}" + rapid.String().Draw(t, "rest") + "." // A final line ending would be trimmed.
		answers, wrong := answer(survey, map[string]string{"pin": text})
		got, _ := answers.Get("pin")
		if len(wrong) == 0 && got != value.Text(text) || strings.Contains(wrong.Error(), "{{ x }}") {
			t.Errorf("got %v and %v", got, wrong)
		}
	})
}

func TestFaultyDefinitionsAreRefused(t *testing.T) {
	template := func(t *apiv1.Template) *apiv1.Template {
		t.Name = "t"
		t.Project = "p"
		t.Playbook = "site.yml"
		return t
	}
	asks := func(q *apiv1.Question) *apiv1.Template {
		q.Variable = "v"
		return template(&apiv1.Template{Survey: []*apiv1.Question{q}})
	}
	scheduled := func(s *apiv1.TemplateSchedule, survey ...*apiv1.Question) *apiv1.Template {
		return template(&apiv1.Template{Schedules: []*apiv1.TemplateSchedule{s}, Survey: survey})
	}
	for want, d := range map[string]Definition{
		"its URL is cut short": template(&apiv1.Template{
			Notifications: []*apiv1.Notification{{Url: "https://chat.test" + hiddenPath, Format: FormatSlack}},
		}),
		"a takes no !vault or !unsafe": &apiv1.VariableGroup{
			Name: "g", Variables: []*apiv1.Variable{{Name: "a", Kind: "yaml", Value: `{b: [!unsafe "{{ c }}"]}`}},
		},
		"a name is":              &apiv1.Project{Name: "../x"},
		"and not both":           &apiv1.Project{Name: "p", Git: "/srv/x", Snapshot: "s"},
		"not a private key":      &apiv1.Credential{Name: "c", Kind: "ssh_key", Secret: "ssh-ed25519 AAAA"},
		"must be one line":       &apiv1.Credential{Name: "c", Kind: "git_token", Secret: "a\nhost=elsewhere"},
		"does not start with -":  &apiv1.Credential{Name: "c", Kind: "ssh_key", User: "-oProxyCommand=x"},
		"as ssh-keyscan prints":  &apiv1.Credential{Name: "c", Kind: "ssh_key", KnownHosts: "example.com"},
		"is set twice":           &apiv1.VariableGroup{Name: "g", Variables: []*apiv1.Variable{{Name: "a", Kind: "text"}, {Name: "a", Kind: "secret"}}},
		"ports:1:":               &apiv1.VariableGroup{Name: "g", Variables: []*apiv1.Variable{{Name: "ports", Kind: "yaml", Value: "[80, }"}}},
		"within the project":     &apiv1.Template{Name: "t", Project: "p", Playbook: "../site.yml"},
		"outside the project":    template(&apiv1.Template{Inventory: []string{"/etc/hosts"}}),
		"as user:NAME":           template(&apiv1.Template{Launchers: []string{"olga"}}),
		"a wave is":              template(&apiv1.Template{Policy: &apiv1.RolloutPolicy{Waves: []string{"some"}}}),
		"http or https URL":      template(&apiv1.Template{Notifications: []*apiv1.Notification{{Url: "ftp://example.com"}}}),
		"a choice needs":         asks(&apiv1.Question{Kind: ChoiceQuestion}),
		"has no default":         asks(&apiv1.Question{Kind: SecretQuestion, Default: "x"}),
		"the default must be":    asks(&apiv1.Question{Kind: IntegerQuestion, Default: "x"}),
		"no time zone":           scheduled(&apiv1.TemplateSchedule{Cron: "@daily", TimeZone: "Europe/Atlantis"}),
		"is not a schedule":      scheduled(&apiv1.TemplateSchedule{Cron: "daily"}),
		"v needs an answer":      scheduled(&apiv1.TemplateSchedule{Cron: "@daily"}, &apiv1.Question{Variable: "v", Kind: TextQuestion, Required: true}),
		"cannot answer the secr": scheduled(&apiv1.TemplateSchedule{Cron: "@daily", Answers: map[string]string{"v": "x"}}, &apiv1.Question{Variable: "v", Kind: SecretQuestion}),
	} {
		if err := check(d); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}

func TestSchedulesKeepTheirZonesTime(t *testing.T) {
	cron := cronOf(&apiv1.TemplateSchedule{Cron: "0 9 * * *", TimeZone: "Europe/Oslo"})
	for month, hour := range map[time.Month]int{time.January: 8, time.July: 7} {
		next, err := rollout.NextRun(cron, time.Date(2030, month, 1, 0, 0, 0, 0, time.UTC))
		if err != nil || next.UTC().Hour() != hour {
			t.Errorf("in %s: got %v and %v", month, next, err)
		}
	}
}

func TestANumberInAHookKeepsItsDigits(t *testing.T) {
	request, err := parseHook([]byte(`{"answers": {"a": 2.10, "b": 1e3 , "c": 42, "d": "2.10", "e": 0.12345678901234567890}}`))
	want := map[string]string{"a": "2.10", "b": "1e3", "c": "42", "d": "2.10", "e": "0.12345678901234567890"}
	if err != nil || !maps.Equal(request.GetAnswers(), want) {
		t.Errorf("got %v and %v", request, err)
	}
}

func FuzzHookBody(f *testing.F) {
	for _, seed := range []string{``, `{"answers": {"a": 1, "b": true, "c": null}, "why_run": true}`, `{"answers": []}`, `[`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		request, err := parseHook(body)
		if (request == nil) == (err == nil) || request.GetName()+request.GetBasedOn() != "" {
			t.Errorf("got %v and %v", request, err)
		}
	})
}

func TestAPastedSecretLosesOnlyItsFinalLineEnding(t *testing.T) {
	survey := []*apiv1.Question{{Variable: "pin", Kind: SecretQuestion}}
	for given, want := range map[string]string{"pin\n": "pin", " pin \r\n": " pin ", "two\nlines\n": "two\nlines\n"} { //nolint:gocritic // As it was pasted.
		if answers, _ := answer(survey, map[string]string{"pin": given}); answers.Text("pin") != want {
			t.Errorf("%q became %q", given, answers.Text("pin"))
		}
	}
}
