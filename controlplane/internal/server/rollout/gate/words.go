package gate

import (
	"cmp"
	"fmt"
	"strings"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// Result is the outcome of a sample, as the log and the metrics spell it.
type Result string

// The outcomes. Only a comparison can be pending or inconclusive.
const (
	Passed       Result = "passed"
	Failed       Result = "failed"
	Unanswered   Result = "error"
	Pending      Result = "pending"
	Inconclusive Result = "inconclusive"
)

// ResultOf says how a sample came out.
func ResultOf(sample *apiv1.GateSample) Result {
	switch verdict := sample.GetComparison().GetVerdict(); {
	case sample.GetError() != "":
		return Unanswered
	case sample.GetPassed():
		return Passed
	case verdict == apiv1.GateVerdict_GATE_VERDICT_PENDING:
		return Pending
	case verdict == apiv1.GateVerdict_GATE_VERDICT_INCONCLUSIVE:
		return Inconclusive
	}
	return Failed
}

// mostInBrief is how many values a sentence has room for.
const mostInBrief = 3

// DescribeSample says what a sample found.
func DescribeSample(sample *apiv1.GateSample) string { return describeSample(sample, mostValues) }

// DescribeWorst is [DescribeSample] with only the worst few values.
func DescribeWorst(sample *apiv1.GateSample) string { return describeSample(sample, mostInBrief) }

func describeSample(sample *apiv1.GateSample, most int) string {
	var parts []string
	if sample.GetMissingCount() > 0 {
		parts = append(parts, "no fresh series of "+list(sample.GetMissingHosts(), int(sample.GetMissingCount())))
	}
	compared := sample.GetComparison() != nil
	if compared {
		parts = append(parts, sample.GetComparison().GetSummary())
	}
	var values []string
	for _, v := range sample.GetValues()[:min(most, len(sample.GetValues()))] {
		number := fmt.Sprintf("%g", v.GetValue())
		if compared {
			number = fmt.Sprintf("%+.0f%%", v.GetValue())
		}
		values = append(values, strings.TrimSpace(v.GetLabels()+" "+number))
	}
	if len(values) > 0 {
		parts = append(parts, list(values, int(sample.GetValueCount())))
	}
	return cmp.Or(strings.Join(parts, "; "), sample.GetError(), "no data")
}

// DescribeStatus says where a gate stands in a wave. It is empty until the gate has been looked at.
func DescribeStatus(status *apiv1.GateStatus) string {
	switch {
	case status.GetSkipped() != "":
		return "skipped: " + status.GetSkipped()
	case status.GetWaiting() != "":
		return "waiting for " + status.GetWaiting()
	case status.GetLast() != nil:
		return DescribeSample(status.GetLast())
	}
	return ""
}

// list joins the first few of total things.
func list(first []string, total int) string {
	first = first[:min(len(first), mostValues)]
	text := strings.Join(first, ", ")
	if total > len(first) {
		text += fmt.Sprintf(" and %d more", total-len(first))
	}
	return text
}
