// Command soak runs rollouts back to back while nodes come and go, and fails
// unless the server's memory, goroutines and open files stay flat. Run it on
// Linux, from the repository's root:
//
//	go run ./bench/soak [-minutes 30]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/musterfleet/muster/bench/internal/rig"
)

// Of the nodes, batches × batchSize come and go.
const (
	steadyNodes = 160
	batches     = 4
	batchSize   = 10
	allNodes    = steadyNodes + batches*batchSize
)

func main() {
	minutes := flag.Float64("minutes", 30, "how long to go on")
	rig.Main("soak",
		func(ctx context.Context) error { return measure(ctx, time.Duration(*minutes*float64(time.Minute))) })
}

// batch is one process of nodes.
type batch struct {
	prefix  string
	process *exec.Cmd
}

type soak struct {
	*rig.Rig
	// passing are the batches that are connected, the oldest first.
	passing []batch
	made    int
}

func measure(ctx context.Context, length time.Duration) error {
	r, err := rig.New(ctx)
	if err != nil {
		return err
	}
	defer r.Close()
	s := &soak{Rig: r}
	err = s.StartExecutors("web", "steady-", steadyNodes)
	for range batches {
		err = errors.Join(err, s.arrive(s.newPrefix()))
	}
	if err != nil {
		return err
	}
	var samples []sample
	for began, reported := time.Now(), time.Duration(0); time.Since(began) < length; {
		if err := s.rollOut(len(samples)); err != nil {
			return err
		}
		samples = append(samples, takeSample(r))
		if elapsed := time.Since(began); elapsed >= reported {
			fmt.Printf("%4.0f min, %4d rollouts: %s\n", elapsed.Minutes(), len(samples), samples[len(samples)-1])
			reported += time.Minute
		}
	}
	fmt.Printf("\n%d rollouts over %d nodes in %s: %d results ok, %d streams opened, %d nodes revoked\n", len(samples),
		allNodes, length, r.Metric(`muster_task_results_total{status="ok"}`), r.Metric("muster_node_connections_total"),
		(s.made-batches)*batchSize)
	return judge(samples)
}

func (s *soak) newPrefix() string {
	s.made++
	return fmt.Sprintf("passing%d-", s.made)
}

func (s *soak) arrive(prefix string) error {
	if err := s.StartExecutors("web", prefix, batchSize); err != nil {
		return err
	}
	s.passing = append(s.passing, batch{prefix, s.Executors[len(s.Executors)-1]})
	return nil
}

// churn kills the oldest batch. Either it starts again, or it is revoked and new nodes join.
func (s *soak) churn(forGood bool) error {
	oldest := s.passing[0]
	s.passing = s.passing[1:]
	_ = oldest.process.Process.Kill()
	_ = oldest.process.Wait()
	if !forGood {
		return s.arrive(oldest.prefix)
	}
	revoke := []string{"node", "revoke"}
	for i := range batchSize {
		revoke = append(revoke, fmt.Sprint(oldest.prefix, i))
	}
	if _, err := s.Muster(revoke...); err != nil {
		return err
	}
	return s.arrive(s.newPrefix())
}

// rollOut loses a batch as it runs, which the failure budget allows for. The soak between its waves sets the pace.
func (s *soak) rollOut(round int) error {
	if err := s.AwaitConnected(allNodes); err != nil {
		return err
	}
	id, err := s.Muster("rollout", "start", "site.yml", "-e", "group=web", "-e", "dir="+s.Dir+"/node",
		"--waves", "25%,100%", "--soak", "2s", "--max-failures", fmt.Sprint(batchSize))
	if err != nil {
		return err
	}
	if err := s.churn(round%3 == 0); err != nil {
		return err
	}
	_, _ = s.Muster("rollout", "logs", "-f", id) // The state says how it ended.
	if shown, err := s.Muster("rollout", "show", id); err != nil || !strings.Contains(shown, "succeeded") {
		return errors.Join(err, fmt.Errorf("a rollout did not succeed:\n%.2000s", shown))
	}
	return s.AwaitConnected(allNodes)
}
