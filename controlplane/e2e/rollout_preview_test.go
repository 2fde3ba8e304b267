package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestRolloutPreviewListsPlaysAndStartsNothing(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b c", map[string]string{
		"site.yml": `
- name: Find
  hosts: localhost
  gather_facts: false
  tasks:
    - add_host: {name: extra, groups: found, ansible_connection: local}
` + namedPlay("Upgrade", "web") + noteTask("upgraded") + namedPlay("Greet", "found") + noteTask("greeted"),
		"broken.yml": webPlay + "    - no_such_module: {}\n",
	})
	f.run(0, "muster", "node", "hold", "c", "--reason", "a failing disk")
	preview := []string{"start", "site.yml", "--waves", "1,100%", "--preview"}
	wantAll(t, f.rollout(0, preview...), "play 1 of 3: Find\n  runs whole", "play 2 of 3: Upgrade",
		"wave 1 of 2, 1 host: a\n", "wave 2 of 2, 2 hosts: b c\n    held now: c\n", "play 3 of 3: Greet\n",
		"may still change its hosts\n  no hosts yet")

	var shown struct {
		Plays []struct {
			Waves []struct{ Hosts, Held []string }
		}
	}
	text := f.rollout(0, append(preview, "--output", "json")...)
	err := json.Unmarshal([]byte(text), &shown)
	if err != nil || len(shown.Plays) != 3 || fmt.Sprint(shown.Plays[1].Waves) != "[{[a] []} {[b c] [c]}]" {
		t.Errorf("got %v for %s", err, text)
	}

	wantAll(t, f.rollout(4, "start", "broken.yml", "--preview"), "broken.yml:4", "no_such_module")
	wantAll(t, f.rollout(2, append(preview, "--follow")...), "nothing to --follow")
	wantAll(t, f.rollout(1, append(preview, f.as("vera", "viewer"))...), "needs the role operator")
	if listed := f.rollout(0, "list"); strings.Count(listed, "\n") != 1 {
		t.Errorf("a preview started something:\n%s", listed)
	}
	f.wantOut("a", "")
}
