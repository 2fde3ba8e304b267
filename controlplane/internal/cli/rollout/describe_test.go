package rollout

import (
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview/viewtest"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// described leaves out what depends on the time zone, and spells backquotes so that a raw string can hold them.
func described(state *apiv1.Rollout, hosts []*apiv1.RolloutHost) string {
	return strings.NewReplacer(remote.TimeCell(state.GetCreated()), "TIME", "`", "'").
		Replace(describeRollout(state, hosts, true))
}

func TestShowGroupsWavesByPlay(t *testing.T) {
	state, hosts := viewtest.ThreePlays()
	wantText(t, progressCell(state), "play 2 of 3, wave 2 of 3")
	wantText(t, described(state, hosts[:1]), `
rollout  r1
name     site.yml
state    awaiting approval
reached  play 2 of 3, wave 2 of 3
started  TIME by ada
kept     3 files, 1.5 KiB; download with 'muster rollout files r1 --to DIR'

A task asks:
  Is the error rate flat?
'muster rollout approve r1 --prompt p2' lets the wave go on; --rest also approves the rest of the play.

  WAVE  STATE    HOSTS  SUCCEEDED  CHANGED  FAILED  HELD  SOAKS UNTIL  APPROVED BY
play 1 of 3: Check (runs whole)
  1     passed   4      4          0        0       0     -            -
play 2 of 3: Upgrade
  1     passed   1      1          1        0       0     -            -
  2     running  2      0          0        0       0     -            ben
  3     pending  1      0          0        0       0     -            -
play 3 of 3: Verify (forecast)
  1     pending  1      0          0        0       0     -            -
  2     pending  3      0          0        0       0     -            -

WAVE            APPROVED BY  PROMPT
play 2, wave 1  olga         Is the error rate flat?

HOST  WAVE            STATE    UPDATED  HANDLERS OWED  MESSAGE
web1  play 2, wave 1  pending  2        -              -
`)
}

func TestShowOfARolloutWithoutPlays(t *testing.T) {
	state, hosts := viewtest.WithoutPlays()
	wantText(t, described(state, hosts), `
rollout  r0
name     site.yml
state    rolling back
started  TIME by ada

WAVE      STATE    HOSTS  SUCCEEDED  CHANGED  FAILED  HELD  SOAKS UNTIL  APPROVED BY
1         failed   1      0          0        1       0     -            -
2         pending  1      0          0        0       0     -            -
rollback  running  1      0          0        0       0     -            -

HOST  WAVE  STATE    UPDATED  HANDLERS OWED  MESSAGE
web1  1     failed   0        -              no space left
web2  2     pending  0        -              -
`)
	wantText(t, progressCell(state), "rollback")
	state.Waves = state.Waves[:2]
	state.CurrentWave = 1
	wantText(t, progressCell(state), "2/2")
	wantText(t, progressCell(&apiv1.Rollout{}), "0/0")
}

func TestShowSaysWhatIsLeftToAStoppedRollout(t *testing.T) {
	state, hosts := viewtest.ThreePlays()
	state.State = apiv1.RolloutState_ROLLOUT_STATE_PAUSED
	state.Stopped = true
	state.Policy.RollbackPlaybook = "undo.yml"
	state.Plays[1].RestApprovedBy = "ben"
	wantParts(t, described(state, hosts), "resume r1' ends it as failed", "cancel r1 --rollback",
		"Upgrade (the rest approved by ben)", "Verify (never began)")
}

func TestAProjectsWordsCannotSteerTheTerminal(t *testing.T) {
	state, hosts := viewtest.ThreePlays()
	const steering = "a\x1b[2J\nstate  b"
	state.Plays[0].Name = steering
	state.Waves[1].Prompts[0].Text = steering
	state.Waves[2].Prompts[0].Text = steering
	if text := described(state, hosts); strings.Contains(text, "\x1b") || strings.Contains(text, "\nstate  b") {
		t.Errorf("got %q", text)
	}
}
