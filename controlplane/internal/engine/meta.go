package engine

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/value"
)

// meta carries out a meta task for the hosts whose conditions held.
func (ps *pass) meta(j *taskRun, members []*playHost, all []taskOutcomes) {
	var chosen []*playHost
	verb := j.task.Args.Text("verb")
	for i, outcomes := range all {
		if outcomes != nil && outcomes.whole().Status == event.OK {
			chosen = append(chosen, members[i])
			verb = outcomes.whole().Result.Text("msg")
		}
	}
	ps.reportMeta(j, members, all)
	if verb == "end_play" || verb == "end_batch" {
		// As with run_once, the first host decides.
		ps.endBatch(j, chosen, len(chosen) > 0 && chosen[0] == members[0], verb == "end_play")
		return
	}
	if len(chosen) == 0 {
		return
	}
	switch verb {
	case "flush_handlers":
		ps.flush(chosen, j.frame)
	case "clear_host_errors":
		ps.run.hosts.clearErrors(ps.playRun.names)
	case "refresh_inventory":
		ps.refreshInventory(j)
	}
	for _, m := range chosen {
		switch verb {
		case "end_host":
			m.left = true
			m.ended = true
			if m.caller == nil {
				ps.batch.departures.add(m.host.name, j.frame.position)
			}
		case "clear_host_errors":
			m.clearings++
		case "end_role":
			m.leaving = j.task.Role
		case "clear_facts":
			ps.clearFacts(j, m)
		}
	}
}

// departures says where end_host has taken each host out, since a later wave comes to earlier tasks after that.
type departures struct {
	mu sync.RWMutex
	at map[string]position
}

func (d *departures) add(host string, at position) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.at == nil {
		d.at = map[string]position{}
	}
	d.at[host] = at
}

// remaining leaves out the hosts that have left before a position.
func (d *departures) remaining(hosts value.List, now position) value.List {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if len(d.at) == 0 {
		return hosts
	}
	return slices.DeleteFunc(slices.Clone(hosts), func(host value.Value) bool {
		at, left := d.at[value.String(host)]
		return left && at.before(now)
	})
}

// reportMeta says under -vv what a meta task does, in Ansible's words.
func (ps *pass) reportMeta(j *taskRun, members []*playHost, all []taskOutcomes) {
	if ps.run.engine.Options.Verbosity < 2 || !j.shown() || j.frame.probing {
		return
	}
	var last string
	for i, outcomes := range all {
		if outcomes == nil || outcomes.whole().Failed() {
			continue
		}
		result := outcomes.whole().Result
		text := cmp.Or(result.Text("skip_reason"), result.Text("msg"))
		switch text {
		case "end_host":
			text = "ending play for " + members[i].host.name
		case "end_play", "end_batch", "end_role":
			text = "ending " + strings.TrimPrefix(text, "end_")
		}
		if text != last {
			ps.run.env.Say(event.Detail, "META: %s", text)
		}
		last = text
	}
}

func (ps *pass) clearFacts(j *taskRun, m *playHost) {
	watch := ps.playRun.lockstep.watchFacts(j, m)
	m.host.store.ClearFacts()
	m.host.gathered = false
	if err := watch.end(); err != nil {
		ps.failMisread(j, m, err)
		ps.haltAfterMisread(j)
	}
}

// endBatch lets the first wave that gets here decide for the later ones, which then end at the same point.
func (ps *pass) endBatch(j *taskRun, chosen []*playHost, wanted, wholePlay bool) {
	if !ps.free && j.frame.position != nil {
		b := ps.batch
		if b.decidedEnds[j.frame.path] {
			return
		}
		if b.decidedEnds == nil {
			b.decidedEnds = map[string]bool{}
		}
		b.decidedEnds[j.frame.path] = true
		if wanted {
			b.endsAt = j.frame.position
		}
	}
	if !wanted {
		return
	}
	ps.playEnded.CompareAndSwap(false, wholePlay)
	if !ps.free {
		chosen = slices.Concat(chosen, ps.members)
	}
	for _, m := range chosen {
		m.ended = true
	}
}

// refreshInventory ends the play for the hosts that are gone. New ones wait for the next play.
func (ps *pass) refreshInventory(j *taskRun) {
	if err := ps.run.engine.Project.RefreshInventory(j.frame.ctx); err != nil {
		ps.run.abort(source.At(j.task.Pos, err))
	}
	if ps.free {
		return
	}
	for _, m := range ps.members {
		if _, listed := ps.run.engine.Inventory.Host(m.host.name); !listed {
			m.ended = true
		}
	}
}
