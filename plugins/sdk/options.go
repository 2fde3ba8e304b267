package sdk

import (
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// Option says more about a [Feature]: a [Doc], [ReadOnly] or [Resumable].
type Option interface{ apply(*settings) }

type settings struct {
	doc       module.Doc
	resumable bool
}

func settle(options []Option) (s settings) {
	for _, option := range options {
		option.apply(&s)
	}
	return s
}

// Doc is what `muster doc` shows beside the arguments.
type Doc struct {
	// Summary is one sentence.
	Summary string
	// Examples is a YAML list of tasks. `muster plugin check` compiles them.
	Examples string
	Returns  []Return
}

// Return documents one return value.
type Return struct {
	Name string
	// Type is str, path, bool, int, float, list, dict or raw.
	Type string
	Doc  string
}

func (d Doc) apply(s *settings) {
	s.doc = module.Doc{Summary: d.Summary, Examples: d.Examples, ReadOnly: s.doc.ReadOnly}
	for _, r := range d.Returns {
		s.doc.Returns = append(s.doc.Returns, module.Return{Name: r.Name, Type: value.Type(r.Type), Doc: r.Doc})
	}
}

type optionFunc func(*settings)

func (f optionFunc) apply(s *settings) { f(s) }

// ReadOnly says that an action or a module never changes a node, so that its
// tasks are not counted as resources.
func ReadOnly() Option { return optionFunc(func(s *settings) { s.doc.ReadOnly = true }) }

// Resumable lets an interrupted run start an action again, with the calls that
// it had made answered from the journal. The action must make the same calls in
// the same order when given the same answers, and whatever else it does must be
// safe to do twice. Without this option, its task ends as "outcome unknown".
func Resumable() Option { return optionFunc(func(s *settings) { s.resumable = true }) }
