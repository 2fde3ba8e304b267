package engine

import "slices"

// Debt is a handler that was notified on a host, and has not run to its end there.
type Debt struct {
	// Play is an index into the plan.
	Play    int
	Handler string
}

func (b *batch) debtOf(h *handler) Debt { return Debt{b.index, h.title()} }

// recall notifies the handlers that an earlier run left owing.
func (b *batch) recall(members []*member, fr frame) {
	for _, m := range where(members, func(m *member) bool { return len(m.inherited) > 0 }) {
		for _, h := range fr.handlers.all() {
			if slices.Contains(m.inherited, b.debtOf(h)) {
				m.owe(h)
			}
		}
	}
}

// account notes that a handler has had its turn. Where it failed, a later run must repeat it.
func (b *batch) account(h *handler, members []*member) {
	paid := func(debt Debt) bool { return debt == b.debtOf(h) }
	for _, m := range members {
		if m.within != nil {
			continue
		}
		m.inherited, m.debts = slices.DeleteFunc(m.inherited, paid), slices.DeleteFunc(m.debts, paid)
		if m.halted {
			m.addDebt(b.debtOf(h))
		}
	}
}

func (h *host) addDebt(debt Debt) {
	if !slices.Contains(h.debts, debt) && !slices.Contains(h.inherited, debt) {
		h.debts = append(h.debts, debt)
	}
}
