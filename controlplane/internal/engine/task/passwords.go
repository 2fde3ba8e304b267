package task

import (
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

// becomePasswordNames are the variables that hold the password of become. Of several that are set, the first counts.
var becomePasswordNames = []string{
	"ansible_become_password",
	"ansible_become_pass",
	"ansible_sudo_pass",
	"ansible_su_pass",
	"ansible_doas_pass",
}

var passwordNames = append(transport.SecretVariables(), becomePasswordNames...)

// IsPasswordName reports whether a variable holds the password of a login or of become.
func IsPasswordName(name string) bool {
	return strings.HasPrefix(name, "ansible_") && slices.Contains(passwordNames, name)
}

// RegisterPasswords makes secrets of a host's passwords before its first task
// could show them. Those that cannot be rendered yet are registered when used.
func (r *Renderer) RegisterPasswords() {
	s := &settings{render: r, scope: r.scope}
	for _, name := range passwordNames {
		r.env.Secrets.AddNamed(name, s.text(nil, "", name))
	}
}

// RegisterPasswordsIn finds the passwords in a value that is about to be shown,
// such as the result of set_fact or a host's entry in hostvars.
func RegisterPasswordsIn(secrets *mask.Set, v value.Value) {
	switch v := v.(type) {
	case value.List:
		for _, item := range v {
			RegisterPasswordsIn(secrets, item)
		}
	case *value.Map:
		for name, item := range v.All() {
			if IsPasswordName(name) {
				value.EachScalar(item, secrets.Add)
			} else {
				RegisterPasswordsIn(secrets, item)
			}
		}
	}
}

// password is a variable that becomes a secret when a task's template reads it.
type password struct {
	scope taskScope
	name  string
}

func (password) Kind() value.Kind { return value.KindOpaque }

func (p password) Force() (value.Value, error) {
	r := p.scope.render
	// In the bare scope, so that one that refers to itself meets the limit on recursion.
	v, err := r.Context().With(p.scope.variables).Variable(p.name)
	value.EachScalar(v, r.env.Secrets.Add)
	return v, err
}
