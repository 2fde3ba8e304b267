package engine

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/musterfleet/muster/controlplane/internal/catalog"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/transport"
	"github.com/musterfleet/muster/controlplane/internal/vars"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// connection is where, as whom and in what environment a task's calls run.
type connection struct {
	target      transport.Target
	become      *executorv1.Become
	environment [][]byte
}

// settings reads a host's connection variables, which outrank keywords, which
// outrank the command line. It keeps the first error.
type settings struct {
	turn  *turn
	scope *vars.Scope
	err   error
}

func (s *settings) text(keyword *playbook.Setting, fallback string, variables ...string) string {
	for _, name := range variables {
		if _, ok := s.scope.Lookup(name); !ok {
			continue
		}
		v, err := s.turn.contextIn(s.scope).Variable(name)
		if s.err = cmp.Or(s.err, err); err == nil && !value.IsNull(v) && v.Kind() != value.KindOpaque {
			return value.String(v)
		}
	}
	text, err := s.turn.text(keyword)
	s.err = cmp.Or(s.err, err)
	return cmp.Or(text, fallback)
}

func (s *settings) typed(typ value.Type, keyword *playbook.Setting, fallback value.Value, variables ...string) value.Value {
	text := s.text(keyword, "", variables...)
	if text == "" {
		return fallback
	}
	v, ok := value.Convert(value.Text(text), typ)
	if !ok {
		s.err = cmp.Or(s.err, fmt.Errorf("%s must be %s, not %q", variables[len(variables)-1], typ.Article(), text))
		return fallback
	}
	return v
}

func (t *turn) renderConnection() (*connection, error) {
	s, name := &settings{turn: t, scope: t.scope}, t.member.name
	if t.delegate != "" && t.delegate != name {
		delegate := t.host(t.delegate)
		s.scope, name = t.scopeOf(delegate, delegate.store), t.delegate
	}
	conn := &connection{target: s.target(name), become: s.become()}
	for name, v := range t.Environment.All() {
		conn.environment = append(conn.environment, []byte(name+"="+value.String(v)))
	}
	for _, setting := range t.task.Environment {
		variables, err := t.typed(setting, value.TypeMap, (*value.Map)(nil))
		// Gathering must be able to run before the facts that the environment needs exist.
		if err != nil && t.task != t.play.Gather {
			return nil, err
		}
		playbook.RegisterURLPasswords(variables, t.Secrets)
		for name, v := range variables.(*value.Map).All() {
			conn.environment = append(conn.environment, []byte(name+"="+value.String(v)))
		}
	}
	return conn, s.err
}

// usualConnection is how a host is reached when no keyword or variable says.
func (r *run) usualConnection(host string) string {
	if r.Fleet != nil && r.Fleet.Enrolled(host) {
		return string(transport.Enrolled)
	}
	return string(r.Login.Kind)
}

func (s *settings) target(name string) transport.Target {
	task, target, behaviour := s.turn.task, s.turn.Login, &s.turn.Compiler.Behaviour
	switch kind := catalog.ShortName(s.text(task.Connection, s.turn.usualConnection(name), "ansible_connection")); kind {
	case string(transport.Enrolled):
		return transport.Target{Kind: transport.Enrolled, Address: name}
	case "local":
		return transport.Target{Kind: transport.Local, Directory: s.turn.play.Dir}
	case "smart", "paramiko", "paramiko_ssh", "":
		target.Kind = transport.SSH
	default:
		target.Kind = transport.Kind(kind)
	}
	target.Address = s.text(nil, name, "ansible_ssh_host", "ansible_host")
	if port := s.typed(value.TypeInt, task.Port, nil, "ansible_ssh_port", "ansible_port"); port != nil {
		target.Port = value.String(port)
	}
	target.User = s.text(task.RemoteUser, target.User, "ansible_ssh_user", "ansible_user")
	target.KeyFile = s.text(nil, target.KeyFile, "ansible_ssh_private_key_file", "ansible_private_key_file")
	target.Password = s.text(nil, target.Password, loginPasswordNames...)
	target.Program = s.text(nil, target.Program, "ansible_ssh_executable")
	target.CacheDirectory = s.text(nil, behaviour.RemoteTemp, "ansible_remote_tmp")
	target.Retries = int(s.typed(value.TypeInt, nil, value.Int(behaviour.LoginRetries), "ansible_ssh_retries").(value.Int))
	target.Arguments = s.text(nil, target.Arguments, "ansible_ssh_args")
	target.CommonArguments = s.text(nil, target.CommonArguments, "ansible_ssh_common_args")
	target.ExtraArguments = s.text(nil, target.ExtraArguments, "ansible_ssh_extra_args")
	target.SkipHostKeyCheck = !value.Truthy(s.typed(value.TypeBool, nil, value.Bool(!target.SkipHostKeyCheck), "ansible_ssh_host_key_checking", "ansible_host_key_checking"))
	if seconds, ok := s.typed(value.TypeInt, nil, nil, "ansible_ssh_timeout", "ansible_timeout").(value.Int); ok {
		target.ConnectTimeout = time.Duration(seconds) * time.Second
	}
	s.turn.Secrets.Add(target.Password)
	return target
}

func (s *settings) become() *executorv1.Become {
	task, defaults := s.turn.task, s.turn.Become
	if !value.Truthy(s.typed(value.TypeBool, task.Become, value.Bool(defaults.Enabled), "ansible_become")) {
		return nil
	}
	method := catalog.ShortName(strings.TrimPrefix(s.text(task.BecomeMethod, cmp.Or(defaults.Method, "sudo"), "ansible_become_method"), "community.general."))
	flags, err := shellquote.Split(s.text(task.BecomeFlags, "", "ansible_"+method+"_flags", "ansible_become_flags"))
	if err != nil {
		s.err = cmp.Or(s.err, fmt.Errorf("become_flags: %w", err))
	}
	password := s.text(nil, defaults.Password, becomePasswordNames...)
	s.turn.Secrets.Add(password)
	return &executorv1.Become{
		Method:     method,
		User:       s.text(task.BecomeUser, cmp.Or(defaults.User, "root"), "ansible_"+method+"_user", "ansible_become_user"),
		Executable: s.text(task.BecomeExe, "", "ansible_"+method+"_exe", "ansible_become_exe"),
		Flags:      flags, Password: []byte(password),
	}
}
