package engine

import (
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/proto/spell"
	"github.com/musterfleet/muster/proto/value"
)

// handler is a handler task under its rendered name.
type handler struct {
	task *playbook.Task
	name string
	// key is the same when a role that is used again brings it again.
	key string
	// origin tells it from the other handlers, in ids.
	origin string
	params *value.Map
}

func (h *handler) title() string {
	if h.name == "" {
		return h.task.Title()
	}
	return h.task.Qualify(h.name)
}

// handlerSet holds the handlers of a batch, or of one call of a custom resource.
type handlerSet struct {
	mu   sync.RWMutex
	list []*handler
}

func (b *batch) addHandlers(tasks []*playbook.Task, fr frame) {
	added := make([]*handler, len(tasks))
	for i, task := range tasks {
		added[i] = &handler{task: task, origin: fr.path + "." + strconv.Itoa(task.Number), params: fr.params}
		if task.Name != nil {
			added[i].name = b.newTurn(&job{task: task, frame: fr}, &member{host: b.nobody()}).lenient(task.Name)
		}
		added[i].key = task.Pos.String() + " " + added[i].name
	}
	set := fr.handlers
	set.mu.Lock()
	defer set.mu.Unlock()
	for _, h := range added {
		again := func(known *handler) bool { return known.key == h.key }
		if slices.ContainsFunc(set.list, again) { // A flush may be reading the list.
			set.list = slices.DeleteFunc(slices.Clone(set.list), again)
		}
		set.list = append(set.list, h)
	}
}

func (s *handlerSet) all() []*handler {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.list
}

// find returns the last handler of that name, and all that listen to it.
func (s *handlerSet) find(notified string) (found []*handler) {
	named := false
	listening := map[string]bool{}
	for _, h := range slices.Backward(s.all()) {
		switch {
		case !named && h.task.Answers(h.name, notified):
			named = true
		case slices.Contains(h.task.Listen, notified) && (h.name == "" || !listening[h.name]):
			listening[h.name] = true
		default:
			continue
		}
		found = append(found, h)
	}
	slices.Reverse(found)
	return found
}

// pending returns the keys of the handlers that are due on a host. Notices find
// their handlers only now, since a later include may replace one.
func (s *handlerSet) pending(m *member) map[string]bool {
	for _, notice := range m.notices {
		for _, h := range s.find(notice) {
			m.owe(h)
		}
	}
	m.notices = nil
	return m.notified
}

func (s *handlerSet) pendingNames(m *member) (names []string) {
	for _, h := range s.all() {
		if s.pending(m)[h.key] {
			names = append(names, h.title())
		}
	}
	return names
}

func (m *member) owe(h *handler) {
	if m.notified == nil {
		m.notified = map[string]bool{}
	}
	m.notified[h.key] = true
}

// notifications renders `notify`, and checks that something answers each entry.
func (t *turn) notifications() (all []Notified, err error) {
	for _, entry := range t.task.Notify {
		names, err := t.resolve(&entry.Handler)
		if err != nil {
			return nil, err
		}
		first := len(all)
		value.EachScalar(names, func(name string) { all = append(all, Notified{name, entry.Timing}) })
		for _, notified := range all[first:] {
			if t.job.frame.handlers.find(notified.Name) != nil {
				continue
			}
			var known []string
			for _, h := range t.job.frame.handlers.all() {
				known = append(append(known, h.name), h.task.Listen...)
			}
			missing := source.Errorf(entry.Handler.Pos, "The requested handler '%s' was not found", notified.Name).WithHint(spell.Hint(notified.Name, known))
			if !t.Compiler.Behaviour.AllowMissingHandlers {
				return nil, missing
			}
			t.say(event.Warning, "%s", missing)
		}
	}
	return all, nil
}

// flush runs the notified handlers once, in the order in which they are written.
// One that a later handler notifies waits for the next flush, as in Ansible.
func (b *batch) flush(members []*member, fr frame) {
	for _, h := range fr.handlers.all() {
		b.runHandler(h, where(members, func(m *member) bool { return fr.handlers.pending(m)[h.key] }), fr)
	}
}

func (b *batch) runHandler(h *handler, members []*member, fr frame) {
	if members = where(members, (*member).active); len(members) == 0 || b.playEnded.Load() {
		return
	}
	if fr.depth++; fr.depth > playbook.MaxNesting {
		b.abort(source.Errorf(h.task.Pos, "handlers notify each other deeper than the limit of %d", playbook.MaxNesting))
		return
	}
	fr.path, fr.params = fmt.Sprintf("%s(%s)", fr.path, h.origin), h.params
	for _, m := range members {
		delete(m.notified, h.key)
	}
	endings := b.task(h.task, members, fr)
	if b.account(h, members); !b.over(fr.ctx) {
		return
	}
	for i, m := range members { // It stays owed to the hosts that it did not finish on.
		if i >= len(endings) || endings[i] == nil || endings[i].whole().failed() {
			m.owe(h)
		}
	}
}

func notifiesAt(task *playbook.Task, timing playbook.Timing) bool {
	return slices.ContainsFunc(task.Notify, func(n playbook.Notification) bool { return n.Timing == timing })
}

// notifyBefore predicts the task, and runs its `before` handlers where it is
// about to change something. It returns the hosts that came through them.
func (b *batch) notifyBefore(j *job, members []*member) []*member {
	if !notifiesAt(j.task, playbook.Before) || j.frame.probing {
		return members
	}
	probe := &job{task: j.task, frame: j.frame.below("probe"), silent: true}
	probe.frame.probing = true
	// What has really been done is on the node, and needs no assuming.
	earlier := make([]*prediction, len(members))
	for i, m := range members {
		if earlier[i], m.prediction = m.prediction, (&prediction{}); b.Check {
			m.prediction = earlier[i].clone()
		}
	}
	predicted := b.each(probe, members)
	for i, m := range members {
		m.prediction = earlier[i]
	}
	b.runTimed(playbook.Before, members, predicted, j.frame.below("before"))
	return where(members, (*member).active)
}

func (b *batch) notifyImmediately(j *job, members []*member, endings []ending) {
	if notifiesAt(j.task, playbook.Immediately) {
		b.runTimed(playbook.Immediately, members, endings, j.frame.below("after"))
	}
}

func (b *batch) runTimed(timing playbook.Timing, members []*member, endings []ending, fr frame) {
	due := map[*handler][]*member{}
	for i, e := range endings {
		if e == nil || e.whole().Status != event.Changed {
			continue
		}
		for _, notified := range e.whole().Notify {
			for _, h := range fr.handlers.find(notified.Name) {
				if n := len(due[h]); notified.Timing == timing && (n == 0 || due[h][n-1] != members[i]) {
					due[h] = append(due[h], members[i])
				}
			}
		}
	}
	for _, h := range fr.handlers.all() {
		// Running it now does not settle a notification that was to wait.
		delayed := where(due[h], func(m *member) bool { return m.notified[h.key] })
		b.runHandler(h, due[h], fr)
		for _, m := range delayed {
			m.owe(h)
		}
	}
}
