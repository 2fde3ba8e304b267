package task

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/shellwords"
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
	render *Renderer
	scope  *vars.Scope
	err    error
}

// Variable implements [transport.Variables].
func (s *settings) Variable(name string) value.Value {
	if _, ok := s.scope.Lookup(name); !ok {
		return nil
	}
	v, err := s.render.contextIn(s.scope).Variable(name)
	s.err = cmp.Or(s.err, err)
	if err != nil || value.IsNull(v) || v.Kind() == value.KindOpaque {
		return nil
	}
	return v
}

// RemoteUser implements [transport.Variables].
func (s *settings) RemoteUser() string { return s.text(s.render.site.Task.RemoteUser, "") }

// Port implements [transport.Variables].
func (s *settings) Port() string { return s.text(s.render.site.Task.Port, "") }

// Conceal implements [transport.Variables].
func (s *settings) Conceal(secret string) { s.render.env.Secrets.Add(secret) }

func (s *settings) text(keyword *playbook.Setting, fallback string, variables ...string) string {
	for _, name := range variables {
		if v := s.Variable(name); v != nil {
			return value.String(v)
		}
	}
	text, err := s.render.Text(keyword)
	s.err = cmp.Or(s.err, err)
	return cmp.Or(text, fallback)
}

func (s *settings) typed(
	typ value.Type, keyword *playbook.Setting, fallback value.Value, variables ...string,
) value.Value {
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

// settingsOf returns the settings of the host that a task's calls go to, and its name.
func (r *Renderer) settingsOf(delegate string) (s *settings, host string) {
	if delegate == "" || delegate == r.site.Host {
		return &settings{render: r, scope: r.scope}, r.site.Host
	}
	return &settings{render: r, scope: r.site.Walk.DelegateScope(delegate, r.locals)}, delegate
}

// connection keeps an unknown kind from passing for a host that is down, which a playbook may ignore.
func (a *Attempt) connection() (*connection, error) {
	conn, err := a.render.connection(a.decision.delegate)
	if err != nil {
		return nil, err
	}
	fault := CheckConnection(string(conn.target.Kind), a.site.Task.Pos)
	if conn.target.Kind == transport.Enrolled && a.env.Enrolled == nil {
		fault = source.Errorf(a.site.Task.Pos, `the connection "enrolled" works only through its server`).
			WithHint("use `muster rollout start`")
	}
	if fault != nil {
		fault.Message += ", and " + cmp.Or(a.decision.delegate, a.site.Host) + " needs it"
		a.unsupported.Store(fault)
		return nil, fault
	}
	return conn, nil
}

func (r *Renderer) connection(delegate string) (*connection, error) {
	s, host := r.settingsOf(delegate)
	conn := &connection{target: s.target(host), become: s.become()}
	conn.addEnvironment(r.env.Options.Environment)
	for _, setting := range r.site.Task.Environment {
		variables, err := r.environment(setting)
		if err != nil {
			return nil, err
		}
		playbook.RegisterURLPasswords(variables, r.env.Secrets)
		conn.addEnvironment(variables)
	}
	return conn, s.err
}

// environment renders one map of the keyword. Facts are gathered without the entries that may need them.
func (r *Renderer) environment(setting *playbook.Setting) (*value.Map, error) {
	variables, err := r.environmentMap(setting)
	entry := r.site.Task.Entry
	gathers := entry != nil && entry.GathersFacts && errors.Is(err, jinja.ErrUndefined)
	if err == nil || !r.site.Gathering && !gathers {
		return variables, err
	}
	written, _ := setting.Value.(*value.Map)
	rendered := &value.Map{}
	for name, v := range written.All() {
		if one, err := r.Context().Resolve(value.NewMap(1).Set(name, v)); err == nil {
			rendered.Update(one.(*value.Map))
		}
	}
	return rendered, nil
}

// environmentMap takes empty text and an empty list for no variables, as in "{{ proxy | default([]) }}".
func (r *Renderer) environmentMap(setting *playbook.Setting) (*value.Map, error) {
	v, err := r.Resolve(setting)
	if err != nil || value.IsNull(v) || !value.Truthy(v) {
		return nil, err
	}
	variables, ok := value.Convert(v, value.TypeMap)
	if !ok {
		return nil, source.Errorf(setting.Pos, "this keyword must be %s, not %s", value.TypeMap.Article(), value.Repr(v))
	}
	return variables.(*value.Map), nil
}

func (c *connection) addEnvironment(variables *value.Map) {
	for name, v := range variables.All() {
		c.environment = append(c.environment, []byte(name+"="+value.String(v)))
	}
}

// usualConnection is how a host is reached when no keyword or variable says.
func (e *Env) usualConnection(host string) string {
	if e.Enrolled != nil && e.Enrolled(host) {
		return string(transport.Enrolled)
	}
	return string(e.Options.Login.Kind)
}

func (s *settings) target(name string) transport.Target {
	env, site := s.render.env, s.render.site
	target, err := transport.Host{
		Name:       name,
		Connection: s.text(site.Task.Connection, env.usualConnection(name), "ansible_connection"),
		PlayDir:    site.PlayDir,
		Variables:  s,
		Login:      &env.Options.Login,
		Settings:   &env.Behaviour,
	}.Target()
	s.err = cmp.Or(s.err, err)
	return target
}

func (s *settings) become() *executorv1.Become {
	task := s.render.site.Task
	defaults := s.render.env.Options.Become
	if !value.Truthy(s.typed(value.TypeBool, task.Become, value.Bool(defaults.Enabled), "ansible_become")) {
		return nil
	}
	method := s.text(task.BecomeMethod, cmp.Or(defaults.Method, "sudo"), "ansible_become_method")
	method = becomeMethodName(method)
	configured := s.render.env.Behaviour.Method(method)
	line := s.text(task.BecomeFlags, configured.Flags, "ansible_"+method+"_flags", "ansible_become_flags")
	flags, err := shellwords.Split(line)
	if err != nil {
		s.err = cmp.Or(s.err, fmt.Errorf("become_flags: %w", err))
	}
	password := s.text(nil, defaults.Password, becomePasswordNames...)
	s.render.env.Secrets.Add(password)
	return &executorv1.Become{
		Method: method,
		User: s.text(task.BecomeUser, cmp.Or(defaults.User, configured.User, "root"), "ansible_"+method+"_user",
			"ansible_become_user"),
		Executable: s.text(task.BecomeExe, configured.Exe, "ansible_"+method+"_exe", "ansible_become_exe"),
		Flags:      flags,
		Password:   []byte(password),

		EvenIfSameUser: s.render.env.Behaviour.BecomeSameUser,
	}
}
