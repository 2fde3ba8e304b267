package placement

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// parseHosts reads names whose first letter is the zone. A mark after one gives its standing.
func parseHosts(text string) (hosts []Host) {
	marks := map[string]Availability{"~": Unwatched, "?": Absent, "!": Held, "-": Taken}
	for word := range strings.FieldsSeq(text) {
		hosts = append(hosts,
			Host{Name: word[:2], Labels: map[string]string{"zone": word[:1]}, Standing: marks[word[2:]]})
	}
	return hosts
}

func names(hosts []Host, mark string) (words []string) {
	for _, host := range hosts {
		words = append(words, host.Name+mark)
	}
	return words
}

func TestDivide(t *testing.T) {
	for _, test := range []struct {
		what, sizes, spread, by, hosts string
		done                           int
		want                           string
	}{
		{"the last size repeats", "1,2", "", "", "a1 a2 a3 a4 a5 a6", 0, "a1|a2 a3|a4 a5|a6"},
		{"a percentage is of the whole play", "1,50%", "", "", "a1- a2 a3 a4 a5 a6", 1, "a2 a3 a4|a5 a6"},
		{"a held canary is replaced", "1,100%", "", "", "a1! a2 a3", 0, "a2|a3 a1!"},
		{"an absent canary is replaced", "1,100%", "", "", "a1? a2 a3", 0, "a2|a3 a1"},
		{"a canary that no gate judges is replaced", "1,100%", "", "", "a1? a2~ a3", 0, "a3|a2 a1"},
		{"all are held", "1", "", "", "a1! a2!", 0, "a1! a2!"},
		{"spread", "3", "zone", "", "a1 a2 a3 b1 b2 c1", 0, "a1 b1 c1|a2 b2 a3"},
		{"spread goes on in turn", "1", "zone", "", "a1- a2 b1 b2", 1, "b1|a2|b2"},
		{"spread replaces a host from its own zone", "2", "zone", "", "a1? a2 b1 b2 b3", 0, "b1 a2|b2 b3|a1"},
		{"by", "1,100%", "", "zone", "a1 b1 a2 b2 a3", 0, "a1|a2 a3|b1 b2"},
		{"by stays in its zone", "1,100%", "", "zone", "a1- b1 a2? b2", 1, "a2|b1 b2"},
		{"a zone that no gate judges goes last", "1,100%", "", "zone", "a1~ a2~ b1~ b2", 0, "b2|b1|a1 a2"},
		{"a held zone takes no canary away", "1,100%", "", "zone", "a1! a2! b1 b2", 0, "b1|b2 a1! a2!"},
	} {
		rules, err := Parse(
			&apiv1.RolloutPolicy{Waves: strings.Split(test.sizes, ","), Spread: test.spread, By: test.by})
		if err != nil {
			t.Fatal(err)
		}
		waves, err := rules.Divide(parseHosts(test.hosts), Past{Done: test.done})
		var described []string
		for _, wave := range waves {
			described = append(described, strings.Join(append(names(wave.Hosts, ""), names(wave.Held, "!")...), " "))
		}
		if got := strings.Join(described, "|"); got != test.want || err != nil {
			t.Errorf("%s: got %q (%v), want %q", test.what, got, err, test.want)
		}
	}
}

func TestTooManyWavesAreRefused(t *testing.T) {
	if _, err := (Rules{Sizes: []Share{{Number: 1}}}).Divide(make([]Host, MostWaves+1), Past{}); err == nil {
		t.Error("there was no error")
	}
}

func TestRoundsAreFull(t *testing.T) {
	var described []string
	for _, round := range (Rules{Caps: []Cap{{"zone", 2}}}).Rounds(parseHosts("a1 a2 a3 a4 a5 b1 b2 b3")) {
		described = append(described, strings.Join(names(round, ""), " "))
	}
	if got, want := strings.Join(described, "|"), "a1 a2 b1 b2|a3 a4 b3|a5"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRoundsKeepEveryCapAndEveryHost(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		rules := Rules{Caps: []Cap{{"zone", 1 + random.IntN(4)}, {"rack", 1 + random.IntN(3)}}}
		hosts := make([]Host, random.IntN(40))
		for i := range hosts {
			hosts[i].Labels = map[string]string{"zone": fmt.Sprint(random.IntN(3)), "rack": fmt.Sprint(random.IntN(5))}
		}
		placed := 0
		for _, round := range rules.Rounds(hosts) {
			placed += len(round)
			for _, limit := range rules.Caps {
				for _, group := range groupBy(round, limit.Label) {
					if len(group) > limit.Most {
						t.Fatalf("%d hosts of one %s work at once, under a cap of %d", len(group), limit.Label,
							limit.Most)
					}
				}
			}
		}
		if placed != len(hosts) {
			t.Fatalf("%d of %d hosts were placed", placed, len(hosts))
		}
	}
}

func TestBadRulesAreRefused(t *testing.T) {
	for _, policy := range []*apiv1.RolloutPolicy{
		{Waves: []string{"0"}}, {Waves: []string{"101%"}}, {Waves: []string{"1.5"}},
		{MaxPer: []string{"zone"}}, {MaxPer: []string{"zone=0"}}, {MaxPer: []string{"=2"}},
		{Spread: "zone", By: "zone"}, {Spread: "zone=a"}, {By: "zone,rack"},
	} {
		if _, err := Parse(policy); err == nil {
			t.Errorf("%v was accepted", policy)
		}
	}
}
