package console

import "testing"

func TestNamesKeepTheirCaseAndFieldsGoByTheirLabels(t *testing.T) {
	for text, want := range map[string]string{
		"the variable tok is set twice": "sentence", "there is no such page": "sentence", "a name is 1 to 64": "sentence",
		"ada is the last admin": "", "a is the last admin": "", "theo is not one of the launchers": "", "": "",
	} {
		if got := sentence(text); got != want {
			t.Errorf("%q has the class %q", text, got)
		}
	}
	for text, want := range map[string]string{
		"--gate-hosts confines gates; add --gate":    "“Hosts that gates judge” confines gates; add “Gates”",
		`"--soak" is no window; see --prometheus`:    `"--soak" is no window; see --prometheus`,
		"the credential git_token of kind git_token": "the credential git_token of kind “Git token”",
	} {
		if got := withLabels(text); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
