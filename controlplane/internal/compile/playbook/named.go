package playbook

import (
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// deferAction keeps a task whose module is named by a template, as in
// `action: "{{ ansible_pkg_mgr }} name=git"`, until a host gives the name.
func (u *unit) deferAction(t *Task, named namedAction, at place) bool {
	if !strings.Contains(named.name, "{{") || named.key.Text == named.name {
		return false
	}
	t.LateAction = &Setting{Value: u.decode(named.key.WithText(named.name)), Pos: named.pos}
	t.Args = &value.Map{}
	t.inner = at
	t.lateArgs = named.args
	return true
}

// Named compiles a task that has a [Task.LateAction], for the name that this gave, or one
// whose action stands in for modules, for one of those.
func (c *Compiler) Named(t *Task, name string) (*Task, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := fragmentKey{task: t, args: name}
	if known, ok := c.named[key]; ok {
		return known, known.Fault
	}
	u := c.newUnit()
	named := new(*t)
	named.Action = name
	named.LateAction = nil
	if t.LateAction == nil { // The action chooses the arguments.
		named.Node = nil
		named.MoreArgs = nil
		named.Entry = nil
	}
	u.compileAction(named, t.lateArgs, t.inner)
	if entry := named.Entry; entry != nil && entry.Action == nil && entry.Module == "" {
		u.fail(t.ActionPos, source.Errorf(t.ActionPos, "a template cannot name %s", name).
			WithHint("write its name out, and choose with `when`"))
	}
	if err := u.err(); err != nil {
		named.Fault = err
	}
	if c.named == nil {
		c.named = map[fragmentKey]*Task{}
	}
	c.named[key] = named
	return named, named.Fault
}

func (u *unit) compileAction(t *Task, args []*yaml.Node, at place) {
	u.resolve(t, at)
	if u.sound.lendArguments(t) {
		u.checkTemplates(t)
		return
	}
	complaints := len(u.errs) + len(u.warnings)
	u.arguments(t, args, t.Node.Get("args"))
	u.checkTemplates(t)
	if t.Entry == nil {
		return
	}
	u.checkArguments(t)
	if len(u.errs)+len(u.warnings) == complaints {
		u.sound.keepArguments(t)
	}
}
