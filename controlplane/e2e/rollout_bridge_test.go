package e2e

import (
	"strings"
	"testing"
)

func TestRolloutBridgesModulesAndFilters(t *testing.T) {
	t.Parallel()
	needProgram(t, "/usr/bin/python3")
	f := newRolloutFleet(t, "a", map[string]string{
		"site.yml":               webPlay + "    - note: {path: $OUT/a, word: \"{{ 'olleh' | backwards }}\"}\n",
		"filter_plugins/mine.py": "class FilterModule:\n    def filters(self):\n        return {'backwards': lambda text: text[::-1]}\n",
	})
	elsewhere := newWorkspace(t, map[string]string{"note": "#!/bin/sh\n. $1; echo $word >$path; echo {}\n"})
	f.await(f.start("site.yml", "-M", elsewhere.dir), "succeeded")
	f.wantOut("a", "hello")
}

func TestWaitingOutlastsAnEnrolledNodesAbsence(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a", map[string]string{
		"site.yml": webPlay + blockedTask + "      ignore_errors: true\n      ignore_unreachable: true\n" +
			"    - wait_for_connection: {timeout: 60}\n" + noteTask("back"),
	})
	id := f.start("site.yml", "--grace", "1s")
	f.awaitOut("a", "began")
	killAndWait(f.executors["a"])
	eventually(t, "the node is given up",
		func() bool { return strings.Contains(f.rollout(0, "logs", id), "grace period") })
	f.put("go", "")
	f.awaitOut("a", "began ended")
	f.startExecutor("a")
	f.awaitOut("a", "began ended back")
	f.await(id, "succeeded")
}
