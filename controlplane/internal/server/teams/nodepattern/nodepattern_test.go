package nodepattern

import (
	"math/rand/v2"
	"strings"
	"testing"
)

var fleet = []Node{
	{Name: "web1", Groups: []string{"web"}, Labels: map[string]string{"env": "prod", "rack": "r1"}},
	{Name: "web2", Groups: []string{"web"}, Labels: map[string]string{"env": "staging", "rack": "r10"}},
	{Name: "db1", Groups: []string{"db"}, Labels: map[string]string{"env": "prod", "path": "a/b", "weblog": "off"}},
	{Name: "spare.example.com"},
}

func selected(p Pattern) string {
	var names []string
	for _, node := range fleet {
		if p.Matches(node) {
			names = append(names, node.Name)
		}
	}
	return strings.Join(names, " ")
}

func TestAPatternSelectsByNameGroupAndLabel(t *testing.T) {
	for text, want := range map[string]string{
		"web":           "web1 web2",
		"web*":          "web1 web2",
		"we":            "",
		"web1, db":      "web1 db1",
		"web1:db":       "web1 db1",
		"rack=r1":       "web1",
		"rack=r1*":      "web1 web2",
		"rack=":         "",
		"path=*":        "db1",
		"path=a/b":      "db1",
		"env_prod":      "web1 db1",
		"web:&env=prod": "web1",
		"all,!env=prod": "web2 spare.example.com",
		"!web":          "db1 spare.example.com",
		"web[!1]":       "web2",
		"*.example.com": "spare.example.com",
	} {
		p, err := Parse(text)
		if got := selected(p); err != nil || got != want {
			t.Errorf("%s selects %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestAPatternThatCouldBeMisreadIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                                 "empty",
		" , ":                              "empty",
		"db env=prod":                      "has a space",
		"group=web":                        "write web for the group, or group_web for the label",
		"!name=db1":                        "write db1 for the name",
		"~web.*":                           "not a name",
		"web[01:20]":                       "not a name",
		"!":                                "not a name",
		"!!web":                            "not a name",
		"=prod":                            "not a name",
		"env!=prod":                        "not a name",
		strings.Repeat("a", Longest) + "b": "longer than",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", text, err, want)
		}
	}
}

// checkNarrowing holds for any pattern: a further term with & or ! never adds a node, and the two divide the rest.
func checkNarrowing(t *testing.T, text string) {
	whole, err := Parse(text)
	if err != nil || len(text) > Longest/2 {
		return
	}
	within, withinErr := Parse(text + ",&env=prod")
	without, withoutErr := Parse(text + ",!env=prod")
	if withinErr != nil || withoutErr != nil {
		t.Fatalf("%q: %v, %v", text, withinErr, withoutErr)
	}
	for _, node := range fleet {
		if whole.Matches(node) != (within.Matches(node) != without.Matches(node)) {
			t.Errorf("%q does not divide on %s", text, node.Name)
		}
	}
}

func TestNarrowingDividesWhatAPatternSelects(t *testing.T) {
	pieces := []string{"web", "db", "1", "*", "?", ",", ":", "&", "!", "env=", "prod", "[", "]", " ", "all"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		var text strings.Builder
		for range 1 + random.IntN(6) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		checkNarrowing(t, text.String())
	}
}

func FuzzParse(f *testing.F) {
	f.Add("web*:&env=prod,!db[1-3]")
	f.Fuzz(checkNarrowing)
}
