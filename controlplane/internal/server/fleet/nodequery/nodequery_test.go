package nodequery

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/musterfleet/muster/proto/value"
)

func encode(json string) Facts {
	parsed, err := value.ParseJSON([]byte(json))
	if err != nil {
		panic(err)
	}
	encoded, err := proto.Marshal(value.ToProto(parsed).GetMap())
	if err != nil {
		panic(err)
	}
	return encoded
}

var fleet = []struct {
	Node
	facts Facts
}{
	{
		Node{
			Name: "app1", Address: "10.0.0.1", Groups: []string{"app"}, States: []string{Connected},
			Labels: map[string]string{"rack": "r1", "zone": "eu-1", "env": "staging", "owner": "Åse Berg"},
		},
		encode(`{"ansible_distribution": "Debian", "ansible_kernel": "6.1.0-18-amd64", "ansible_memtotal_mb": 2048,
			"ansible_all_ipv4_addresses": ["192.168.1.1"], "ansible_fips": false, "load": 0.5, "rack": "r10",
			"ansible_mounts": [{"mount": "/", "device": "/dev/sdb"}, {"mount": "/data"}],
			"packages": {"db-util": [{"name": "db-util", "version": "5.3"}]},
			"services": {"sshd.service": {"state": "running"}}, "banner": "` + strings.Repeat("long ", 60) + `"}`),
	},
	{
		Node{
			Name: "pg1", Address: "10.0.0.17", Groups: []string{"db"}, States: []string{Connected, Held},
			Labels: map[string]string{"rack": "r10", "zone": "eu-2", "env": "staging", "note": ""},
		},
		encode(`{"ansible_distribution": "Rocky", "ansible_kernel": "6.12.3", "ansible_fips": true, "none": null,
			"ansible_all_ipv4_addresses": ["192.168.1.10"], "ansible_default_ipv4": {"address": "192.168.1.10"},
			"ansible_env": {"HOME": "/root"}, "huge": 123456789012345678901234567890}`),
	},
	{
		Node{
			Name: "pg2", Groups: []string{"db", "queue"}, States: []string{Disconnected},
			Labels: map[string]string{"env": "production", "state": "ohio"},
		},
		nil,
	},
}

func search(query Query) string {
	var names []string
	for _, n := range fleet {
		verdict := query.Screen(n.Node, nil)
		matches := query.Matches(n.Node, n.facts)
		if verdict != NeedsFacts && matches != (verdict == Holds) {
			panic("Screen and Matches disagree")
		}
		if matches {
			names = append(names, n.Name)
		}
	}
	return strings.Join(names, " ")
}

func TestQueries(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "app1 pg1 pg2",
		"PG":                                    "pg1 pg2",
		"Debian":                                "app1",
		" debian\t":                             "app1",
		"6.1.0-18-amd64":                        "app1",
		"6.1":                                   "app1",
		"6.":                                    "app1 pg1",
		"10.0.0.1":                              "app1",
		"192.168.1.1":                           "app1",
		"192.168.1":                             "app1 pg1",
		"rack=r1":                               "app1",
		"rack=r10":                              "pg1",
		"fact.rack=r10":                         "app1",
		"rack=r1*":                              "app1 pg1",
		`rack="r1*"`:                            "",
		"rack=r1,r10":                           "app1 pg1",
		"rack!=r1":                              "pg1 pg2",
		"!rack=*":                               "pg2",
		"db env=staging":                        "pg1",
		"env=staging db":                        "pg1",
		"eu app":                                "app1",
		"app eu":                                "app1",
		"eu":                                    "app1 pg1",
		"-db":                                   "app1",
		"!debian !rocky":                        "pg2",
		"debian,rocky":                          "app1 pg1",
		"group=zone_eu_1":                       "app1",
		"group=enrolled":                        "app1 pg1 pg2",
		"group=e*":                              "",
		"group=d":                               "",
		"group=db name=*2":                      "pg2",
		"address=10.0.0.*":                      "app1 pg1",
		"state=held":                            "pg1",
		"label.state=ohio":                      "pg2",
		"label.distribution=Debian":             "",
		`owner="åse berg"`:                      "app1",
		"owner=ÅSE*":                            "app1",
		`note=""`:                               "pg1",
		"distribution=debian":                   "app1",
		"ansible_distribution=Rocky":            "pg1",
		"ansible_facts.kernel=6.*.3":            "pg1",
		"kernel=6.1":                            "",
		"default_ipv4.address=192.168.1.10":     "pg1",
		"default_ipv4.address.more=192.168.1.*": "",
		"default_ipv4=*":                        "pg1",
		"env.home=/root":                        "pg1",
		"mounts.mount=/data":                    "app1",
		"mounts.1.mount=/data":                  "app1",
		"mounts.0.mount=/data":                  "",
		"services.sshd.service.state=running":   "app1",
		"packages.db-util.version=5.3":          "app1",
		"memtotal_mb=2048 load=0.5 fips=false":  "app1",
		"fips=True huge=1234567890*":            "pg1",
		"banner=long*":                          "app1",
		`"or" "<b>"`:                            "",
	} {
		query, err := Parse(text)
		if got := search(query); err != nil || got != want {
			t.Errorf("%s: got %q and %v, want %q", text, got, err, want)
		}
	}
}

func TestWhatIsNotUnderstoodIsRefusedWithAHint(t *testing.T) {
	for text, want := range map[string]string{
		`owner="Åse`:               "does not close it",
		"rack = r1":                "with no space",
		"rack=":                    "a value is missing",
		"rack=r1, r2":              "a value is missing",
		"! db":                     "a value is missing",
		"rack==r1":                 "the only operators",
		"rack=~r":                  "the only operators",
		"lsb..id=x":                "the path of a fact",
		"r*=x":                     "the path of a fact",
		"memtotal_mb>=4096":        "> is no operator",
		"db OR app":                "a comma gives alternatives",
		"state=up":                 "one of connected,",
		"\xff":                     "not UTF-8",
		strings.Repeat("a ", 51):   "at most 50",
		strings.Repeat("a", 1_001): "at most 1,000",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", text, err, want)
		}
	}
}

func TestAQuotedValueFindsItselfAndItsNegationDoesNot(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`[a-zA-Z0-9 *,=!<'éÉß.-]{0,200}`).Draw(t, "value")
		key := rapid.SampledFrom([]string{"label.tag", "tag", "outer.inner", "fact.outer.0.inner"}).Draw(t, "key")
		// A word is looked for in labels too, so the negated one has a character that no value has.
		other := rapid.SampledFrom([]string{"", "web", "!db_1", "name=w*"}).Draw(t, "other")
		node := Node{Name: "web1", Labels: map[string]string{"tag": text}}
		facts := encode(fmt.Sprintf(`{"ansible_outer": [{"inner": %q}]}`, text))
		for format, want := range map[string]bool{
			`%s="%s" %s`: true, `%[3]s %[1]s="%[2]s"`: true, `%s!="%s" %s`: false, `%s="%sx" %s`: false,
		} {
			query, err := Parse(fmt.Sprintf(format, key, text, other))
			if err != nil || query.Matches(node, facts) != want {
				t.Fatalf("%s: want %v, got the opposite or %v", format, want, err)
			}
		}
	})
}

func FuzzQuery(f *testing.F) {
	f.Add(`!mounts.0.mount="/ a",b* 6.1`, []byte(fleet[0].facts))
	f.Add(`""`, []byte{0x0a, 0xff})
	f.Fuzz(func(_ *testing.T, text string, facts []byte) {
		if query, err := Parse(text); err == nil {
			search(query)
			query.Matches(Node{}, facts)
		}
	})
}

func TestCurlyQuotesAreQuotes(t *testing.T) {
	for _, text := range []string{"owner=“Åse Berg”", "owner=‘åse berg’", "owner=„Åse Berg“ rack=r1"} {
		if query, err := Parse(text); err != nil || search(query) != "app1" {
			t.Errorf("%s: got %q and %v", text, search(query), err)
		}
	}
}
