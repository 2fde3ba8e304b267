package engine

import (
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/vars"
	"github.com/musterfleet/muster/proto/value"
)

// The variables that hold passwords. Of several that are set, the first counts.
var (
	loginPasswordNames  = []string{"ansible_ssh_password", "ansible_ssh_pass", "ansible_password"}
	becomePasswordNames = []string{"ansible_become_password", "ansible_become_pass", "ansible_sudo_pass", "ansible_su_pass"}
)

func isPasswordName(name string) bool {
	return strings.HasPrefix(name, "ansible_") && (slices.Contains(loginPasswordNames, name) || slices.Contains(becomePasswordNames, name))
}

// registerPasswords makes secrets of a host's passwords before its first task
// could show them. Those that cannot be rendered yet are registered when used.
func (b *batch) registerPasswords(m *member, fr frame) {
	t := b.newTurn(&job{task: &playbook.Task{Inherited: playbook.Inherited{Search: []string{b.play.Dir}}}, frame: fr}, m)
	s := &settings{turn: t, scope: t.scope}
	for _, names := range [][]string{loginPasswordNames, becomePasswordNames} {
		for _, name := range names {
			b.Secrets.Add(s.text(nil, "", name))
		}
	}
}

// RegisterPasswordsIn finds the passwords in a value that is about to be shown,
// such as the result of set_fact or a host's entry in hostvars.
func (e *Engine) RegisterPasswordsIn(v value.Value) {
	switch v := v.(type) {
	case value.List:
		for _, item := range v {
			e.RegisterPasswordsIn(item)
		}
	case *value.Map:
		for name, item := range v.All() {
			if isPasswordName(name) {
				value.EachScalar(item, e.Secrets.Add)
			} else {
				e.RegisterPasswordsIn(item)
			}
		}
	}
}

// hostScope is a host's entry in hostvars. It registers the literal passwords that are read from it.
type hostScope struct {
	*vars.Scope
	run *run
}

func (s hostScope) Lookup(name string) (value.Value, bool) {
	v, ok := s.Scope.Lookup(name)
	if ok && isPasswordName(name) {
		value.EachScalar(v, s.run.Secrets.Add)
	}
	return v, ok
}

// password is a variable that becomes a secret when a task's template reads it.
type password struct {
	scope taskScope
	name  string
}

func (password) Kind() value.Kind { return value.KindOpaque }

func (p password) Force() (value.Value, error) {
	// In the bare scope, so that one that refers to itself meets the limit on recursion.
	v, err := p.scope.turn.context().With(p.scope.Scope).Variable(p.name)
	value.EachScalar(v, p.scope.turn.Secrets.Add)
	return v, err
}
