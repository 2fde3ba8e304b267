package modules_test

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/musterfleet/muster/proto/value"
)

func TestFactsAgreeWithTheNode(t *testing.T) {
	s := newSandbox(
		t,
		`printf '\357\273\277{"a": 1}' >json.fact; printf '[DEFAULT]\r\nd=1\r\n[s]\r\nKey = v\r\n' >ini.fact; echo '?' >bad.fact
		printf '#!/bin/sh\necho "[$ORCHARD]"' >run.fact; chmod +x run.fact`,
	)
	result := s.run(`setup "fact_path": "@"`, environment("ORCHARD=7"))
	s.wantValues(
		value.MapFromProto(result.GetFacts()),
		fmt.Sprintf(`"ansible_kernel": %q, "ansible_user_uid": %d, "ansible_env.ORCHARD": "7",
		"ansible_local.json.a": 1, "ansible_local.ini": {"s": {"d": "1", "key": "v"}}, "ansible_local.run": [7]`, s.sh("uname -r"), os.Getuid()),
	)
	if len(result.GetWarnings()) != 1 {
		t.Errorf("want a warning about bad.fact alone, got %q", result.GetWarnings())
	}
}

func TestFactsAreFiltered(t *testing.T) {
	s := newSandbox(t, "")
	got := value.MapFromProto(s.run(`setup "fact_path": "@", "filter": "os_family,ansible_user_?id"`).GetFacts()).
		Names()
	if want := []string{"ansible_os_family", "ansible_user_uid", "ansible_user_gid"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFactsThatHangAreLeftOut(t *testing.T) {
	s := newSandbox(t, `printf '#!/bin/sh\nsleep 600' >slow.fact; chmod +x slow.fact`)
	result := s.run(`setup "fact_path": "@", "gather_timeout": 1, "gather_subset": "!min,local,env"`)
	facts := value.MapFromProto(result.GetFacts())
	if facts.Has("ansible_local") || !facts.Has("ansible_env") || len(result.GetWarnings()) != 1 {
		t.Errorf("got %q with the warnings %q", facts.Names(), result.GetWarnings())
	}
}
