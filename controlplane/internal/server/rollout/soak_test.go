package rollout

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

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

func TestARetrysGatesKnowHostsAsTheyWereBeforeTheFirstAttempt(t *testing.T) {
	at := func(hour int64) *timestamppb.Timestamp { return &timestamppb.Timestamp{Seconds: hour * 3600} }
	hosts := newRoster(&journalv1.Roster{Hosts: []*journalv1.RosterHost{{Name: "a", Touched: true}}})
	for hour := range int64(2) {
		attempt := planned(t, gated(0), 2)
		attempt.Id = fmt.Sprint("attempt", hour+1)
		attempt.wave().Started = at(hour + 1)
		hosts = newRoster(&journalv1.Roster{Earlier: takeOver(attempt, hosts, nil)})
	}
	if first := hosts.GetEarlier().GetFirst(); first != "attempt1" {
		t.Errorf("its jobs belong to %q", first)
	}
	p := planned(t, gated(0), 2)
	p.wave().Started = at(3)
	for host, began := range map[string]int64{"a": 1, "untouched": 3} {
		wave := &journalv1.RosterWave{Hosts: []string{host}, Called: []string{host}}
		hosts.Plays = []*journalv1.RosterPlay{{Waves: []*journalv1.RosterWave{wave}}}
		change, _ := hosts.changeOf(p)
		if !change.First.Equal(at(1).AsTime()) || !change.Began.Equal(at(began).AsTime()) {
			t.Errorf("%s: the first wave began at %s, and its own at %s", host, change.First, change.Began)
		}
	}
}
