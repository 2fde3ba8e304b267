package selinux

import (
	"strings"
	"testing"
)

func TestTheLastRuleForATargetAndKindCounts(t *testing.T) {
	lines := []string{
		"# /a system_u:object_r:comment_t:s0",
		"/a\tsystem_u:object_r:first_t:s0",
		"/a    root:object_r:all_t:s0-s0:c0.c1023",
		"/a -- system_u:object_r:file_t",
		"/a -d <<none>>",
		"",
	}
	for fileType, want := range map[string]label{
		"a": {user: "root", kind: "all_t", level: "s0-s0:c0.c1023"},
		"f": {user: "system_u", kind: "file_t"},
		"d": {kind: unlabelled},
		"l": {},
	} {
		if got := findRule(lines, "/a", fileType); got != want {
			t.Errorf("ftype %s has %+v, want %+v", fileType, got, want)
		}
	}
}

func TestEveryKernelMustAgreeOnSELinux(t *testing.T) {
	const on, off = "args=\"ro enforcing=0\"\ntitle=\"selinux=0\"\n", "args=\"ro selinux=0\"\n"
	for entries, want := range map[string]string{
		on + on: "enabled", off: "disabled", on + off + on: "<inconsistent>", "": "<inconsistent>",
	} {
		if got := stateAtBoot(entries); got != want {
			t.Errorf("%q is %s, want %s", entries, got, want)
		}
	}
}

func FuzzBooleanIn(f *testing.F) {
	f.Add([]byte("\x02\x00\x00\x00own"), true)
	f.Fuzz(func(t *testing.T, before []byte, on bool) {
		state := map[bool]string{false: "\x00", true: "\x01"}[on]
		policy := string(before) + "\x07\x00\x00\x00" + state + "\x00\x00\x00\x03\x00\x00\x00own"
		got, defined := booleanIn([]byte(policy), "own")
		if !defined || got != on && !strings.Contains(string(before), "own") {
			t.Errorf("got %t and %t from %q", got, defined, policy)
		}
		if _, defined := booleanIn([]byte(policy[len(before):]), "ow"); defined {
			t.Error("the start of a name was taken for a boolean")
		}
	})
}
