package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	"github.com/musterfleet/muster/proto/value"
)

// batch is as many of a play's hosts as its `serial` lets go together. Waves may cut
// it into several passes. What the playbook decides for a batch then lasts for them all.
type batch struct {
	index int
	// hosts are those that had not failed when the play began.
	hosts []*host
	// begun is set by its first pass, and started if the run had by then reached the task that --start-at-task names.
	begun, started bool
	// shared holds, by path, how each task that runs once has ended.
	shared map[string]taskOutcomes
	// fatal holds the paths of the tasks at which any_errors_fatal has sent the hosts to a rescue.
	fatal map[string]bool
	// decidedEnds holds the paths of the end_play and end_batch tasks whose condition has been asked.
	decidedEnds map[string]bool
	// endsAt is where one of them has ended the batch.
	endsAt position
	// departures holds the hosts that end_host has taken out of the play.
	departures departures
}

func (b *batch) waiting() int {
	count := 0
	for _, h := range b.hosts {
		if h.waitsIn == b {
			count++
		}
	}
	return count
}

// runPlay takes a play through its waves, and reports whether the run goes on.
func (r *run) runPlay(ctx context.Context, index int, play *playbook.Play) bool {
	if err := r.engine.Project.ReadPlaybookVars(play.Dir); err != nil {
		r.abort(err)
		return false
	}
	p := r.newPlayRun(index, play)
	if !p.open(ctx) {
		return false
	}
	defer p.close()
	described := p.describe(ctx)
	schedule, err := r.scheduler.BeginPlay(ctx, described)
	if err != nil {
		r.abort(err)
		return false
	}
	for _, b := range p.batches {
		for _, h := range b.hosts {
			h.waitsIn = b
		}
	}
	if schedule.Waves > 1 || schedule.Rounds {
		p.keepLockstep()
	}
	p.leaveOut(schedule.LeftOut)
	p.gatherEarly(ctx, schedule.Gather)
	if len(p.batches) == 0 || schedule.Waves == 0 {
		p.announce(0)
	}

	for number := 0; number < schedule.Waves && !r.over(ctx); number++ {
		wave, err := r.scheduler.BeginWave(ctx, index, number)
		if err != nil {
			r.abort(err)
			return false
		}
		schedule.Waves = cmp.Or(wave.Waves, schedule.Waves)
		report := p.runWave(ctx, number, wave)
		if err := r.scheduler.EndWave(report); err != nil {
			r.abort(err)
		}
		if report.Halt != "" {
			return false
		}
		if report.Last {
			break
		}
	}
	return !r.over(ctx)
}

func (p *playRun) describe(ctx context.Context) Play {
	described := Play{Index: p.index, Name: p.settings.name, Gathers: p.settings.gather, Serial: len(p.batches) > 1}
	for _, b := range p.batches {
		for _, h := range b.hosts {
			described.Hosts = append(described.Hosts, h.name)
		}
	}
	described.Whole = runsWhole(p.play, described.Hosts)
	described.Labels = p.labels(ctx, described.Hosts)
	return described
}

func (p *playRun) close() {
	for _, b := range p.batches {
		for _, h := range b.hosts {
			h.waitsIn = nil
			h.history = nil
		}
	}
	p.lockstep.close(p.play)
	p.run.hosts.lockstep = nil
}

// announce shows the play's name, unless an earlier process has done so at this point.
func (p *playRun) announce(hosts int) {
	r := p.run
	p.announced++
	id := task.ID{Run: r.engine.RunID, Path: p.path() + ":shown", Item: p.announced}
	if r.outcomes.recorded(id) != nil {
		return
	}
	written := p.settings.name // Without a name of its own, it is a pattern of hosts.
	if p.play.Name != nil {
		written = value.String(p.play.Name.Value)
	}
	name := r.env.Secrets.Rendered(p.settings.name, written)
	start := event.PlayStart{Name: name, Hosts: hosts, Free: p.settings.free && hosts > 0}
	if r.env.Options.WantValues && hosts > 0 {
		for _, host := range p.names {
			start.Names = append(start.Names, r.env.Secrets.Host(value.String(host)))
		}
	}
	r.env.Sink.Emit(start)
	r.outcomes.record(id, &task.Outcome{})
}

// leaveOut notes the hosts that the scheduler will not let into the play.
func (p *playRun) leaveOut(reasons map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(reasons)) {
		h := p.run.hosts.get(name)
		h.waitsIn = nil
		p.keepLockstep().leaveOut(h, reasons[name])
	}
}

// runWave takes a wave's hosts through the play.
func (p *playRun) runWave(ctx context.Context, number int, wave Wave) WaveReport {
	p.leaveOut(wave.LeftOut)
	report := WaveReport{Play: p.index, Number: number}
	members := make([]*playHost, len(wave.Hosts))
	updatedBefore := make([]int, len(wave.Hosts))
	for i, name := range wave.Hosts {
		h := p.run.hosts.get(name)
		h.inherit(wave.Owed[name])
		members[i] = &playHost{host: h}
		updatedBefore[i] = h.updated
	}

	p.ranOnce = RanOnce{}
	report.Halt = p.runRounds(ctx, number, wave, members)
	report.RanOnce = p.ranOnce.kept(p.run.env.Secrets)
	report.Last = p.endedIn != nil &&
		!slices.ContainsFunc(p.batches[:p.endedIn.index+1], func(b *batch) bool { return b.waiting() > 0 })
	if err := p.run.broken.Load(); err != nil {
		report.Halt = source.Explain(*err, p.run.env.Secrets.Hide)
	}
	for i, m := range members {
		report.Hosts = append(report.Hosts, m.report(m.host.updated-updatedBefore[i]))
	}
	return report
}

// runRounds returns why the run must stop, if it must.
func (p *playRun) runRounds(ctx context.Context, number int, wave Wave, members []*playHost) (halt string) {
	sizes := wave.Rounds
	if len(sizes) == 0 {
		sizes = []int{len(members)}
	}
	all := members
	spent := func() bool {
		return len(wave.Rounds) > 0 &&
			len(where(all, func(m *playHost) bool { return m.host.out() })) > wave.MostFailures
	}
	for i := 0; i < len(sizes) && halt == ""; i++ {
		halt = p.runRound(ctx, members[:sizes[i]], spent, number == 0 && i == 0, len(wave.LeftOut) > 0)
		members = members[sizes[i]:]
	}
	passOver(members)
	return halt
}

func passOver(members []*playHost) {
	for _, m := range members {
		m.passedOver = true
	}
}

// runRound takes hosts through the play, in one pass for each batch that they belong to.
func (p *playRun) runRound(
	ctx context.Context, members []*playHost, spent func() bool, first, someLeftOut bool,
) (halt string) {
	byBatch := map[*batch][]*playHost{}
	for _, m := range members {
		byBatch[m.host.waitsIn] = append(byBatch[m.host.waitsIn], m)
	}
	for _, b := range p.batches {
		switch {
		case p.run.over(ctx):
		case halt != "" || p.endedBefore(b):
			passOver(byBatch[b])
		case len(byBatch[b]) > 0 && spent():
			halt = "the rest of the wave was left alone"
			passOver(byBatch[b])
		case len(byBatch[b]) > 0:
			halt = p.runPass(ctx, b, byBatch[b])
		case len(b.hosts) == 0 && first:
			p.announce(0)
		case someLeftOut:
			halt = p.allFailed(b)
		}
	}
	return halt
}

func (p *playRun) endedBefore(b *batch) bool { return p.endedIn != nil && p.endedIn.index < b.index }

// runPass returns why the run must stop, if it must.
func (p *playRun) runPass(ctx context.Context, b *batch, members []*playHost) (halt string) {
	for _, m := range members {
		m.host.waitsIn = nil
		m.host.lastPlay = p.play
	}
	ps := p.newPass(b)
	ps.members = members
	ps.followed = b.waiting() > 0
	if !b.begun {
		b.begun = true
		b.started = p.run.started.Load()
	}
	ps.started.Store(b.started)
	p.lockstep.beginPass(b, members)
	ps.converge(ctx)
	if ps.playEnded.Load() && p.endedIn == nil {
		p.endedIn = b
	}

	someFailed := slices.ContainsFunc(members, func(m *playHost) bool { return m.host.out() })
	switch {
	case p.run.over(ctx):
		return ""
	case ps.otherFirstHost:
		return fmt.Sprintf("a task of the play %q that runs once depends on which host is first", p.settings.name)
	case ps.misread.Load():
		return fmt.Sprintf("an earlier wave has read what a later one then changed in the play %q", p.settings.name)
	case ps.fatal != "" && someFailed:
		return fmt.Sprintf("%s in the play %q", ps.fatal, p.settings.name)
	case ps.failedOnce != "" && ps.followed && !p.anyStanding(b):
		// The hosts of later waves would all fail at the same task.
		return fmt.Sprintf("the task %q, which runs once for all hosts, has failed", ps.failedOnce)
	}
	return p.allFailed(b)
}

// anyStanding reports whether a host of the batch has been through the play, and has not failed.
func (p *playRun) anyStanding(b *batch) bool {
	return slices.ContainsFunc(b.hosts, func(h *host) bool { return h.lastPlay == p.play && !h.out() })
}

// allFailed stops a run that has nothing left of a batch.
func (p *playRun) allFailed(b *batch) (halt string) {
	if !b.begun || b.waiting() > 0 || p.anyStanding(b) {
		return ""
	}
	if len(p.batches) > 1 {
		return fmt.Sprintf("every host of a batch of the play %q has failed", p.settings.name)
	}
	return fmt.Sprintf("every host of the play %q has failed", p.settings.name)
}

// gatherEarly gathers facts before the first wave. A host that fails is tried again in its own.
func (p *playRun) gatherEarly(ctx context.Context, names []string) {
	var members []*playHost
	everyone := &batch{}
	for _, name := range names {
		if h := p.run.hosts.get(name); p.lacksFacts(h) {
			members = append(members, &playHost{host: h})
			everyone.hosts = append(everyone.hosts, h)
		}
	}
	if len(members) == 0 {
		return
	}
	ps := p.newPass(everyone)
	ps.free = false
	ps.members = members
	fr := frame{ctx: ctx, path: p.path() + "early", handlers: &handlerSet{}}
	j := newTaskRun(p.play.Gather, fr)
	j.early = true
	for _, m := range members {
		ps.renderer(p.ownTaskRun(fr), m, nil).RegisterPasswords()
		ps.readVarsFiles(j, m)
	}
	p.announce(len(members))

	p.gathered = map[*host]bool{}
	var away []string
	for i, ended := range ps.each(j, members) {
		m := members[i]
		switch {
		case ended == nil:
		case ended.whole().Failed():
			away = append(away, m.host.name)
		default:
			ps.apply(j, m, members[i:i+1], ended)
			m.host.gathered = true
			p.gathered[m.host] = true
		}
	}
	if len(away) > 0 && j.shown() && !p.run.over(ctx) {
		p.run.env.Say(event.Notice, "these hosts gave no facts now, and will be asked in their own waves: %s",
			rolloutview.Some(away, len(away)))
	}
}

func (p *playRun) lacksFacts(h *host) bool {
	if !p.settings.gather || p.gathered[h] {
		return false
	}
	return !h.gathered || p.run.engine.Options.Gathering != GatherSmart
}
