package task

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

const fallbackVariable = "ansible_interpreter_python_fallback"

// NodePython implements [actions.Engine].
func (h *actionHost) NodePython(afresh bool) (command string, search *value.Map, err error) {
	c := h.caller
	s, host := c.attempt.render.settingsOf(c.decision.delegate)
	command = cmp.Or(s.text(nil, "", "ansible_python_interpreter"), c.env.Behaviour.Interpreter, "auto")
	if command != "auto" && !strings.HasPrefix(command, "auto_") {
		return command, nil, s.err
	}
	search = &value.Map{}
	if candidates := s.pythonCandidates(); len(candidates) > 0 {
		search.Set("candidates", candidates)
	}
	// A delegate's facts are not read: in a rollout, they may be those of a later wave.
	if !afresh && host == c.site.Host {
		if known := s.discoveredPython(); known != "" {
			search.Set("known", value.Text(known))
		}
	}
	factsFollow, err := c.attempt.render.Flag(c.decision.task.DelegateFacts, false)
	if host != c.site.Host && !factsFollow {
		search.Set("unreported", value.Bool(true))
	}
	return "", search, cmp.Or(s.err, err)
}

func (s *settings) pythonCandidates() value.List {
	if _, set := s.scope.Lookup(fallbackVariable); !set {
		return nil
	}
	v, err := s.render.contextIn(s.scope).Variable(fallbackVariable)
	if err != nil || value.IsNull(v) {
		s.err = cmp.Or(s.err, err)
		return nil
	}
	list, ok := value.Convert(v, value.TypeList)
	if !ok {
		s.err = cmp.Or(s.err, fmt.Errorf("%s must be a list, not %s", fallbackVariable, v.Kind()))
		return nil
	}
	var candidates value.List
	value.EachScalar(list, func(name string) { candidates = append(candidates, value.Text(strings.TrimSpace(name))) })
	return candidates
}

func (s *settings) discoveredPython() string {
	v, _ := s.scope.Lookup("ansible_facts")
	facts, _ := v.(*value.Map)
	return facts.Text("discovered_interpreter_python")
}
