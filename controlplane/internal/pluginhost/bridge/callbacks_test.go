package bridge

import "testing"

func TestACallbackThatSetsVariablesIsFound(t *testing.T) {
	for text, want := range map[string]int{
		"pass\nhost.vars['a'] = 1":             2,
		"manager.extra_vars.update(a=1)":       1,
		"manager.set_host_variable(h, 'a', 1)": 1,
		"self.vars['a'] = 1":                   0,
		"# play.vars['a'] = 1":                 0,
		"if host.vars['a'] == 1: pass":         0,
	} {
		if got := lineThatSetsVariables(text); got != want {
			t.Errorf("%q: got line %d, want %d", text, got, want)
		}
	}
}
