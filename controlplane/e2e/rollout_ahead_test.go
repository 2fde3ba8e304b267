package e2e

import (
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// framesToNodes is how many the server has sent.
func (f *rolloutFleet) framesToNodes() int {
	found := regexp.MustCompile(`grpc_server_msg_sent_total\{grpc_method="Attach".*\} (\d+)`).FindStringSubmatch(f.scrape())
	count, _ := strconv.Atoi(found[1])
	return count
}

func TestRolloutSendsConvergedTasksInAFewFramesAndLogsTheSame(t *testing.T) {
	t.Parallel()
	const tasks = 40
	f := newRolloutFleet(t, "a", map[string]string{
		"site.yml": webPlay + strings.Repeat("    - copy: {content: '{{ word }}', dest: $OUT/conf, mode: '0600'}\n", tasks),
		"secrets":  "{version: 1, secrets: [" + givenSecret + "]}",
	})
	converge := func(choice string) (log string, frames int) {
		before := f.framesToNodes()
		id := f.succeed("site.yml", "-v", "-e", "word="+givenSecret, "--secrets-file", "secrets", "--observe-ahead", choice)
		log, _, _ = strings.Cut(f.rollout(0, "logs", id), "resources updated")
		return log, f.framesToNodes() - before
	}
	converge("remote")
	want, all := converge("never")
	got, few := converge("remote")
	if got != want || all < tasks || few > 5 {
		t.Errorf("%d frames of %d are left, and the log is:\n%s\nand without:\n%s", few, all, got, want)
	}
	f.wantNoSecrets(got, givenSecret)
	wantAll(t, f.rollout(2, "start", "site.yml", "--observe-ahead", "often"), "remote, always or never")
}

// startBehindAStalledNode returns once node a has observed the last task, which waits for b. Release lets b answer.
func (f *rolloutFleet) startBehindAStalledNode() (id string, release func()) {
	_ = f.executors["b"].Process.Signal(syscall.SIGSTOP)
	id = f.start("site.yml", "--waves", "100%", "--grace", "1s")
	f.awaitMetric(`muster_task_results_total{status="ok"} 3`)
	return id, func() {
		time.Sleep(2 * time.Second) // Nothing shows that the worker has had the news.
		_ = f.executors["b"].Process.Signal(syscall.SIGCONT)
	}
}

const stallingPlay = webPlay + `    - {ping: , when: inventory_hostname == 'a'}
    - {ping: , when: inventory_hostname == 'a'}
    - ping:
    - {lineinfile: {path: $OUT/conf, line: good}, when: inventory_hostname == 'a'}
`

func TestANodeThatIsLostIsNotReportedByWhatItHadObserved(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b", map[string]string{"site.yml": stallingPlay})
	f.put("conf", "good\n")
	id, release := f.startBehindAStalledNode()
	killAndWait(f.executors["a"])
	f.awaitMetric("muster_nodes_connected 1")
	release()
	f.await(id, "failed")
	f.wantHosts(id, "a:unreachable b:succeeded")
}

func TestAPauseThatHoldsNoTaskBackVoidsWhatWasObserved(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b", map[string]string{"site.yml": stallingPlay})
	f.put("conf", "good\n")
	id, release := f.startBehindAStalledNode()
	f.rollout(0, "pause", id)
	f.put("conf", "bad\n")
	time.Sleep(2 * time.Second) // As in release.
	f.rollout(0, "resume", id)
	release()
	f.await(id, "succeeded")
	f.wantOut("conf", "bad good")
}

func TestNothingIsObservedAheadWhileABackgroundJobMayRun(t *testing.T) {
	t.Parallel()
	const job = "    - {shell: '" + untilGo + "; echo bad > $OUT/conf', async: 600, poll: 0, register: job, when: inventory_hostname == 'a'}\n"
	const wait = "    - {async_status: {jid: '{{ job.ansible_job_id }}'}, register: s, until: s.finished, retries: 60, delay: 1}\n"
	f := newRolloutFleet(t, "a b", map[string]string{
		"site.yml":   webPlay + job + strings.TrimPrefix(stallingPlay, webPlay),
		"waited.yml": webPlay + job + wait + strings.Repeat("    - ping:\n", 40),
	})
	f.put("conf", "good\n")
	id, release := f.startBehindAStalledNode()
	f.put("go", "")
	f.awaitOut("conf", "bad")
	release()
	f.await(id, "succeeded")
	f.wantOut("conf", "bad good")

	before := f.framesToNodes()
	f.succeed("waited.yml", "-l", "a")
	if frames := f.framesToNodes() - before; frames > 30 {
		t.Errorf("after the job had ended, the tasks still took %d frames", frames)
	}
}
