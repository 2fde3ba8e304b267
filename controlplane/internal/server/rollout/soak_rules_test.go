package rollout

import (
	"testing"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func comparing(t *testing.T) progress {
	t.Helper()
	comparison, err := gate.ParseComparison("errors")
	if err != nil {
		t.Fatal(err)
	}
	policy := gated(1)
	policy.Gates = []*apiv1.Gate{comparison}
	policy.RollbackPlaybook = "undo.yml"
	p := planned(t, policy, 2)
	runWave(p, 0)
	return p
}

func feedVerdict(p progress, verdict apiv1.GateVerdict) {
	sample := &apiv1.GateSample{Comparison: &apiv1.GateComparison{Verdict: verdict}}
	p.recordReadings(time.Now(), map[int]gate.Reading{0: {Sample: sample}})
}

func TestAnInconclusiveComparisonPausesOnce(t *testing.T) {
	p := comparing(t)
	feedVerdict(p, apiv1.GateVerdict_GATE_VERDICT_PENDING)
	wantState(t, p, "soaking", 0)
	feedVerdict(p, apiv1.GateVerdict_GATE_VERDICT_INCONCLUSIVE)
	wantState(t, p, "paused", 0)
	p.resume()
	if !p.lacksSamples(0) {
		t.Error("resuming did not compare again")
	}
	feedVerdict(p, apiv1.GateVerdict_GATE_VERDICT_INCONCLUSIVE)
	wantState(t, p, "soaking", 0)
	if p.lacksSamples(0) {
		t.Error("the wave can never pass")
	}
}

func TestAWorseWaveFailsWhateverTheSamplesThatMayFail(t *testing.T) {
	p := comparing(t)
	feedVerdict(p, apiv1.GateVerdict_GATE_VERDICT_FAILED)
	p.react(true)
	wantState(t, p, "rolling_back", 2)
}

func TestWaitingLengthensTheSoak(t *testing.T) {
	p := planned(t, gated(0), 2)
	runWave(p, 0)
	now := time.Now().Add(time.Hour)
	p.recordReadings(now, map[int]gate.Reading{0: {Waiting: "a scrape", Again: time.Second}})
	if next := p.wave().GetNextSample().AsTime().Sub(now); next != time.Second {
		t.Errorf("the next look is in %s", next)
	}
	if left := p.wave().GetSoakUntil().AsTime().Sub(now); left != 3*time.Minute+time.Second {
		t.Errorf("four samples a minute apart are to take %s", left)
	}
}
