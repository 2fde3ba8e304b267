package rollout

import (
	"fmt"
	"testing"

	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
)

func TestWhomGatesJudgeAndAgainstWhom(t *testing.T) {
	ran := func(names ...string) *journalv1.RosterWave { return &journalv1.RosterWave{Hosts: names, Called: names} }
	for name, c := range map[string]struct {
		waves []*journalv1.RosterWave
		want  string
	}{
		"a canary":                 {[]*journalv1.RosterWave{ran("a")}, "[a] against [b]"},
		"the last wave":            {[]*journalv1.RosterWave{ran("a"), ran("b", "db")}, "[b] against [a]"},
		"a wave that is left out":  {[]*journalv1.RosterWave{ran("db")}, "no host of the wave matches --gate-hosts"},
		"a retry that soaks again": {[]*journalv1.RosterWave{{Called: []string{"c"}}}, "[c] against [a b]"},
	} {
		p := planned(t, gated(0), 3)
		p.CurrentWave = uint32(len(c.waves) - 1)
		play := &journalv1.RosterPlay{Hosts: []string{"a", "b", "db"}, Waves: c.waves}
		hosts := newRoster(&journalv1.Roster{Plays: []*journalv1.RosterPlay{play}, Ungated: []string{"db"}})
		change, got := hosts.changeOf(p)
		if got == "" {
			got = fmt.Sprint(change.Hosts.Wave, " against ", change.Control)
		}
		if got != c.want {
			t.Errorf("%s: want %s, got %s", name, c.want, got)
		}
	}
}
