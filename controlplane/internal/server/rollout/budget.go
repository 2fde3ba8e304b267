package rollout

import (
	"fmt"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/placement"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// failures counts the hosts that have failed in any play.
func (p progress) failures() (failed uint32) {
	for _, wave := range p.Waves {
		if !wave.GetRollback() {
			failed += wave.GetFailed()
		}
	}
	return failed
}

// reachedAny reports whether any host has been through a play.
func (p progress) reachedAny() bool {
	for _, wave := range p.Waves {
		if wave.GetSucceeded()+wave.GetFailed()+wave.GetExcused() > 0 {
			return true
		}
	}
	return false
}

// countFinished counts a host that has come to the end of the play. One whose failure was excused proves nothing.
func (p progress) countFinished(fate *workerv1.HostReport) {
	wave := p.wave()
	if fate.GetLost() || fate.GetCleared() {
		wave.Excused++
	} else {
		wave.Succeeded++
	}
}

// budget is how many hosts may fail among some, and how many have.
type budget struct {
	hosts, allowed, failed int
	// among says which hosts are meant, unless it is all.
	among string
}

// budgets returns that of the whole rollout. A percentage also holds for the hosts that the current play has reached.
func (p progress) budgets() []budget {
	share, _ := placement.ParseShare(p.Policy.GetMaxFailures())
	whole := budget{
		hosts:   int(p.Hosts),
		allowed: share.Of(int(p.Hosts)),
		failed:  int(p.failures() - p.ForgivenFailures),
	}
	if !share.Percentage || p.Predicted || !p.isGuarded(p.wave()) {
		return []budget{whole}
	}
	reached := budget{among: " reached so far"}
	from, _ := p.wavesOf(p.wave().GetPlay())
	for _, wave := range p.Waves[from : p.CurrentWave+1] {
		reached.hosts += int(wave.GetHosts() - wave.GetHeld())
		reached.failed += int(wave.GetFailed())
	}
	reached.allowed = share.Of(reached.hosts)
	reached.failed = min(reached.failed, whole.failed) // The forgiven are the earliest.
	return []budget{whole, reached}
}

// failuresLeft is how many hosts of the wave that has just begun may fail.
func (p progress) failuresLeft() int {
	left := int(p.wave().GetHosts())
	for _, b := range p.budgets() {
		left = min(left, b.allowed-b.failed)
	}
	return max(0, left)
}

// overBudget says why the failures of the current wave keep it from passing, if they do.
func (p progress) overBudget() string {
	for _, b := range p.budgets() {
		if b.failed > b.allowed {
			return fmt.Sprintf("%d of %d hosts%s failed, and the budget is %d", b.failed, b.hosts, b.among, b.allowed)
		}
	}
	wave := p.wave()
	lost := wave.GetFailed() + wave.GetExcused() - wave.GetStragglers()
	// A why-run harms nobody, and is there to hear from every host.
	if lost > 0 && wave.GetSucceeded() == 0 && !p.Predicted {
		if wave.GetFailed() == 0 { // They were away, or their errors were cleared.
			return "no host of " + p.waveName() + " came through its tasks"
		}
		return "every host of " + p.waveName() + " failed"
	}
	return ""
}
