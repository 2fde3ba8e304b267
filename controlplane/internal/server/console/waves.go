package console

import (
	"fmt"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func waveTitle(r watched, i int) string {
	if r.GetWaves()[i].GetRollback() {
		return "Rollback"
	}
	return fmt.Sprint("Wave ", r.layout.Place(uint32(i)).Wave)
}

func waveWord(r watched, i int) string {
	wave := r.GetWaves()[i]
	word := stateWords(wave.GetState())
	current := int(r.GetCurrentWave()) == i
	switch {
	case word == "pending" && (ended(r.Rollout) || (r.rollingBack() || r.GetStopped()) && !wave.GetRollback()):
		return "not run"
	case word == "pending" && current:
		return stateWords(r.GetState())
	case word == "running" && current && r.GetState() == apiv1.RolloutState_ROLLOUT_STATE_AWAITING_APPROVAL:
		return stateWords(r.GetState())
	case current && rolloutview.Working(r.Rollout) && rolloutview.IsPaused(r.Rollout):
		return stateWords(r.GetState())
	}
	return word
}

// waveTally says how a wave's hosts fared in it. With several plays its
// map cannot: that has each host once, in its latest wave and its present state.
func waveTally(r watched, wave *apiv1.Wave) string {
	if len(r.GetPlays()) < 2 {
		return ""
	}
	var parts []string
	add := func(count uint32, words string) {
		if count > 0 {
			parts = append(parts, digits(count)+" "+words)
		}
	}
	add(wave.GetSucceeded(), either(wave.GetRollback(), "rolled back", "succeeded"))
	add(wave.GetChanged(), either(r.GetPredicted(), "would change", "changed"))
	add(wave.GetFailed(), "failed")
	add(wave.GetHeld(), "held")
	return strings.Join(parts, ", ")
}
