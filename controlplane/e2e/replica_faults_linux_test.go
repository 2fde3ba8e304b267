package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

var (
	faultSeed   = flag.Uint64("faults.seed", 1, "chooses the order of the faults, their victims and their moments")
	faultRounds = flag.Int("faults.rounds", len(faults), "how many rollouts to disturb; each has one fault")
)

var faultNodes = fewerIfRacing(1000, 100)

// resumeLimit is the promise: so long after its replica's death, a rollout is running again.
const resumeLimit = 30 * time.Second

// Each command leaves a line in the round's ledger, however often it runs.
const (
	ledgerTask  = "    - shell: echo {{ inventory_hostname }}.%d >> {{ ledger }}\n"
	ledgerTasks = 2
)

// round is one rollout, in the middle of which a fault strikes.
type round struct {
	*cluster
	random     *rand.Rand
	id, ledger string
	// driver held the rollout's lease when the fault struck.
	driver *clusterReplica
}

var faults = []struct {
	name   string
	strike func(*round)
}{
	{"its replica is killed", func(r *round) {
		killAndWait(r.driver.process)
		died := time.Now()
		r.awaitTakeover()
		// What was under way at the death has long finished, so the next line is the successor's doing.
		before := len(r.lines())
		r.until("a command runs again",
			func() bool { return len(r.lines()) > before || len(r.lines()) == faultNodes*ledgerTasks })
		r.wantPrompt("resumed", died)
		r.startReplica(r.driver)
	}},
	{"its replica is paused", func(r *round) {
		_ = r.driver.process.Process.Signal(syscall.SIGSTOP)
		r.awaitTakeover()
		r.linger()
		_ = r.driver.process.Process.Signal(syscall.SIGCONT)
	}},
	{"its replica is cut off from the database, and still reaches the nodes", func(r *round) {
		links := []string{databaseNetwork}
		if r.random.IntN(2) == 0 {
			links = append(links, replicaNetwork)
		}
		r.setLinks(r.driver, "down", links...)
		r.awaitTakeover()
		r.linger()
		r.setLinks(r.driver, "up", links...)
	}},
	{"the database restarts, and another replica is killed", func(r *round) {
		victim := r.bystander()
		r.postgres.Stop()
		killAndWait(victim.process)
		r.linger()
		r.postgres.Resume()
		r.startReplica(victim)
	}},
	{"one replica is cut off from everything, and another paused", func(r *round) {
		first := r.random.IntN(len(r.replicas))
		cut := r.replicas[first]
		paused := r.replicas[(first+1)%len(r.replicas)]
		r.setLinks(cut, "down", networks...)
		_ = paused.process.Process.Signal(syscall.SIGSTOP)
		r.linger()
		_ = paused.process.Process.Signal(syscall.SIGCONT)
		r.linger()
		r.setLinks(cut, "up", networks...)
	}},
}

// The test does not run in parallel with the others, since it holds a promise about time.
func TestAThousandNodesOutlastFaults(t *testing.T) {
	if !insideNamespaces(t, fmt.Sprint("-faults.seed=", *faultSeed), fmt.Sprint("-faults.rounds=", *faultRounds)) {
		return
	}
	play := webPlay
	for task := range ledgerTasks {
		play += fmt.Sprintf(ledgerTask, task)
	}
	c := newCluster(t, faultNodes, map[string]string{"site.yml": play})
	random := rand.New(rand.NewPCG(*faultSeed, 0))
	var order []int
	var rounds []*round
	for i := range *faultRounds {
		if len(order) == 0 {
			order = random.Perm(len(faults))
		}
		fault := faults[order[0]]
		order = order[1:]
		t.Logf("seed %d, round %d: %s", *faultSeed, i+1, fault.name)
		r := &round{cluster: c, random: random, ledger: fmt.Sprint(c.shared, "/out/", i)}
		r.play(fault.strike)
		rounds = append(rounds, r)
	}
	// A replica that came back late might yet have repeated a command of an earlier round.
	for _, r := range rounds {
		r.wantEachCommandOnce()
	}
}

func (r *round) play(strike func(*round)) {
	r.awaitWhole()
	began := time.Now()
	r.id = strings.TrimSpace(r.muster(r.replicas[r.random.IntN(len(r.replicas))], "rollout", "start", "site.yml",
		"--waves", "10%,100%", "-e", "ledger="+r.ledger))
	moment := 1 + r.random.IntN(faultNodes*ledgerTasks/2)
	r.until("the rollout is under way", func() bool { return len(r.lines()) >= moment })
	r.until("its replica is known", func() bool {
		r.driver = r.leaseHolder(r.id)
		return r.driver != nil
	})
	strike(r)
	r.awaitEnd()
	r.awaitWhole()
	shown := r.muster(r.bystander(), "rollout", "show", r.id)
	if !strings.Contains(shown, "succeeded") || len(r.lines()) < faultNodes*ledgerTasks {
		r.t.Fatalf("the rollout did not succeed, and ran %d commands:\n%.3000s", len(r.lines()), shown)
	}
	r.t.Logf("  struck after %d commands, and succeeded in %.1f s", moment, time.Since(began).Seconds())
}

// awaitEnd shows what the replicas are waiting for if the rollout hangs.
func (r *round) awaitEnd() {
	defer func() {
		if !r.t.Failed() {
			return
		}
		for _, replica := range r.replicas {
			_ = replica.process.Process.Signal(syscall.SIGQUIT)
			_ = replica.process.Wait()
			for stack := range strings.SplitSeq(r.log(replica), "\n\n") {
				if strings.Contains(stack, "/server/rollout") {
					r.t.Logf("%s: %s", replica.name, stack)
				}
			}
		}
	}()
	r.until("the rollout has ended", func() bool { return r.ended(r.id) })
}

func (r *round) lines() []string {
	text, _ := os.ReadFile(r.ledger) // The first command makes it.
	return strings.Fields(string(text))
}

func (r *round) wantEachCommandOnce() {
	runs := map[string]int{}
	for _, line := range r.lines() {
		runs[line]++
	}
	for node := range faultNodes {
		for task := range ledgerTasks {
			if command := fmt.Sprint(clusterNode(node), ".", task); runs[command] != 1 {
				r.t.Errorf("rollout %s ran the command %s %d times", r.id, command, runs[command])
			}
		}
	}
}

func (r *round) bystander() *clusterReplica {
	return r.replicas[(r.driver.index+1+r.random.IntN(len(r.replicas)-1))%len(r.replicas)]
}

func (r *round) linger() {
	time.Sleep(time.Second + time.Duration(r.random.Int64N(int64(3*time.Second))))
}

func (r *round) awaitTakeover() {
	struck := time.Now()
	r.until("another replica has the lease", func() bool {
		holder := r.leaseHolder(r.id)
		return holder != nil && holder != r.driver
	})
	r.wantPrompt("taken over", struck)
}

func (r *round) wantPrompt(what string, since time.Time) {
	took := time.Since(since)
	r.t.Logf("  %s after %.1f s", what, took.Seconds())
	if took > resumeLimit {
		r.t.Errorf("that is later than %s", resumeLimit)
	}
}
