package engine

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/proto/value"
)

// pass is one walk through a play, with the hosts that a batch and a wave have in common.
type pass struct {
	run     *run
	playRun *playRun
	batch   *batch
	members []*playHost
	// free is set when each host walks alone.
	free bool
	// followed is set when a later wave holds more of the batch.
	followed bool
	// hostsHaveWorked is set once a followed pass in lock step has come to a task that may change each host.
	hostsHaveWorked bool

	// roles holds the variables of the roles that the whole play sees.
	roles   atomic.Pointer[sharedRoles]
	rolesMu sync.Mutex
	// standing caches the lists of hosts that have not failed.
	standing atomic.Pointer[remainingHosts]

	// started is set once its hosts have reached the task that --start-at-task names.
	started   atomic.Bool
	playEnded atomic.Bool
	// misread is set once a task has changed what an earlier wave has read.
	misread atomic.Bool
	// otherFirstHost is set once [pass.checkFirstHost] has refused a task.
	otherFirstHost bool
	// fatal says which keyword has stopped all hosts, and failedOnce which task that runs once has failed.
	fatal, failedOnce string

	// slots and throttles cap the hosts at work under a strategy without lock step.
	slots     chan struct{}
	throttles sync.Map
	// replaying counts the hosts that walk alone and have yet to reach the end of the journal.
	replaying sync.WaitGroup
}

func (p *playRun) newPass(b *batch) *pass {
	ps := &pass{run: p.run, playRun: p, batch: b, free: p.settings.free}
	ps.roles.Store(&sharedRoles{})
	ps.shareRoles(p.play.Roles)
	return ps
}

func (ps *pass) converge(ctx context.Context) {
	p := ps.playRun
	fr := frame{ctx: ctx, path: p.path() + "b" + strconv.Itoa(ps.batch.index), handlers: &handlerSet{}}
	if p.lockstep != nil && !ps.free {
		fr.position = position{}
	}
	ps.addHandlers(p.play.Handlers, fr)
	for _, m := range ps.members {
		ps.renderer(p.ownTaskRun(fr), m, nil).RegisterPasswords()
	}
	p.announce(len(ps.members))
	if ps.free {
		ps.walkApart(fr)
	} else {
		ps.sections(ps.members, fr)
	}
	for _, m := range ps.members {
		for _, name := range fr.handlers.pendingNames(m) {
			m.host.neverRan = append(m.host.neverRan, name)
			m.host.owe(name)
		}
	}
}

// walkApart takes each host through the play at its own pace.
func (ps *pass) walkApart(fr frame) {
	forks := ps.run.engine.Options.Forks
	pinned := ps.playRun.settings.pinned
	ps.slots = make(chan struct{}, forks)
	// A pinned host that waits for a slot cannot replay its part, so nobody may wait for it.
	if ps.run.engine.Journal != nil && (!pinned || len(ps.members) <= forks) {
		ps.replaying.Add(len(ps.members))
		for _, m := range ps.members {
			m.replaying = true
		}
	}
	var walks sync.WaitGroup
	for _, m := range ps.members {
		if pinned {
			ps.slots <- struct{}{}
		}
		walks.Go(func() {
			ps.sections([]*playHost{m}, fr)
			ps.endReplay(m)
			if pinned {
				<-ps.slots
			}
		})
	}
	walks.Wait()
}

func (ps *pass) endReplay(m *playHost) {
	if m.replaying {
		m.replaying = false
		ps.replaying.Done()
	}
}

// awaitReplay keeps a host that walks alone from evaluating anything before the
// others are back where they were, with all that they had set.
func (ps *pass) awaitReplay(j *taskRun, m *playHost) {
	if m.replaying && !ps.journaledWhole(j, m) {
		ps.endReplay(m)
		ps.replaying.Wait()
	}
}

func (ps *pass) sections(members []*playHost, fr frame) {
	p := ps.playRun
	if lacking := where(members, func(m *playHost) bool { return p.lacksFacts(m.host) }); len(lacking) > 0 {
		ps.task(p.play.Gather, lacking, fr)
		for _, m := range where(lacking, (*playHost).active) {
			m.host.gathered = true
		}
	}
	for i, section := range p.play.Sections {
		ps.steps(section, members, fr.at(i, 0))
		if i > 0 {
			recallOwed(members, fr.handlers)
		}
		flush := func() { ps.flush(members, fr.below("s"+strconv.Itoa(i)).at(i, 1)) }
		if p.settings.forceHandlers {
			despiteFailure(members, flush)
		} else {
			flush()
		}
	}
	if !ps.run.over(fr.ctx) {
		for _, m := range members {
			m.finished = true
		}
	}
}

// shareRoles shows the variables of roles to the rest of the play.
func (ps *pass) shareRoles(roles []*playbook.Role) {
	if len(roles) == 0 {
		return
	}
	ps.rolesMu.Lock()
	defer ps.rolesMu.Unlock()
	rule := ps.run.engine.Rule
	old := ps.roles.Load()
	defaults := []*value.Map{old.defaults}
	variables := []*value.Map{old.vars}
	for _, role := range roles {
		defaults = append(defaults, role.OwnDefaults)
		variables = append(variables, role.OwnVars)
	}
	ps.roles.Store(&sharedRoles{slices.Concat(old.roles, roles), rule.Combine(defaults...), rule.Combine(variables...)})
}
