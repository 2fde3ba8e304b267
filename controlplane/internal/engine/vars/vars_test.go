package vars

import (
	"slices"
	"testing"

	"github.com/musterfleet/muster/proto/value"
)

func parse(t *testing.T, text string) *value.Map {
	t.Helper()
	v, err := value.ParseJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return v.(*value.Map)
}

func TestRulesAgreeBetweenLayersAndFlattening(t *testing.T) {
	const weakText = `{"m": {"a": 1, "n": {"x": 1}}, "only": 1}`
	weak := parse(t, weakText)
	strong := parse(t, `{"m": {"n": {"y": 2}}}`)
	for rule, want := range map[Rule]string{Replace: "{'n': {'y': 2}}", Merge: "{'a': 1, 'n': {'x': 1, 'y': 2}}"} {
		layered, _ := (&Scope{[]Layer{strong, (*value.Map)(nil), weak}, rule}).Lookup("m")
		flat := rule.Combine(nil, weak, strong)
		if value.Repr(layered) != want || flat.Text("m") != want || !flat.Has("only") {
			t.Errorf("merge=%v: got %s and %s", rule, value.Repr(layered), value.Repr(flat))
		}
	}
	if !value.Equal(weak, parse(t, weakText)) {
		t.Error("a layer was changed")
	}
}

func TestFactsCannotSteerTheConnection(t *testing.T) {
	facts := parse(
		t,
		`{"ansible_user_id": "a", "ansible_ssh_host_key_rsa_public": "k", "ansible_hostname": "h", "ansible_local": {},
		"ansible_host": "x", "ansible_become": true, "ansible_become_exe": "x", "ansible_ssh_common_args": "x", "ansible_connection": "local",
		"ansible_ssh_host_key_checking": false, "ansible_sudo_pass": "x", "ansible_remote_tmp": "x"}`,
	)
	var store Store
	store.AddFacts(facts)
	got := store.Layer(Gathered).Names()
	if !slices.Equal(got, facts.Names()[:4]) || !slices.Equal(ConnectionFacts(facts), facts.Names()[4:]) {
		t.Errorf("kept %q", got)
	}
	if got := store.Facts().
		Names(); !slices.Equal(got, []string{"user_id", "ssh_host_key_rsa_public", "hostname", "ansible_local"}) {
		t.Errorf("ansible_facts has %q", got)
	}
}
