package ansiblename

import "testing"

func TestShortStripsOnlyAnsiblesOwnPrefix(t *testing.T) {
	for name, want := range map[string]string{
		"copy":                                "copy",
		"ansible.builtin.copy":                "copy",
		"ansible.legacy.copy":                 "copy",
		"ansible.posix.mount":                 "ansible.posix.mount",
		"ansible.builtin.ansible.legacy.copy": "ansible.legacy.copy",
	} {
		if got := Short(name); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
