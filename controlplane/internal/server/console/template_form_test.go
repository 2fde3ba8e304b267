package console

import (
	"maps"
	"net/url"
	"strings"
	"testing"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// A field that the form does not read would be lost whenever somebody saved a template.
func TestTheFormReadsEveryFieldOfAPolicy(t *testing.T) {
	values := url.Values{}
	for name, text := range map[string]string{
		"waves": "1, 50%", "max_failures": "1", "soak": "1m", "rollback": "undo.yml",
		"approval": "APPROVAL_ANYONE", "on_failure": "REACTION_PAUSE", "grace": "1m", "delegates": "lb",
		"gates": "up > 0", "gate_delay": "1m", "gate_interval": "1m", "gate_failures": "1", "gate_errors": "1",
		"gate_hosts": "web", "spread": "zone", "by": "region", "max_per": "rack=1", "windows": "09:00-17:00",
		"supersede": "true", "task_timeout": "1m", "wave_timeout": "1h", "stall_after": "1m",
	} {
		values.Set(name, text)
	}
	f := form{values: values, fault: new(error)}
	policy := readPolicy(f).ProtoReflect()
	if f.err() != nil {
		t.Fatal(f.err())
	}
	fields := policy.Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); !policy.Has(field) {
			t.Errorf("%s is not set; add it to readPolicy, to template_form.templ and to this test", field.Name())
		}
	}
}

func TestTheAnswersOfAScheduleComeBackFromTheFormAsTheyWere(t *testing.T) {
	answers := map[string]string{
		"plain": "a = b", "lines": "one\r\ntwo\n", "padded": " a ", "quoted": `"a"`, "half": `"a`, "letter": `'a'`, "empty": "",
	}
	values := url.Values{"cron": {"@daily"}, "answers": {strings.Join(pairs(answers), "\r\n")}}
	f := form{values: values, fault: new(error)}
	read := &apiv1.Definitions{}
	new(visit).readTemplate(f, "site", read)
	if got := read.GetTemplates()[0].GetSchedules()[0].GetAnswers(); f.err() != nil || !maps.Equal(got, answers) {
		t.Errorf("want %q, got %q and the error %v", answers, got, f.err())
	}
}
