package e2e

import (
	"fmt"
	"strings"
	"testing"
)

const pauseTask = "    - pause: {prompt: Is the replica well?}\n"

func namedPlay(name, hosts string) string {
	return fmt.Sprintf("- name: %q\n  hosts: %s\n  gather_facts: false\n  tasks:\n", name, hosts)
}

// awaitApprovalAt waits until `show` says that the rollout awaits approval at that place, and returns all it says.
func (f *rolloutFleet) awaitApprovalAt(id, place string) (shown string) {
	f.t.Helper()
	eventually(f.t, "the rollout awaits approval at "+place, func() bool {
		shown = f.rollout(0, "show", id)
		return strings.Contains(strings.Join(strings.Fields(shown), " "), "state awaiting approval reached "+place)
	})
	return shown
}

func TestApprovingTheRestCoversOnePlay(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b c", map[string]string{
		"site.yml": namedPlay("Drain", "web") + noteTask("drained") + namedPlay("Upgrade", "web") + noteTask("upgraded"),
	})
	id := f.start("site.yml", "--waves", "1", "--approve")
	wantAll(t, f.awaitApprovalAt(id, "play 1 of 2, wave 2 of 3"), "--rest", "play 2 of 2: Upgrade (forecast)")
	wantAll(t, f.rollout(0, "list"), "play 1 of 2, wave 2 of 3")

	f.rollout(0, "approve", id, "--rest", f.as("olga", "operator"))
	wantAll(t, f.awaitApprovalAt(id, "play 2 of 2, wave 1 of 3"), "Drain (the rest approved by olga)")
	for _, node := range []string{"a", "b", "c"} {
		f.wantOut(node, "drained")
	}

	f.rollout(0, "approve", id, "--rest")
	f.await(id, "succeeded")
	f.wantOut("c", "drained upgraded")
	wantAll(t, f.rollout(0, "show", id, "--hosts"), "play 2, wave 3")
}

func TestAPromptIsShownAndAnswered(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b c", map[string]string{
		"site.yml": webPlay + noteTask("before") + pauseTask + noteTask("after"),
	})
	id := f.start("site.yml", "--waves", "1")
	wantAll(t, f.awaitApprovalAt(id, "wave 1 of 3"), "A task asks:\n  Is the replica well?",
		"muster rollout approve "+id)
	f.wantOut("a", "before")

	f.rollout(0, "approve", id, f.as("olga", "operator"))
	wantAll(t, f.awaitApprovalAt(id, "wave 2 of 3"), "A task asks:", "olga")
	f.wantOut("a", "before after")
	f.wantOut("b", "before")

	f.rollout(0, "approve", id, "--rest")
	f.await(id, "succeeded")
	f.wantOut("c", "before after")
	wantNone(t, f.rollout(0, "show", id), "A task asks")
}
