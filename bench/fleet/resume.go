package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/musterfleet/muster/bench/internal/rig"
)

const (
	longTasks = 50
	// killAtPercent of all results lies nine tenths into the last wave, which has 69% of the nodes.
	killAtPercent = 93
	okResults     = `muster_task_results_total{status="ok"}`
)

// resume kills the server late in a long rollout, and times how soon that goes on.
func resume(r *rig.Rig, nodes int) error {
	if err := os.WriteFile(r.Dir+"/project/long.yml", []byte(rig.Playbook(longTasks/rig.Tasks)), 0o644); err != nil {
		return err
	}
	earlier := r.Metric(okResults)
	id, err := r.Muster("rollout", "start", "long.yml", "--waves", "1,5%,25%,100%",
		"-e", "group=web", "-e", "dir="+r.Dir+"/node")
	if err != nil {
		return err
	}
	// A small fleet is through its last tasks in a moment, and a large one must not be slowed by scrapes.
	interval := time.Duration(nodes) * 20 * time.Microsecond
	total := longTasks * nodes
	done := 0
	err = r.AwaitEvery(interval, func() bool {
		done = r.Metric(okResults) - earlier
		return done*100 >= total*killAtPercent
	})
	if err != nil {
		return err
	}
	r.KillServer()
	if done == total {
		return errors.New("the rollout ended before the server could be killed; use more nodes")
	}

	restarted := time.Now()
	if err := r.StartServer(); err != nil {
		return err
	}
	var reconnected, firstResult time.Duration
	err = r.AwaitEvery(interval, func() bool {
		if reconnected == 0 && r.Metric("muster_nodes_connected") >= nodes {
			reconnected = time.Since(restarted)
		}
		if firstResult == 0 && r.Metric(okResults) > 0 {
			firstResult = time.Since(restarted)
		}
		return reconnected > 0 && firstResult > 0
	})
	if err != nil {
		return err
	}
	ended, err := awaitSuccess(r, id)
	if err != nil {
		return err
	}
	// The counter began again at 0. Results from the instant of the kill may count twice, but the journal's must not.
	if counted := r.Metric(okResults); counted > total-done+nodes {
		return fmt.Errorf("%d results were left, but the new server counted %d, so its first was not new", total-done,
			counted)
	}
	rig.Row(fmt.Sprintf("rollout of %d tasks, killed", longTasks), "after %d of %d results", done, total)
	rig.Row("  all nodes were back", "%.1f s after the restart", reconnected.Seconds())
	rig.Row("  first new result", "%.1f s after the restart", firstResult.Seconds())
	rig.Row("  succeeded", "%.1f s after the restart", ended.Sub(restarted).Seconds())
	return nil
}

// awaitSuccess returns when a rollout ended, which must be as succeeded.
func awaitSuccess(r *rig.Rig, id string) (time.Time, error) {
	var reply struct {
		Rollout struct {
			State, Reason string
			Finished      time.Time
		}
	}
	var showErr error
	err := r.Await(func() bool {
		var shown string
		shown, showErr = r.Muster("rollout", "show", id, "--output", "json")
		if showErr == nil {
			showErr = json.Unmarshal([]byte(shown), &reply)
		}
		return showErr != nil || !reply.Rollout.Finished.IsZero()
	})
	if err := errors.Join(err, showErr); err != nil {
		return time.Time{}, err
	}
	if reply.Rollout.State != "ROLLOUT_STATE_SUCCEEDED" {
		return time.Time{}, fmt.Errorf("the rollout ended as %s: %s", reply.Rollout.State, reply.Rollout.Reason)
	}
	return reply.Rollout.Finished, nil
}
