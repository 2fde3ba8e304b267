package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/musterfleet/muster/bench/internal/rig"
)

const hopCalls = 300

// hop times calls to one node on each replica, one at a time. The quickest node is on the replica that drives.
func hop(r *rig.Rig, nodes, replicas int) error {
	play := fmt.Sprintf("- {hosts: near, gather_facts: false, tasks: [{ping: , loop: '{{ range(%d) }}', throttle: 1}]}", hopCalls)
	if err := os.WriteFile(r.Dir+"/project/hop.yml", []byte(play), 0o644); err != nil {
		return err
	}
	// The stalled node of the rollout before may still be counted.
	if err := r.Await(func() bool { return r.Metric("muster_nodes_connected") == nodes }); err != nil {
		return err
	}
	for i := range replicas {
		if err := r.StartExecutors("near", fmt.Sprintf("near%d-", i), 1); err != nil {
			return err
		}
	}
	if err := r.AwaitConnected(nodes + replicas); err != nil {
		return err
	}
	id, err := r.Muster("rollout", "start", "hop.yml", "--waves", "100%")
	if err != nil {
		return err
	}
	if _, err := awaitSuccess(r, id); err != nil {
		return err
	}
	log, err := r.Muster("rollout", "logs", id, "--output", "json")
	if err != nil {
		return err
	}
	byHost := map[string][]float64{}
	for line := range strings.Lines(log) {
		var result struct {
			Host    string
			Seconds float64
		}
		if json.Unmarshal([]byte(line), &result) == nil && result.Host != "" {
			byHost[result.Host] = append(byHost[result.Host], result.Seconds)
		}
	}
	var medians []float64
	for seconds := range maps.Values(byHost) {
		slices.Sort(seconds)
		medians = append(medians, seconds[len(seconds)/2]*1000)
	}
	near, far := slices.Min(medians), slices.Max(medians)
	rig.Row("a call, with its commit", "%.2f ms, and %.2f ms through another replica (%.2fx)", near, far, far/near)
	return nil
}
