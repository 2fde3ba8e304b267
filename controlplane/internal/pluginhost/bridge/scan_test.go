package bridge

import (
	"strings"
	"testing"
)

const sample = `import os, ansible.module_utils.six as six
from ansible.module_utils.basic import (  # the usual (and more)
    AnsibleModule,
    env_fallback as fallback)
try: from ..module_utils import \
    db
from . import *
spec = dict(
    user=dict(no_log=False), password=dict(fallback=(fallback, ["PW"]), no_log=True, aliases=["pw", 'pass-word']),
    login={"options": {"token": {"no_log": True}}})
spec["key"] = dict(no_log=True)
class FilterModule:
    def filters(self):
        return {"one": one,
            # "gone": gone,
            'two': lambda x: x}
other = {"three": 3}
`

func TestScans(t *testing.T) {
	for want, got := range map[string][]string{
		"os ansible.module_utils.six ansible.module_utils.basic.AnsibleModule ansible.module_utils.basic.env_fallback a.module_utils.db a.modules.*": importsIn(sample, "a.modules"),
		"password pw pass-word token key": noLogNamesIn(sample),
		"one two":                         offeredIn(sample),
	} {
		if strings.Join(got, " ") != want {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}

func FuzzScansIgnoreLineEndings(f *testing.F) {
	f.Add(sample)
	f.Add("no_log=True from ...... import")
	f.Fuzz(func(t *testing.T, text string) {
		scan := func(text string) string { return strings.Join(append(noLogNamesIn(text), offeredIn(text)...), " ") }
		importsIn(text, "a.b")
		dos := strings.ReplaceAll(text, "\n", "\r\n")
		if !strings.Contains(text, "\r") && len(dos) < 1000 && scan(text) != scan(dos) {
			t.Errorf("found %q, and with CRLF %q", scan(text), scan(dos))
		}
	})
}
