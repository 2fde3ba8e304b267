package playbook

import (
	"fmt"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/pyregex"
	"github.com/musterfleet/muster/proto/value/suggest"
)

func (u *unit) guards(n *yaml.Node) []Guard {
	var guards []Guard
	for _, pair := range n.Pairs {
		if !slices.Contains(guardKeywords, pair.Key.Text) {
			continue
		}
		if pair.Value.IsNull() {
			u.failf(pair.Key.Pos, "%s needs a test", pair.Key.Text).hint("quote a command that starts with !")
			continue
		}
		guard := Guard{pair.Key.Text, *u.setting(pair.Value)}
		if _, err := guard.Tests(guard.Value); err != nil {
			u.fail(guard.Pos, err)
		}
		guards = append(guards, guard)
	}
	return guards
}

// Tests turns the guard's value into what an executor answers. Templates in it
// are let through, so that its shape can be checked before they are rendered.
func (g Guard) Tests(v value.Value) ([]*executorv1.Guard, error) {
	items, isList := v.(value.List)
	if !isList {
		items = value.List{v}
	}
	tests := make([]*executorv1.Guard, len(items))
	for i, item := range items {
		tests[i] = &executorv1.Guard{Keyword: g.Keyword, SkipWhen: g.Keyword == "not_if" || g.Keyword == "creates"}
		if err := g.fill(tests[i], item); err != nil {
			return nil, err
		}
	}
	return tests, nil
}

func (g Guard) fill(test *executorv1.Guard, v value.Value) error {
	text, _ := value.AsText(v)
	textual := v.Kind() == value.KindOpaque || text != ""
	if g.Keyword == "creates" || g.Keyword == "removes" {
		if !textual {
			return source.Errorf(g.Pos, "%s takes a path, not %s", g.Keyword, value.Repr(v))
		}
		test.Test = &executorv1.Guard_Exists{Exists: []byte(value.String(v))}
		return nil
	}
	// -e gives booleans as text. The commands true and false mean the same in a shell.
	flag, ok := value.Convert(v, value.TypeBool)
	if ok && v.Kind() <= value.KindText && text != "true" && text != "false" {
		v = flag
	}
	switch v := v.(type) {
	case value.Bool:
		test.Test = &executorv1.Guard_Constant{Constant: bool(v)}
		return nil
	case *value.Map:
		return g.fillNative(test, v)
	}
	if !textual {
		return source.Errorf(g.Pos, "%s cannot test %s", g.Keyword, value.Repr(v)).WithHint(guardForms)
	}
	test.Test = &executorv1.Guard_Command{Command: []byte(value.String(v))}
	return nil
}

const guardForms = "give a shell command, a boolean, {exists: PATH}, {path: PATH, contains: REGEX}, or a list of these"

func (g Guard) fillNative(test *executorv1.Guard, m *value.Map) error {
	switch pattern, _ := m.Get("contains"); {
	case m.Len() == 1 && m.Text("exists") != "":
		test.Test = &executorv1.Guard_Exists{Exists: []byte(m.Text("exists"))}
	case m.Len() == 2 && m.Text("path") != "" && !value.IsNull(pattern):
		if pattern.Kind() != value.KindOpaque {
			if _, err := pyregex.Compile(m.Text("contains"), 0); err != nil {
				return source.At(g.Pos, fmt.Errorf("%s: %w", g.Keyword, err))
			}
		}
		test.Test = &executorv1.Guard_Contains{
			Contains: &executorv1.LineTest{Path: []byte(m.Text("path")), Pattern: []byte(m.Text("contains"))},
		}
	default:
		err := source.Errorf(g.Pos, "%s has no test with the keys %s", g.Keyword, value.Repr(value.Texts(m.Names()))).
			WithHint(guardForms)
		for _, name := range m.Names() {
			if hint := suggest.Hint(name, []string{"exists", "path", "contains"}); hint != "" {
				err.Hint = hint
			}
		}
		return err
	}
	return nil
}
