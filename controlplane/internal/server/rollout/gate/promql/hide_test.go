package promql

import (
	"strings"
	"testing"
)

func TestHiddenHostsAreTakenOutOfEverySelectorThatCouldReadThem(t *testing.T) {
	const exclusion = `node!~"(db\\.1)(:[0-9]+)?"`
	for query, want := range map[string]int{
		`sum(errors) / sum(rate(requests[1m] offset 1h))`: 2,
		`max_over_time({__name__=~".+"}[5m:])`:            1,
		`errors{node="db.1"}`:                             1,
		`errors{node=~"web1|db.1"}`:                       1,
		`errors{node=~"web1|"}`:                           1,
		`errors{node=~"web1|.*"}`:                         1,
		`errors{node!="web1"}`:                            1,
		`errors{instance="10.0.0.7:9100"}`:                1,
		`errors{node=~"(web1|web2)"}`:                     0,
		`time()`:                                          0,
	} {
		got, err := Hide(query, []string{"db.1"})
		if err != nil || strings.Count(got, exclusion) != want {
			t.Errorf("%s became %s, %v; want %d exclusions", query, got, err, want)
		}
	}
}
