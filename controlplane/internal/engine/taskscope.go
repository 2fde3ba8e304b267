package engine

import (
	"cmp"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/vars"
	"github.com/musterfleet/muster/proto/value"
)

// taskScope is what a task's templates read. It watches for passwords and for a
// why-run's guesses, and supplies the connection variables that nothing has set.
type taskScope struct {
	*vars.Scope
	turn *turn
}

func (s taskScope) Lookup(name string) (value.Value, bool) {
	if s.turn.WhyRun && slices.Contains(s.turn.member.prediction.guesses, name) {
		s.turn.readGuess.Store(true)
	}
	if s.turn.place != nil && (name == s.turn.task.Register || name == "vars") {
		s.turn.place.await()
	}
	v, ok := s.Scope.Lookup(name)
	switch {
	case ok && isPasswordName(name):
		return password{s, name}, true
	case ok || s.turn.member.name == "":
		return v, ok
	}
	return s.loginDefault(name)
}

func (s taskScope) loginDefault(name string) (value.Value, bool) {
	or := func(older string, keyword *playbook.Setting, fallback string) (value.Value, bool) {
		if v, ok := s.Scope.Lookup(older); ok {
			return v, true
		} else if keyword != nil {
			return keyword.Value, true
		}
		return value.Text(fallback), fallback != ""
	}
	switch task, login := s.turn.task, s.turn.Login; name {
	case "ansible_host":
		return or("ansible_ssh_host", nil, s.turn.member.name)
	case "ansible_ssh_host":
		return or("ansible_host", nil, s.turn.member.name)
	case "ansible_connection":
		return or(name, task.Connection, cmp.Or(s.turn.usualConnection(s.turn.member.name), "ssh"))
	case "ansible_user":
		return or("ansible_ssh_user", task.RemoteUser, login.User)
	case "ansible_ssh_user":
		return or("ansible_user", task.RemoteUser, login.User)
	case "ansible_python_interpreter":
		return or(name, nil, s.turn.Compiler.Behaviour.Interpreter)
	case "ansible_port":
		return or("ansible_ssh_port", task.Port, login.Port)
	case "ansible_ssh_port":
		return or("ansible_port", task.Port, login.Port)
	}
	return nil, false
}
