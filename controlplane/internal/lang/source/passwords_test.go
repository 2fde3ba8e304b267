package source

import (
	"strings"
	"testing"

	"github.com/musterfleet/muster/proto/mask"
)

func TestPasswordsAreHiddenAsTheyAreWritten(t *testing.T) {
	for line, want := range map[string]string{
		"web1 ansible_become_password=a7 ansible_user":      "web1 ansible_become_password=§ ansible_user",
		"web1 ansible_ssh_pass=two words port=22":           "web1 ansible_ssh_pass=§ port=22",
		`web1 ansible_password="never closed`:               "web1 ansible_password=§",
		"  ansible_password: @a: b":                         "  ansible_password: §",
		`{"ansible_password": "a, b", ansible_sudo_pass: c`: `{"ansible_password": §, ansible_sudo_pass: §`,
		`ansible_password: "{{ vaulted }}"`:                 `ansible_password: "{{ vaulted }}"`,
		"when: ansible_password == other":                   "when: ansible_password == other",
	} {
		if got, _ := hidePasswords(line); got != strings.ReplaceAll(want, "§", mask.Placeholder) {
			t.Errorf("%s gives %s", line, got)
		}
	}
}
