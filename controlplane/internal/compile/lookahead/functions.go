package lookahead

import (
	"errors"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

// analysis is what one template refers to, and what is wrong with it.
type analysis struct {
	uses   jinja.Uses
	faults []*source.Error
}

func (w *walker) analyse(template playbook.Analysable) *analysis {
	if known := w.analyses[template]; known != nil {
		return known
	}
	uses, _ := template.Uses() // A syntax error is among the faults.
	a := &analysis{uses: uses, faults: w.compiler.Check(template)}
	w.analyses[template] = a
	return a
}

// search follows a task's templates into the variables and the template files that they use.
type search struct {
	*view
	templates map[playbook.Analysable]bool
	variables map[string]bool
}

// checkFunctions finds the filters, tests and lookups that a task needs and that do not exist.
func (w *walker) checkFunctions(t *playbook.Task, fr frame) {
	if fault := w.compiler.CheckLoop(t); fault != nil {
		w.warn(t, fault)
	}
	// Items differ in their values, and not in which templates those come from.
	first := frame{params: fr.params[:1]}
	w.eachView(t, first, w.kinds, func(v *view) { t.Templates(newSearch(v).follow) })
	src, named := t.Defaults.Clone().Update(t.Args).Get("src")
	if nameOf(t) != "template" || !named || hasOwnDelimiters(t) {
		return
	}
	w.eachView(t, fr, w.kinds, func(v *view) {
		s := newSearch(v)
		for _, turn := range v.turns() {
			s.followFile(v.with(turn), src, nil)
		}
	})
}

func hasOwnDelimiters(t *playbook.Task) bool {
	names := slices.Concat(t.Defaults.Names(), t.Args.Names())
	return t.MoreArgs != nil || slices.ContainsFunc(names, func(name string) bool {
		return strings.HasSuffix(name, "_string")
	})
}

func newSearch(v *view) search {
	return search{view: v, templates: map[playbook.Analysable]bool{}, variables: map[string]bool{}}
}

func (s search) follow(template playbook.Analysable) {
	if s.templates[template] {
		return
	}
	s.templates[template] = true
	a := s.walker.analyse(template)
	for _, fault := range a.faults {
		s.report(fault)
	}
	for _, variable := range a.uses.Variables {
		if !s.variables[variable.Name] {
			s.variables[variable.Name] = true
			written, _ := s.written(variable.Name)
			playbook.EachTemplate(written, s.follow)
		}
	}
	from, _ := template.(*jinja.Template)
	for _, name := range a.uses.Templates {
		s.followFile(s.view, name, from)
	}
	for _, lookup := range a.uses.Lookups {
		if lookup.Name == "template" && !strings.Contains(template.Source(), "_string") {
			for _, name := range lookup.Args {
				s.followFile(s.view, name, nil)
			}
		}
	}
}

// followFile passes over a name that is not known, and a file that is missing: an earlier task may write it.
func (s search) followFile(v *view, written value.Value, from *jinja.Template) {
	if written == nil {
		return
	}
	name, err := v.resolve(written)
	if err != nil || name.Kind() != value.KindText {
		return
	}
	// By name too, since a file that has just been written is parsed anew each time.
	key := "/" + value.String(name)
	if s.variables[key] {
		return
	}
	s.variables[key] = true
	template, err := s.walker.lookups(s.task.Search).LoadTemplate(value.String(name), from)
	if err == nil {
		s.follow(template)
	} else if fault := source.At(source.Pos{}, err); fault.Pos.File != nil {
		s.report(fault)
	}
}

// report only warns of a syntax error: that is a fault of the project, and nothing that muster lacks.
func (s search) report(fault *source.Error) {
	found := s.walker.found
	found.Warnings = append(found.Warnings, fault)
	if errors.Is(fault, playbook.ErrUnknownFunction) {
		s.walker.mark(s.task, fault)
	}
}
