package playbook

import (
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

func TestOnlyASoundTemplateIsSparedASecondCheck(t *testing.T) {
	sound := newSoundParts()
	template := func(text string) Analysable { return jinja.Defer(text, source.Pos{}).(*jinja.Template) }
	for i, step := range []struct {
		template        Analysable
		faulty, checked bool
	}{
		{template: template("{{ a | late }}"), faulty: true, checked: true},
		{template: template("{{ a | late }}"), faulty: true, checked: true},
		{template: template("{{ a | late }}"), checked: true},
		{template: template("{{ a | late }}")},
		{template: jinja.NewExpr("{{ a | late }}", source.Pos{}), checked: true},
	} {
		checked := false
		faults := sound.check(step.template, func(Analysable) []*source.Error {
			checked = true
			if step.faulty {
				return []*source.Error{{Message: "no filter named 'late'"}}
			}
			return nil
		})
		if checked != step.checked || (len(faults) > 0) != step.faulty {
			t.Errorf("step %d: checked is %t, and the faults are %v", i, checked, faults)
		}
	}
}

func TestArgumentsAreLentOnlyToTheSameUse(t *testing.T) {
	node, entry := &yaml.Node{}, &catalog.Entry{}
	named := func(name string) *value.Map { return value.NewMap(1).Set(name, value.Text("x")) }
	plain := Task{Node: node, Entry: entry, Args: named("path")}
	withDefaults := Task{Node: node, Entry: entry, Args: named("path"), Defaults: named("mode")}
	for name, c := range map[string]struct {
		first, second Task
		lent          bool
	}{
		"the same":             {plain, plain, true},
		"another task":         {plain, Task{Node: &yaml.Node{}, Entry: entry}, false},
		"another module":       {plain, Task{Node: node, Entry: &catalog.Entry{}}, false},
		"defaults on this use": {plain, withDefaults, false},
		"defaults on that use": {withDefaults, plain, false},
		"apply":                {Task{Node: node, Entry: entry, Args: named("apply")}, plain, false},
	} {
		sound := newSoundParts()
		sound.keepArguments(&c.first)
		c.second.Args = nil
		if lent := sound.lendArguments(&c.second); lent != c.lent || lent != (c.second.Args == c.first.Args) {
			t.Errorf("%s: lent is %t, and the arguments are %v", name, lent, c.second.Args)
		}
	}
}
