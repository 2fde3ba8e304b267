package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/bench/internal/rig"
)

// gauge is flat if it grows by no more than its slack, which is a share of its early value.
type gauge struct {
	label, series string
	unit, slack   float64
}

var gauges = [...]gauge{
	{"resident MB", "process_resident_memory_bytes", 1e6, 0.15},
	// The collector's goal follows the live heap, whereas the heap in use is a sawtooth.
	{"heap goal MB", "go_memstats_next_gc_bytes", 1e6, 0.15},
	{"goroutines", "go_goroutines", 1, 0.02},
	{"open files", "process_open_fds", 1, 0.03},
}

// sample is taken between two rollouts, with all nodes connected.
type sample [len(gauges)]float64

func takeSample(r *rig.Rig) (s sample) {
	for i, g := range gauges {
		s[i] = float64(r.Metric(g.series)) / g.unit
	}
	return s
}

func (s sample) String() string {
	var cells []string
	for i, g := range gauges {
		cells = append(cells, fmt.Sprintf("%.0f %s", s[i], g.label))
	}
	return strings.Join(cells, ", ")
}

func median(samples []sample, gauge int) float64 {
	var values []float64
	for _, s := range samples {
		values = append(values, s[gauge])
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// judge compares the second sixth of the samples, by when the caches are warm, with the last.
func judge(samples []sample) (err error) {
	sixth := len(samples) / 6
	if sixth == 0 {
		return errors.New("there were too few rollouts to compare; give more -minutes")
	}
	fmt.Printf("  %-14s %8s %8s\n", "median", "early", "late")
	for i, g := range gauges {
		early := median(samples[sixth:2*sixth], i)
		late := median(samples[len(samples)-sixth:], i)
		fmt.Printf("  %-14s %8.1f %8.1f\n", g.label, early, late)
		if late == 0 {
			err = errors.Join(err, fmt.Errorf("the server did not report %s", g.series))
		} else if late > early*(1+g.slack) {
			err = errors.Join(err, fmt.Errorf("%s grew by more than %.0f%%", g.label, g.slack*100))
		}
	}
	return err
}
