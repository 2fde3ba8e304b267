// Package gate asks Prometheus whether a wave looks healthy.
package gate

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate/promql"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	longestQuery = 16 << 10
	// defaultEffect is the least effect, in percent, of a comparison that gives none.
	defaultEffect = 25
)

var (
	condition = regexp.MustCompile(`(?s)^(.*\S)\s*(<=|>=|==|!=|<|>)\s*([-+.\w]+)\s*$`)
	tolerance = regexp.MustCompile(`(?s)^(.*\S)\s+must\s+not\s+(\w+)(?:\s+by\s+([-+.\w]+)(%?))?\s*$`)
)

// Parse reads a condition such as `max(errors{node=~"{{ hosts }}"}) < 0.01`, or a comparison with the control group
// such as `errors must not rise by 25%`.
func Parse(text string) (*apiv1.Gate, error) {
	if parts := tolerance.FindStringSubmatch(text); parts != nil {
		return parseTolerance(parts[1], parts[2], parts[3], parts[4])
	}
	if parts := condition.FindStringSubmatch(text); parts != nil {
		if threshold, err := strconv.ParseFloat(parts[3], 64); err == nil {
			gate := &apiv1.Gate{Query: strings.TrimSpace(parts[1]), Comparison: parts[2], Threshold: threshold}
			return gate, Check(gate)
		}
	}
	return nil, fmt.Errorf("the gate %q must end in a comparison with a number, as in 'max(error_ratio) < 0.01'", text)
}

// ParseComparison reads a comparison with the control group, which may be a query alone.
func ParseComparison(text string) (*apiv1.Gate, error) {
	if tolerance.MatchString(text) {
		return Parse(text)
	}
	return parseTolerance(text, "rise", "", "")
}

func parseTolerance(query, direction, effect, unit string) (*apiv1.Gate, error) {
	allowed := &apiv1.GateTolerance{
		Direction:   apiv1.GateDirection(apiv1.GateDirection_value["GATE_DIRECTION_"+strings.ToUpper(direction)]),
		LeastEffect: defaultEffect,
	}
	if effect != "" {
		allowed.LeastEffect, _ = strconv.ParseFloat(effect, 64) // Check refuses the 0 that a fault leaves.
		allowed.Absolute = unit == ""
	}
	gate := &apiv1.Gate{Query: strings.TrimSpace(query), Tolerance: allowed}
	return gate, Check(gate)
}

// Check finds the faults that need no Prometheus to find.
func Check(gate *apiv1.Gate) error {
	text := gate.GetQuery()
	if strings.TrimSpace(text) == "" || len(text) > longestQuery {
		return fmt.Errorf("a gate needs a query, of at most %d bytes", longestQuery)
	}
	query, err := promql.Parse(text)
	if err != nil {
		return fmt.Errorf("the gate %q: %w", text, err)
	}
	if gate.GetTolerance() != nil {
		return checkComparison(gate, query)
	}
	if _, known := holds(gate, 0); !known || math.IsNaN(gate.GetThreshold()) {
		return fmt.Errorf("the gate %q must compare with <, <=, >, >=, == or != and a number", text)
	}
	if query.Filters {
		// A comparison inside would filter out the very series that should fail the gate.
		const advice = "give each a gate of its own, or put the query in brackets"
		return fmt.Errorf("the gate %q holds several conditions; %s", Describe(gate), advice)
	}
	return nil
}

func checkComparison(gate *apiv1.Gate, query *promql.Query) error {
	var fault string
	effect := gate.GetTolerance().GetLeastEffect()
	switch {
	case directionWord(gate) == "":
		fault = "must end in 'must not rise', 'must not fall' or 'must not change'"
	case effect <= 0 || math.IsNaN(effect) || math.IsInf(effect, 0):
		fault = "needs a least effect above 0, as in 'must not rise by 25%'"
	case gate.GetComparison() != "" || query.Filters:
		fault = "takes no threshold; if the query is meant to filter, put it in brackets"
	case !query.NamesWave && query.Aggregates:
		fault = `cannot tell the wave from the other hosts; select them, as in {node=~"{{ hosts }}"}`
	default:
		return nil
	}
	return fmt.Errorf("the comparison %q %s", gate.GetQuery(), fault)
}

func directionWord(gate *apiv1.Gate) string {
	switch gate.GetTolerance().GetDirection() {
	case apiv1.GateDirection_GATE_DIRECTION_RISE:
		return "rise"
	case apiv1.GateDirection_GATE_DIRECTION_FALL:
		return "fall"
	case apiv1.GateDirection_GATE_DIRECTION_CHANGE:
		return "change"
	}
	return ""
}

// Describe is the inverse of [Parse].
func Describe(gate *apiv1.Gate) string {
	allowed := gate.GetTolerance()
	if allowed == nil {
		return fmt.Sprintf("%s %s %g", gate.GetQuery(), gate.GetComparison(), gate.GetThreshold())
	}
	text := fmt.Sprintf("%s must not %s by %g", gate.GetQuery(), directionWord(gate), allowed.GetLeastEffect())
	if allowed.GetAbsolute() {
		return text
	}
	return text + "%"
}

func holds(gate *apiv1.Gate, v float64) (held, known bool) {
	t := gate.GetThreshold()
	outcomes := map[string]bool{"<": v < t, "<=": v <= t, ">": v > t, ">=": v >= t, "==": v == t, "!=": v != t}
	held, known = outcomes[gate.GetComparison()]
	return held && !math.IsNaN(v), known
}
