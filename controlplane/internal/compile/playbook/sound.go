package playbook

import (
	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
)

// soundParts remembers what has been compiled without a fault, since a project may use one role hundreds of times.
// Nothing faulty is kept: what a fault means depends on where the task stands, and a later role may bring the
// filter that was missing. It lasts for one compilation, so an include sees what earlier tasks have written.
type soundParts struct {
	// documents holds the imported files by their paths.
	documents map[string]*yaml.Node
	templates map[templateText]bool
	// arguments holds the first task that was compiled from each use.
	arguments map[actionUse]*Task
}

type templateText struct {
	source       string
	isExpression bool
}

// actionUse is a task as it is written, and what its action stands for in one place.
type actionUse struct {
	node  *yaml.Node
	entry *catalog.Entry
}

func newSoundParts() *soundParts {
	return &soundParts{
		documents: map[string]*yaml.Node{},
		templates: map[templateText]bool{},
		arguments: map[actionUse]*Task{},
	}
}

// check returns the faults that find reports, unless the same text has had none before.
func (s *soundParts) check(template Analysable, find func(Analysable) []*source.Error) []*source.Error {
	_, isExpression := template.(*jinja.Expr)
	text := templateText{template.Source(), isExpression}
	if s.templates[text] {
		return nil
	}
	faults := find(template)
	if len(faults) == 0 {
		s.templates[text] = true
	}
	return faults
}

func (s *soundParts) keepArguments(t *Task) {
	// An include takes `apply` out of its arguments.
	if t.Defaults.Len() == 0 && !t.Args.Has("apply") {
		s.arguments[actionUse{t.Node, t.Entry}] = t
	}
}

// lendArguments gives t the arguments of an earlier use, if there is one that module_defaults do not set apart.
func (s *soundParts) lendArguments(t *Task) bool {
	first := s.arguments[actionUse{t.Node, t.Entry}]
	if first == nil || t.Defaults.Len() > 0 {
		return false
	}
	t.Args = first.Args
	t.MoreArgs = first.MoreArgs
	t.NamedByTemplate = first.NamedByTemplate
	t.ArgNodes = first.ArgNodes
	t.Expressions = first.Expressions
	return true
}
