package config

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// load reads an ansible.cfg under no variables but those given as NAME=text.
func load(t *testing.T, file string, variables ...string) *Settings {
	t.Helper()
	t.Chdir(t.TempDir())
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "ANSIBLE_") {
			t.Setenv(name, "")
		}
	}
	for _, pair := range variables {
		name, text, _ := strings.Cut(pair, "=")
		t.Setenv(name, text)
	}
	if err := os.WriteFile("ansible.cfg", []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	settings, err := Load()
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ file, variable, want string }{
		{file: "[defaults]\njinja2_extensions = jinja2.ext.do, jinja2.ext.loopcontrols\n"},
		{file: "[defaults]\njinja2_extensions = jinja2.ext.do,jinja2.ext.i18n\n", want: "ansible.cfg:2: "},
		{file: "[defaults]\nyaml_valid_extensions = .json, .yaml, .yml\n"},
		{file: "[defaults]\nyaml_valid_extensions: .yml\n", want: "ansible.cfg:2: "},
		{file: "[defaults]\nremote_user = a\n[paramiko_connection]\nremote_user = b\n", want: "ansible.cfg:4: "},
		{file: "[defaults]\nplaybook_vars_root = all\n", variable: "ANSIBLE_PLAYBOOK_VARS_ROOT=top"},
		{variable: "ANSIBLE_PLAYBOOK_VARS_ROOT=bottom", want: "ANSIBLE_PLAYBOOK_VARS_ROOT"},
		{file: "[hashi_vault_collection]\nurl = x\n[callback_json]\nindent = 2\n[defaults]\nfacts_modules =\n"},
		{file: "[su_become_plugin]\npassword = hunter2\n", want: "[su_become_plugin] password"},
	} {
		err := load(t, c.file, strings.Fields(c.variable)...).Unsupported
		if (err != nil) != (c.want != "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q with %q: got %v, want %q", c.file, c.variable, err, c.want)
		}
	}
}

func TestSignaturesStopOnlyInstalls(t *testing.T) {
	const file = "[galaxy]\ngpg_keyring = keys\n"
	if s := load(t, file); s.Unsupported != nil || s.Galaxy.Unsupported == nil {
		t.Errorf("for runs %v, for installs %v", s.Unsupported, s.Galaxy.Unsupported)
	}
	if err := load(t, file+"disable_gpg_verify = yes\n").Galaxy.Unsupported; err != nil {
		t.Error(err)
	}
}

func TestBecomeSectionsReachARollout(t *testing.T) {
	const file = "[privilege_escalation]\nbecome_user = all\nbecome_exe = general\n" +
		"[sudo_become_plugin]\nuser = own\nflags = -E\npassword = hunter2\n"
	here := load(t, file, "ANSIBLE_BECOME_FLAGS=-i")
	there := Defaults()
	if err := there.ApplyCarried(here.Carried); err != nil {
		t.Fatal(err)
	}
	for _, s := range []*Settings{here, there} {
		got := []BecomeMethod{s.Method("sudo"), s.Method("su")}
		if want := []BecomeMethod{{"own", "general", "-i"}, {"all", "general", "-i"}}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	if here.BecomePassword != "hunter2" || strings.Contains(strings.Join(here.Carried, " "), "hunter2") {
		t.Errorf("the password is %q, and %q is carried", here.BecomePassword, here.Carried)
	}
}

func TestHomeMovesTheDefaultPaths(t *testing.T) {
	if got := load(t, "[defaults]\nhome = /opt/state\n").RolesPath[0]; got != "/opt/state/roles" {
		t.Errorf("roles are in %s", got)
	}
}
