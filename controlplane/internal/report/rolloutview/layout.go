// Package rolloutview reads a rollout as people are shown it, so that the command line and the console agree.
package rolloutview

import (
	"fmt"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// Layout is a rollout's waves, sorted into its plays.
type Layout struct {
	// Groups has one for each play, in order, and then one for the waves of no play, if there are any.
	Groups []Group
	places []Place
}

// Group is the waves of one play.
type Group struct {
	// Play is nil for a rollback, and for the waves of a rollout that was stored without plays.
	Play *apiv1.Play
	// Title is such as "play 2 of 3".
	Title string
	// Waves are indexes into the rollout's waves.
	Waves []int
}

// Place is where a wave stands. Its numbers count from 1, and are 0 where there is no such thing.
type Place struct {
	Play, Plays int
	Wave, Waves int
	// Rollback is set for the wave that follows the plays. Without plays, that wave is numbered like any other.
	Rollback bool
}

// Arrange sorts a rollout's waves into its plays.
func Arrange(r *apiv1.Rollout) Layout {
	plays := r.GetPlays()
	layout := Layout{places: make([]Place, len(r.GetWaves()))}
	for i, play := range plays {
		layout.Groups = append(layout.Groups, Group{Play: play, Title: PlayTitle(i+1, len(plays))})
	}
	var others Group
	for i, wave := range r.GetWaves() {
		group := &others
		if !wave.GetRollback() && int(wave.GetPlay()) < len(plays) {
			group = &layout.Groups[wave.GetPlay()]
			layout.places[i] = Place{Play: int(wave.GetPlay()) + 1, Plays: len(plays)}
		}
		group.Waves = append(group.Waves, i)
		layout.places[i].Rollback = wave.GetRollback() && len(plays) > 0
	}
	if len(others.Waves) > 0 {
		layout.Groups = append(layout.Groups, others)
	}
	for _, group := range layout.Groups {
		for position, i := range group.Waves {
			layout.places[i].Wave = position + 1
			layout.places[i].Waves = len(group.Waves)
		}
	}
	return layout
}

// PlayTitle numbers a play among all.
func PlayTitle(number, plays int) string { return fmt.Sprintf("play %d of %d", number, plays) }

// Place returns that of the wave with this index, or the zero Place if there is none.
func (l Layout) Place(wave uint32) Place {
	if int(wave) >= len(l.places) {
		return Place{}
	}
	return l.places[wave]
}

// String is such as "play 2 of 3, wave 1 of 4". It leaves out a play that is the only one.
func (p Place) String() string {
	switch {
	case p.Wave == 0:
		return ""
	case p.Rollback:
		return "rollback"
	case p.Plays > 1:
		return fmt.Sprintf("%s, wave %d of %d", PlayTitle(p.Play, p.Plays), p.Wave, p.Waves)
	}
	return fmt.Sprintf("wave %d of %d", p.Wave, p.Waves)
}

// Label is String without the totals.
func (p Place) Label() string {
	switch {
	case p.Wave == 0 || p.Rollback:
		return p.String()
	case p.Plays > 1:
		return fmt.Sprintf("play %d, wave %d", p.Play, p.Wave)
	}
	return fmt.Sprintf("wave %d", p.Wave)
}

// Cell is Label for a column that is headed "wave".
func (p Place) Cell() string {
	if p.Wave == 0 || p.Rollback || p.Plays > 1 {
		return p.Label()
	}
	return fmt.Sprint(p.Wave)
}
