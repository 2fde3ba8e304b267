package jinja

import (
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/syntax"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value"
)

// Bridge offers the filters and tests that were written for Ansible.
type Bridge interface {
	// Overrides reports whether the project has its own, which comes before a built-in one. It must be quick.
	Overrides(isTest bool, name string) bool
	// Function is asked last, and without an ansible.builtin. or ansible.legacy. prefix.
	Function(isTest bool, name string) (BridgedFunc, bool)
}

// BridgedFunc is such a filter or test. Its operand is the first of args, whose items it reads through the loan.
type BridgedFunc func(loan *Loan, args value.List, kwargs *value.Map) (value.Value, error)

// UseBridge must precede any other use of e.
func (e *Env) UseBridge(b Bridge) { e.bridge = b }

func (e *Env) find(op syntax.Op, name string) *builtin {
	if e.bridge == nil {
		return e.findNative(op, name)
	}
	if !e.bridge.Overrides(op == syntax.Test, strings.TrimPrefix(name, "ansible.legacy.")) {
		if native := e.findNative(op, name); native != nil {
			return native
		}
	}
	f, found := e.bridge.Function(op == syntax.Test, ansiblename.Short(name))
	if !found {
		return nil
	}
	run := func(c *call) value.Value { return c.callBridged(f, op == syntax.Filter) }
	return &builtin{name: name, rest: true, takesMore: true, bridged: true, mode: raw | neutral, run: run}
}

// callBridged makes secrets of what a filter has made of those that it read.
func (c *call) callBridged(f BridgedFunc, derives bool) value.Value {
	defer c.notePlugin()
	inner := *c.state
	inner.depth = c.deeper()
	loan := &Loan{state: &inner}
	apply := func(operand value.Value) value.Value {
		result, err := f(loan, append(value.List{operand}, c.rest...), c.more)
		c.check(err)
		return c.force(result)
	}
	result := apply(c.in)
	if derives && c.hasSecrets() && !isUndefined(c.in) {
		c.deriveSecrets(bare(loan.asRead(c.in)), result, apply)
	}
	return result
}

// Bridged lists the filters and tests in u that run in Python.
func (e *Env) Bridged(u Uses) (names []string) {
	for op, refs := range map[syntax.Op][]Ref{syntax.Filter: u.Filters, syntax.Test: u.Tests} {
		for _, ref := range refs {
			if b := e.find(op, ref.Name); b != nil && b.bridged {
				_, what := e.table(op)
				names = append(names, what+" "+ref.Name)
			}
		}
	}
	slices.Sort(names)
	return names
}
