package engine

import "slices"

// A handler is owed to a host when it was notified there, and has not run to its
// end. A later run that defines a handler of that name makes up for it.

// inherit takes what the scheduler knows to be owed, which includes all that this run has told it.
func (h *host) inherit(owed []string) {
	h.inherited = slices.Clone(owed)
	h.owed = nil
}

func (h *host) owe(name string) {
	if !slices.Contains(h.owed, name) && !slices.Contains(h.inherited, name) {
		h.owed = append(h.owed, name)
	}
}

// answers reports whether a handler is the one that is owed under a name.
func (s *handlerSet) answers(h *handler, name string) bool {
	return h.title() == name || slices.Contains(s.find(name), h)
}

// recallOwed notifies the handlers that an earlier run has left owed.
func recallOwed(members []*playHost, handlers *handlerSet) {
	for _, m := range members {
		for _, name := range m.host.inherited {
			for _, h := range handlers.all() {
				if handlers.answers(h, name) {
					m.setDue(h)
				}
			}
		}
	}
}

// handlerRan notes that a handler has run. If it failed, it is owed still.
func (h *host) handlerRan(ran *handler, handlers *handlerSet, failed bool) {
	paid := func(name string) bool { return handlers.answers(ran, name) }
	h.inherited = slices.DeleteFunc(h.inherited, paid)
	h.owed = slices.DeleteFunc(h.owed, paid)
	if failed {
		h.owe(ran.title())
	}
}
