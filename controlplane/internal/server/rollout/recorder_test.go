package rollout

import (
	"testing"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// An empty record would make the journal unreadable.
func TestTheCallOfAnOlderWorkerAddsNoRecord(t *testing.T) {
	b := batch{records: map[int][][]byte{}}
	for _, record := range [][]byte{nil, []byte("call")} {
		(&recorder{}).add(&b, &apiv1.WorkerReport{Report: &apiv1.WorkerReport_Call{Call: &apiv1.WorkerReport_NodeCall{Record: record}}})
	}
	if len(b.calls) != 2 || len(b.records[0]) != 1 {
		t.Errorf("%d calls left the records %q", len(b.calls), b.records[0])
	}
}
