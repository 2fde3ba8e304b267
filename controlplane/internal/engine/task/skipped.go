package task

import (
	"errors"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value"
)

// registerUnused registers the secret arguments of a task that does not run, since its item or a later task may
// show them. What cannot be rendered is passed over: that is often why the task was skipped.
func (r *Renderer) registerUnused() {
	// An item is shown whole, so the passwords in its URLs and headers count too.
	r.registerArguments(r.locals != nil)
}

// registerArguments renders all arguments, or only the secret ones, for the secrets that this registers.
func (r *Renderer) registerArguments(all bool) {
	task := r.site.Task
	if task.Entry == nil {
		return
	}
	c := r.Context()
	if r.site.Rehearsal == nil {
		c.Scope = r.scope // What is read here has no bearing on the task's outcome.
	}
	c.Host = idleLookups{c.Host}
	args := &value.Map{}
	if task.MoreArgs != nil {
		more, _ := c.Resolve(task.MoreArgs.Value)
		given, _ := more.(*value.Map)
		args.Update(given)
	}
	for _, layer := range []*value.Map{task.Defaults, task.Args} {
		for name, written := range layer.All() {
			if !all && !holdsSecretArgument(task.Entry.Schema, name, written) {
				continue
			}
			if rendered, err := c.Resolve(written); err == nil {
				args.Set(name, rendered)
			}
		}
	}
	playbook.RegisterSecrets(task.Entry.Schema, args, r.env.Secrets)
}

func holdsSecretArgument(schema *value.Schema, name string, written value.Value) (holds bool) {
	schema.EachSecret(value.NewMap(1).Set(name, written), func(value.Value) { holds = true })
	return holds || schema.SometimesSecret(name)
}

// idleLookups refuses the lookups that act or cost, which a task that does not run must not start.
type idleLookups struct{ jinja.Host }

func (l idleLookups) Lookup(
	c *jinja.Context, name string, terms []value.Value, options *value.Map,
) (value.List, error) {
	if short := ansiblename.Short(name); short != "env" && short != "vars" && !slices.Contains(listLookups, short) {
		return nil, errors.New("the task does not run")
	}
	return l.Host.Lookup(c, name, terms, options)
}

func (idleLookups) Warn(string) {}
