package e2e

import (
	"bytes"
	"encoding/base64"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/server/store/storetest"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// Each line shows that something survived: a random fact, a registered result,
// a loop's place, included variables, a large transfer, a rescue, a pending handler.
const crashPlaybook = `
- hosts: web
  strategy: "{{ pace }}"
  gather_facts: false
  vars:
    log: "$OUT/{{ round }}-{{ inventory_hostname }}"
  vars_files: [vault.yml]
  tasks:
    - set_fact: {drawn: "{{ 1000000000 | random }}"}
    - shell: echo {{ drawn }} >> {{ log }}; echo {{ drawn }}
      register: first
      notify: finish
    - shell: sleep 0.02; echo item{{ item }} >> {{ log }}; sleep 0.02; echo {{ given }} {{ vaulted }}
      loop: [1, 2, 3, 4]
    - {lineinfile: {path: "{{ log }}", line: "{{ item }}"}, loop: [item1, item2, item3, settled, settled, item4, settled]}
    - include_vars: more.yml
    - shell: printf '%s-%s' born-on the-node-5512
      register: born
      secret_results: [stdout]
    - set_fact: {kept: "{{ born.stdout }}"}
    - copy: {src: large, dest: "{{ log }}.large"}
    - shell: echo size$(wc -c < {{ log }}.large | tr -d ' ') >> {{ log }}; rm {{ log }}.large
    - block:
        - fail: {msg: "rejected {{ given }} {{ kept }} {{ vaulted | b64encode }}"}
      rescue:
        - include_tasks: rescue.yml
    - shell: echo {{ (first.stdout | int == drawn | int) | ternary('same', 'differs') }} >> {{ log }}
    - debug: {msg: "{{ given }} {{ vaulted }} {{ born.stdout }}"}
  handlers:
    - name: finish
      shell: sleep 0.02; echo {{ more }} >> {{ log }}
`

const (
	crashLines    = "item1 item2 item3 item4 settled size1500000 rescued same handled"
	givenSecret   = "given-on-the-command-line-7731"
	vaultedSecret = "kept-in-a-vault-9920"
	vaultPassword = "the-vault-password-4417"
	bornSecret    = "born-on-the-node-5512"
	crashFleets   = 4
)

var killsPerServer = flag.Int("crash.kills", fewerIfRacing(50, 8), "how often each of four servers is killed")

func TestRolloutsSurviveKillsAndCutsAndKeepTheirSecrets(t *testing.T) {
	heavy(t, "it kills servers")
	// These wait more than they work, so they run at once whatever -parallel says.
	var fleets sync.WaitGroup
	for seed := range uint64(crashFleets) {
		fleets.Go(func() { t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { crashOneFleet(t, seed) }) })
	}
	fleets.Wait()
}

type faultCounts struct{ servers, streams, executors, unknown int }

// enough asks for each kind, since timing as well as the seed decides which of them strike.
func (c faultCounts) enough() bool {
	return c.servers >= *killsPerServer && c.streams > 0 && c.executors > 0
}

func crashOneFleet(t *testing.T, seed uint64) {
	f := newRolloutFleet(t, "a b c mortal", map[string]string{
		"site.yml":    crashPlaybook,
		"more.yml":    "more: handled",
		"rescue.yml":  "- shell: echo rescued >> {{ log }}",
		"vault.yml":   "vaulted: " + vaultedSecret,
		"files/large": strings.Repeat("0123456789", 150_000),
		"password":    vaultPassword,
		"secrets":     "{version: 1, secrets: [" + givenSecret + "]}",
	})
	f.run(0, "muster", "vault", "encrypt", "--vault-password-file", "password", "vault.yml")
	random := rand.New(rand.NewPCG(seed, 6))
	var faults faultCounts
	var replies strings.Builder
	for round := 0; !faults.enough() && !t.Failed(); round++ {
		id := f.start("site.yml", "--waves", "1,100%", "--max-failures", "100%", "--grace", "10m", "-v", "--stream",
			"--diff", "--vault-password-file", "password", "--secrets-file", "secrets", "--on-failure", "pause",
			"--observe-ahead", []string{"always", "never"}[seed%2], "-e",
			fmt.Sprintf("round=%d pace=%s given=%s", round, []string{"linear", "free"}[round%2], givenSecret))
		go f.resumeEachPause(id)
		before := faults.executors
		for f.harm(id, random, &faults) {
			replies.WriteString(f.scrape())
		}
		f.await(id, "succeeded")
		faults.unknown += f.checkLines(id, round, faults.executors > before)
		for _, args := range [][]string{{"logs", id}, {"logs", id, "--output", "json"}, {"show", id, "--output", "json"}} {
			replies.WriteString(f.rollout(0, args...))
		}
	}
	t.Logf("%+v", faults)
	wantAll(t, replies.String(), "rejected $REDACTED$ $REDACTED$ $REDACTED$", "the wave resumes from its journal")
	replies.WriteString(
		f.rollout(0, "list", "--output", "json") + f.run(0, "muster", "audit", "--output", "json") + f.scrape())
	f.wantNoSecrets(replies.String(), givenSecret, vaultedSecret, vaultPassword, bornSecret)
}

// harm strikes once, at a random time and mostly just after a line was written. It reports whether the rollout goes on.
func (f *rolloutFleet) harm(id string, random *rand.Rand, faults *faultCounts) bool {
	written := func() (size int64) {
		entries, _ := os.ReadDir(f.shared + "/out")
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return size
	}
	if before := written(); random.IntN(4) > 0 {
		eventually(f.t, "the rollout moves",
			func() bool { return written() != before || f.get(id).GetFinished() != nil })
	}
	time.Sleep(time.Duration(random.IntN(80_000)) * time.Microsecond)
	var r *apiv1.Rollout
	eventually(f.t, "the server answers", func() bool { r = f.get(id); return r != nil })
	switch kind := random.IntN(20); {
	case r.GetFinished() != nil:
		return false
	case kind < 2:
		killAndWait(f.executors["mortal"])
		f.startExecutor("mortal")
		faults.executors++
	case kind < 6:
		faults.streams += f.wires.cut()
	default:
		killAndWait(f.server)
		f.startServer()
		faults.servers++
	}
	return true
}

// checkLines returns how many hosts ended as outcome unknown.
func (f *rolloutFleet) checkLines(id string, round int, executorDied bool) (unknown int) {
	want := strings.Fields(crashLines)
	for _, host := range f.hosts(id) {
		got := strings.Fields(f.out(fmt.Sprint(round, "-", host.GetName())))
		got = got[min(1, len(got)):] // The number that was drawn.
		if host.GetState() == apiv1.HostState_HOST_STATE_SUCCEEDED && slices.Equal(got, want) {
			continue
		}
		// The command of a dead executor may never write its line, or write it late.
		once := len(got) == len(slices.DeleteFunc(slices.Clone(want), func(line string) bool { return !slices.Contains(got, line) }))
		unknown++
		if host.GetName() != "mortal" || !executorDied || !strings.Contains(host.GetMessage(), "outcome unknown") ||
			!once {
			f.t.Errorf("round %d: %v wrote %v\n%s", round, host, got, f.rollout(0, "logs", id))
		}
	}
	return unknown
}

// wantNoSecrets searches the replies, the logs and every file of the data directory.
func (f *rolloutFleet) wantNoSecrets(replies string, secrets ...string) {
	f.t.Helper()
	places := map[string][]byte{
		"the replies": []byte(replies),
		"the logs":    []byte(f.state.read("server.log") + f.state.read("executors.log")),
	}
	if f.database != "" {
		places[f.data()+"/muster.db"] = []byte(storetest.Dump(f.t, f.database))
	}
	err := filepath.WalkDir(f.data(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			places[path], err = os.ReadFile(path)
		}
		return err
	})
	if err != nil || len(places[f.data()+"/muster.db"]) == 0 {
		f.t.Fatalf("the data directory was not read: %v", err)
	}
	for place, content := range places {
		for _, secret := range secrets {
			for _, form := range []string{secret, base64.RawStdEncoding.EncodeToString([]byte(secret))} {
				if at := bytes.Index(content, []byte(form)); at >= 0 {
					f.t.Errorf("a secret is in %s: %q", place, content[max(0, at-200):at+len(form)])
				}
			}
		}
	}
}
