package engine

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/value"
)

// handler is a handler task under its rendered name.
type handler struct {
	task *playbook.Task
	name string
	// key says where it is written and what it is called. It is the same whichever
	// host or include has brought it, so it also tells it from the others in ids.
	key    string
	params *value.Map
}

func (h *handler) title() string {
	if h.name == "" {
		return h.task.Title()
	}
	return h.task.Qualify(h.name)
}

// handlerSet holds the handlers of a pass, or of one call of a custom resource.
type handlerSet struct {
	mu   sync.RWMutex
	list []*handler
}

func (ps *pass) addHandlers(tasks []*playbook.Task, fr frame) {
	for _, t := range tasks {
		h := &handler{task: t, params: fr.params}
		if t.Name != nil {
			h.name = ps.renderer(&taskRun{task: t, frame: fr}, &playHost{host: placeholderHost()}, nil).Name(t.Name)
		}
		digest := sha256.Sum256([]byte(t.Pos.String() + " " + h.name))
		h.key = hex.EncodeToString(digest[:8])
		fr.handlers.add(h)
	}
}

// add replaces the handler if a role that is used again has brought it before.
func (s *handlerSet) add(h *handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	again := func(known *handler) bool { return known.key == h.key }
	if slices.ContainsFunc(s.list, again) { // A flush may be reading the list.
		s.list = slices.DeleteFunc(slices.Clone(s.list), again)
	}
	s.list = append(s.list, h)
}

func (s *handlerSet) all() []*handler {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.list
}

// find returns the handler of that name, and all that listen to it.
func (s *handlerSet) find(notified string) (found []*handler) {
	var answering []*handler
	for _, h := range s.all() {
		if h.task.Answers(h.name, notified) || h.task.Listens(notified) {
			answering = append(answering, h)
		}
	}
	if len(answering) < 2 {
		return answering
	}
	named := false
	listening := map[string]bool{}
	for _, h := range byPrecedence(answering) {
		isNamed := !named && h.task.Answers(h.name, notified)
		listens := h.task.Listens(notified) && (h.name == "" || !listening[h.name])
		named = named || isNamed
		listening[h.name] = listening[h.name] || listens
		if isNamed || listens {
			found = append(found, h)
		}
	}
	return slices.DeleteFunc(answering, func(h *handler) bool { return !slices.Contains(found, h) })
}

// byPrecedence orders handlers as Ansible searches them: the last group first, and each from its start.
func byPrecedence(handlers []*handler) (ordered []*handler) {
	end := len(handlers)
	for start := end - 1; start >= 0; start-- {
		if start == 0 || handlers[start-1].task.HandlerGroup != handlers[start].task.HandlerGroup {
			ordered = append(ordered, handlers[start:end]...)
			end = start
		}
	}
	return ordered
}

// pending returns the keys of the handlers that are due on a host. Notices find
// their handlers only now, since a later include may replace one.
func (s *handlerSet) pending(m *playHost) map[string]bool {
	for _, notice := range m.notices {
		for _, h := range s.find(notice) {
			m.setDue(h)
		}
	}
	m.notices = nil
	return m.due
}

func (s *handlerSet) pendingNames(m *playHost) (names []string) {
	due := s.pending(m)
	for _, h := range s.all() {
		if due[h.key] {
			names = append(names, h.title())
		}
	}
	return names
}

func (m *playHost) setDue(h *handler) {
	if m.due == nil {
		m.due = map[string]bool{}
	}
	m.due[h.key] = true
}

// flush runs the notified handlers once, in the order in which they are written.
// One that a later handler notifies waits for the next flush, as in Ansible.
func (ps *pass) flush(members []*playHost, fr frame) {
	for i, h := range fr.handlers.all() {
		notified := where(members, func(m *playHost) bool { return fr.handlers.pending(m)[h.key] })
		if len(notified) == 0 {
			ps.playRun.lockstep.passOverHandler(h.task, fr.position.at(i))
		}
		ps.runHandler(h, notified, fr.at(i))
	}
}

func (ps *pass) runHandler(h *handler, members []*playHost, fr frame) {
	members = where(members, (*playHost).active)
	if len(members) == 0 {
		return
	}
	fr.depth++
	if fr.depth > playbook.MaxNesting {
		ps.run.abort(
			source.Errorf(h.task.Pos, "handlers notify each other deeper than the limit of %d", playbook.MaxNesting))
		return
	}
	fr.path += "(" + h.key + ")"
	fr.params = h.params
	if ps.ended(newTaskRun(h.task, fr), members) {
		return
	}
	for _, m := range members {
		delete(m.due, h.key)
	}
	all := ps.task(h.task, members, fr)
	interrupted := ps.run.over(fr.ctx)
	for i, m := range members {
		finished := i < len(all) && all[i] != nil && !all[i].whole().Failed() && !h.task.IsInclude()
		if interrupted && !finished {
			m.setDue(h)
		} else if m.caller == nil {
			m.host.handlerRan(h, fr.handlers, m.halted)
		}
	}
}

func notifiesAt(t *playbook.Task, timing playbook.Timing) bool {
	return slices.ContainsFunc(t.Notify, func(n playbook.Notification) bool { return n.Timing == timing })
}

// notifyBefore predicts the task, and runs its `before` handlers where it is
// about to change something. It returns the hosts that came through them.
func (ps *pass) notifyBefore(j *taskRun, members []*playHost) []*playHost {
	if !notifiesAt(j.task, playbook.Before) || j.frame.probing {
		return members
	}
	probe := &taskRun{task: j.task, frame: j.frame.below("probe"), silent: true}
	probe.frame.probing = true
	earlier := make([]*task.Prediction, len(members))
	for i, m := range members {
		earlier[i] = m.host.prediction
		// What has really been done is on the node, and needs no assuming.
		m.host.prediction = &task.Prediction{}
		if ps.run.engine.Options.Check {
			m.host.prediction = earlier[i].Clone()
		}
	}
	predicted := ps.each(probe, members)
	for i, m := range members {
		m.host.prediction = earlier[i]
	}
	ps.runTimed(playbook.Before, members, predicted, j.frame.below("before"))
	return where(members, (*playHost).active)
}

func (ps *pass) notifyImmediately(j *taskRun, members []*playHost, all []taskOutcomes) {
	if notifiesAt(j.task, playbook.Immediately) {
		ps.runTimed(playbook.Immediately, members, all, j.frame.below("after").at(0))
	}
}

func (ps *pass) runTimed(timing playbook.Timing, members []*playHost, all []taskOutcomes, fr frame) {
	due := map[*handler][]*playHost{}
	for i, outcomes := range all {
		if outcomes == nil || outcomes.whole().Status != event.Changed {
			continue
		}
		for _, notified := range outcomes.whole().Notify {
			if notified.Timing != timing {
				continue
			}
			for _, h := range fr.handlers.find(notified.Name) {
				if n := len(due[h]); n == 0 || due[h][n-1] != members[i] {
					due[h] = append(due[h], members[i])
				}
			}
		}
	}
	for _, h := range fr.handlers.all() {
		// Running it now does not settle a notification that was to wait.
		delayed := where(due[h], func(m *playHost) bool { return m.due[h.key] })
		ps.runHandler(h, due[h], fr)
		for _, m := range delayed {
			m.setDue(h)
		}
	}
}
