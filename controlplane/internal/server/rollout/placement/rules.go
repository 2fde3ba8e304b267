// Package placement decides which hosts go in which wave, and which of them work at once. It does no I/O.
package placement

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	mostCaps     = 10
	longestLabel = 128
)

// Rules are the parts of a policy that place hosts.
type Rules struct {
	// Sizes are those of the waves. The last repeats.
	Sizes []Share
	// Spread and By name labels, or are empty.
	Spread, By string
	Caps       []Cap
}

// Cap bounds how many hosts with one value of a label work at once.
type Cap struct {
	Label string
	Most  int
}

// Whole places all hosts in one wave.
var Whole = Rules{Sizes: []Share{{Number: 100, Percentage: true}}}

// Parse reads the rules of a policy.
func Parse(policy *apiv1.RolloutPolicy) (Rules, error) {
	rules := Rules{Spread: policy.GetSpread(), By: policy.GetBy()}
	for _, text := range policy.GetWaves() {
		size, ok := ParseShare(text)
		if !ok || size.Number == 0 {
			return Rules{}, fmt.Errorf(
				"a wave is a number of hosts or a percentage, as in 1,5%%,25%%,100%%, and not %q", text)
		}
		rules.Sizes = append(rules.Sizes, size)
	}
	if len(rules.Sizes) == 0 {
		rules.Sizes = Whole.Sizes
	}
	if len(policy.GetMaxPer()) > mostCaps {
		return Rules{}, fmt.Errorf("a rollout may have at most %d of --max-per", mostCaps)
	}
	for _, text := range policy.GetMaxPer() {
		label, digits, _ := strings.Cut(text, "=")
		most, err := strconv.Atoi(digits)
		if err != nil || most < 1 || label == "" {
			return Rules{}, fmt.Errorf("--max-per takes a label and a number of hosts, as in zone=2, and not %.100q",
				text)
		}
		rules.Caps = append(rules.Caps, Cap{Label: label, Most: most})
	}
	return rules, rules.checkLabels()
}

func (r Rules) checkLabels() error {
	if r.By != "" && r.By == r.Spread {
		return fmt.Errorf(
			"waves cannot both finish each %.100s before the next and draw from all of them; drop --by or --spread",
			r.By)
	}
	for _, label := range r.Labels() {
		if len(label) > longestLabel || strings.ContainsAny(label, "=, \t\n") {
			return fmt.Errorf("%.100q is not the name of a label or a variable; give one name, such as zone", label)
		}
	}
	return nil
}

// Labels lists those that the rules read.
func (r Rules) Labels() []string {
	labels := []string{r.Spread, r.By}
	for _, limit := range r.Caps {
		labels = append(labels, limit.Label)
	}
	slices.Sort(labels)
	return slices.DeleteFunc(slices.Compact(labels), func(label string) bool { return label == "" })
}

// Of returns the rules of a policy that [Parse] has accepted.
func Of(policy *apiv1.RolloutPolicy) Rules {
	rules, _ := Parse(policy)
	return rules
}
