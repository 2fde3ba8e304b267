package task

import (
	"cmp"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value"
)

// taskScope is what a task's templates read. It watches for passwords and for a
// why-run's guesses, and supplies the connection variables that nothing has set.
type taskScope struct {
	variables *vars.Scope
	render    *Renderer
	// loginOf is the host whose login those variables describe. Left empty, it is the one that the calls go to.
	loginOf string
}

func (s taskScope) Names() []string { return s.variables.Names() }

func (s taskScope) Lookup(name string) (value.Value, bool) {
	r := s.render
	if rehearsal := r.site.Rehearsal; rehearsal != nil && rehearsal.withholds(name) {
		return jinja.Unknowable{Message: errUndecided.Error()}, true
	}
	if r.env.Options.WhyRun && slices.Contains(r.site.Prediction.guesses, name) {
		r.readGuess.Store(true)
	}
	if name == r.site.Task.Register || name == "vars" {
		r.slot.Await()
	}
	v, ok := s.variables.Lookup(name)
	switch {
	case ok && IsPasswordName(name):
		return password{s, name}, true
	case ok || r.site.Host == "":
		return v, ok
	case name == delegatedVariables && r.site.Task.DelegateTo != nil:
		return delegated{r}, true
	}
	if s.loginOf != "" || !slices.Contains(loginVariables, name) {
		return s.loginDefault(name)
	}
	// A delegate that cannot be named yet, as before a loop has items, is none.
	delegate, _ := r.Delegate()
	if delegate == "" || delegate == r.site.Host {
		return s.loginDefault(name)
	}
	there := taskScope{variables: r.site.Walk.DelegateScope(delegate, r.locals), render: r, loginOf: delegate}
	if _, ok := there.Lookup(name); !ok {
		return nil, false
	}
	return delegateLogin{there, name}, true
}

// loginVariables are those that [taskScope.loginDefault] supplies.
var loginVariables = []string{
	"ansible_host", "ansible_ssh_host", "ansible_connection", "ansible_user", "ansible_ssh_user",
	"ansible_port", "ansible_ssh_port",
}

// delegateLogin is one of them for a delegate, which renders with that host's variables.
type delegateLogin struct {
	scope taskScope
	name  string
}

func (delegateLogin) Kind() value.Kind { return value.KindOpaque }

func (d delegateLogin) Force() (value.Value, error) {
	c := d.scope.render.Context()
	c.Scope = d.scope
	return c.Variable(d.name)
}

const delegatedVariables = "ansible_delegated_vars"

// delegated is that variable. It reads through hostvars, which knows what waves allow.
type delegated struct{ render *Renderer }

func (delegated) Kind() value.Kind { return value.KindOpaque }

func (d delegated) Force() (value.Value, error) {
	r := d.render
	all := &value.Map{}
	// The keyword itself sees it empty.
	written, err := r.With(value.NewMap(1).Set(delegatedVariables, all)).Resolve(r.site.Task.DelegateTo.Value)
	name, isText := value.AsText(written)
	if err != nil || !isText {
		return all, err
	}
	hostvars, _ := r.scope.Lookup("hostvars")
	if hosts, ok := hostvars.(jinja.Scoped); ok {
		if variables, listed := hosts.Scope.Lookup(string(name)); listed {
			return all.Set(string(name), variables), nil
		}
	}
	return all.Set(string(name), value.NewMap(1).Set("inventory_hostname", name)), nil
}

func (s taskScope) loginDefault(name string) (value.Value, bool) {
	or := func(older string, keyword *playbook.Setting, fallback string) (value.Value, bool) {
		if v, ok := s.variables.Lookup(older); ok {
			return v, true
		}
		if keyword != nil {
			return keyword.Value, true
		}
		return value.Text(fallback), fallback != ""
	}
	env, site := s.render.env, s.render.site
	login := &env.Options.Login
	host := cmp.Or(s.loginOf, site.Host)
	switch name {
	case "ansible_host":
		return or("ansible_ssh_host", nil, host)
	case "ansible_ssh_host":
		return or("ansible_host", nil, host)
	case "ansible_connection":
		return or(name, site.Task.Connection, cmp.Or(env.usualConnection(host), "ssh"))
	case "ansible_user":
		return or("ansible_ssh_user", site.Task.RemoteUser, login.User)
	case "ansible_ssh_user":
		return or("ansible_user", site.Task.RemoteUser, login.User)
	case "ansible_port":
		return or("ansible_ssh_port", site.Task.Port, login.Port)
	case "ansible_ssh_port":
		return or("ansible_port", site.Task.Port, login.Port)
	}
	return nil, false
}

// fileLookups see what a call has done if its node shares files with the control plane.
var fileLookups = []string{"file", "fileglob", "first_found", "template"}

// readingLookups are the common lookups that write nothing.
var readingLookups = append([]string{"env", "vars"}, fileLookups...)

// listLookups only rearrange their terms.
var listLookups = []string{
	"items",
	"dict",
	"list",
	"nested",
	"together",
	"subelements",
	"sequence",
	"flattened",
	"indexed_items",
}

// watchedLookups makes a lookup that may act or reads files wait for the loop's earlier items, and notes one that acts.
type watchedLookups struct {
	jinja.Host
	render *Renderer
}

func (w watchedLookups) Lookup(
	c *jinja.Context, name string, terms []value.Value, options *value.Map,
) (value.List, error) {
	short := ansiblename.Short(name)
	harmless := slices.Contains(readingLookups, short) || slices.Contains(listLookups, short)
	acts := !harmless || w.render.env.Project.LookupInPython(name)
	if rehearsal := w.render.site.Rehearsal; rehearsal != nil {
		if err := rehearsal.admitLookup(short, acts); err != nil {
			return nil, err
		}
		if err := w.admitFiles(short, terms); err != nil {
			return nil, err
		}
	}
	if acts || slices.Contains(fileLookups, short) {
		w.render.slot.Await()
	}
	if acts {
		defer w.render.env.Calls.Void()
		w.render.mayHaveWritten.Store(true)
	}
	found, err := w.Host.Lookup(c, name, terms, options)
	if refusal := w.checkWaves(short, terms, found); refusal != nil {
		return nil, refusal
	}
	return found, err
}

// admitFiles asks a rehearsal about each file that a lookup would read.
func (w watchedLookups) admitFiles(name string, terms value.List) (err error) {
	if name == "file" || name == "template" {
		value.EachScalar(terms, func(file string) { err = cmp.Or(err, w.render.admitFile(name+"s", file)) })
	}
	return err
}

func (w watchedLookups) LoadTemplate(name string, from *jinja.Template) (*jinja.Template, error) {
	if err := w.render.admitFile("templates", name); err != nil {
		return nil, err
	}
	return w.Host.LoadTemplate(name, from)
}

func (w watchedLookups) Warn(message string) {
	if w.render.site.Rehearsal == nil {
		w.Host.Warn(message)
	}
}

// checkWaves refuses a lookup whose result would not be the same without waves.
func (w watchedLookups) checkWaves(name string, terms, found value.List) (err error) {
	walk := w.render.site.Walk
	switch name {
	case "inventory_hostnames":
		value.EachScalar(terms, func(pattern string) { err = cmp.Or(err, walk.ReadHosts(pattern)) })
	case "fileglob":
		var paths []string
		value.EachScalar(found, func(path string) { paths = append(paths, path) })
		value.EachScalar(terms, func(glob string) { err = cmp.Or(err, walk.ReadFiles(glob, paths)) })
	}
	return err
}
