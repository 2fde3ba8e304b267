package playbook

import (
	"cmp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

func (u *unit) newTask(pos source.Pos, at place) *Task {
	u.tasks++
	*u.budget--
	return &Task{
		Inherited: at.Inherited, Number: u.tasks, Pos: pos,
		Conditional: at.conditional, forgiven: at.forgives(), Handler: at.handler,
	}
}

// task compiles one task, which an import turns into many and tags into none.
func (u *unit) task(n *yaml.Node, outer place) []Step {
	named, ok := u.findAction(n, outer)
	if !ok {
		return nil
	}
	earlierErrors := len(u.errs)
	at := u.inherit(outer, withoutKey(n, named.key))
	if named.local {
		at.DelegateTo = &Setting{Value: value.Text("localhost"), Pos: named.pos}
	}
	t := u.newTask(n.Pos, at)
	t.Node = n
	t.avoidable = u.mayHaveEnded || !at.handler && !u.Tags.selects(t.Tags)
	t.Action = named.name
	t.ActionPos = named.pos
	u.taskKeywords(t, n)
	t.Conditional = t.Conditional || t.Loop != nil
	at.conditional = t.Conditional
	u.spareKeywords(t, earlierErrors)

	if !u.deferAction(t, named, at) {
		u.compileAction(t, named.args, at)
	}
	if t.Entry != nil {
		switch t.Entry.Name {
		case "import_tasks", "import_role":
			return u.importSteps(t, at)
		case "include_tasks", "include", "include_role":
			u.prepareInclude(t, named.key, outer)
		case "meta":
			t.Kind = Meta
		case "copy":
			u.checkCopySource(t)
		case "template":
			u.checkTemplateFile(t)
		}
	}
	if t.Kind == CustomResource {
		u.prepareResource(t, at)
	}
	if !at.handler && !u.Tags.selects(t.Tags) {
		return nil
	}
	u.mayHaveEnded = u.mayHaveEnded || mayEnd(n)
	return []Step{t}
}

// mayEnd reports whether a task, a block or a list of them has a meta task that ends something.
func mayEnd(n *yaml.Node) bool {
	if n.IsNull() {
		return false
	}
	for _, pair := range n.Pairs {
		switch ansiblename.Short(pair.Key.Text) {
		case "meta":
			return strings.HasPrefix(pair.Value.Text, "end_")
		case "block", "rescue", "always":
			if mayEnd(pair.Value) {
				return true
			}
		}
	}
	return slices.ContainsFunc(n.Items, mayEnd)
}

// withoutKey hides the module's own key, which may be spelled like a keyword of plays: `user`.
func withoutKey(n, key *yaml.Node) *yaml.Node {
	rest := *n
	rest.Pairs = slices.DeleteFunc(slices.Clone(n.Pairs), func(p yaml.Pair) bool { return p.Key == key })
	return &rest
}

// namedAction is the part of a task that says what to run.
type namedAction struct {
	key  *yaml.Node
	name string
	pos  source.Pos
	// args holds the arguments as they are written, from the weakest to the strongest.
	args  []*yaml.Node
	local bool
}

func (u *unit) findAction(n *yaml.Node, at place) (namedAction, bool) {
	var candidates []yaml.Pair
	for _, pair := range n.Pairs {
		name := pair.Key.Text
		if name == "action" || name == "local_action" ||
			!slices.Contains(taskKeywords, name) && !strings.HasPrefix(name, "with_") {
			candidates = append(candidates, pair)
		}
	}
	if len(candidates) == 0 {
		u.failf(n.Pos, "the task names no module or action").hint("check that the module is indented as far as `name:`")
		return namedAction{}, false
	}
	at.Collections = slices.Concat(u.words(n.Get("collections"), "collections"), at.Collections)
	chosen := candidates[0]
	if len(candidates) > 1 {
		chosen = u.chooseAction(candidates, at)
	}
	named := namedAction{
		key:   chosen.Key,
		name:  chosen.Key.Text,
		pos:   chosen.Key.Pos,
		args:  []*yaml.Node{chosen.Value},
		local: chosen.Key.Text == "local_action",
	}
	if named.name != "action" && !named.local {
		return named, true
	}
	// The old form: `action: copy src=a dest=b`, or a map with `module`.
	line := chosen.Value
	var beside, nested *yaml.Node
	if line.Kind == yaml.Mapping {
		i := slices.IndexFunc(line.Pairs, func(p yaml.Pair) bool { return p.Key.Text == "module" })
		if i < 0 {
			u.failf(line.Pos, "%s needs a module", named.name).hint("add `module: NAME`")
			return named, false
		}
		nested = line.Get("args")
		beside = withoutKey(line, line.Pairs[i].Key)
		beside.Pairs = slices.DeleteFunc(beside.Pairs, func(p yaml.Pair) bool { return p.Key.Text == "args" })
		line = line.Pairs[i].Value
	}
	words := splitWords(line.Text)
	if len(words) == 0 {
		u.failf(line.Pos, "%s needs a module", named.name)
		return named, false
	}
	named.name = words[0].text
	named.pos = line.Pos
	named.args = []*yaml.Node{beside, line.WithText(strings.TrimSpace(line.Text[words[0].end:])), nested}
	return named, true
}

// chooseAction picks the module among several keys that are no keywords, and reports the others.
func (u *unit) chooseAction(candidates []yaml.Pair, at place) yaml.Pair {
	entryOf := func(p yaml.Pair) (*catalog.Entry, bool) {
		entry, _ := u.findEntry(p.Key.Text, at)
		_, custom := u.findResource(p.Key.Text, at)
		return entry, entry != nil || custom || strings.HasSuffix(p.Key.Text, "action")
	}
	i := slices.IndexFunc(candidates, func(p yaml.Pair) bool { _, known := entryOf(p); return known })
	if i < 0 {
		i = max(0, slices.IndexFunc(candidates,
			func(p yaml.Pair) bool { return suggest.Hint(p.Key.Text, taskKeywords) == "" }))
	}
	chosen := candidates[i]
	entry, _ := entryOf(chosen)
	for _, other := range slices.Delete(slices.Clone(candidates), i, i+1) {
		if _, known := entryOf(other); known {
			u.failf(other.Key.Pos, "the task names both %s and %s", chosen.Key.Text, other.Key.Text).
				hint("start the second with `- `, as a task of its own")
		} else if entry != nil && slices.Contains(entry.Schema.Names(), other.Key.Text) {
			u.failf(other.Key.Pos, "a task has no keyword %q", other.Key.Text).
				hint("it is an argument: indent it under " + chosen.Key.Text)
		} else {
			u.unknownKeyword(other.Key, "a task", taskKeywords)
		}
	}
	return chosen
}

// resolve finds what the task's action stands for.
func (u *unit) resolve(t *Task, at place) {
	entry, err := u.findEntry(t.Action, at)
	path, custom := "", false
	if entry == nil && err == nil {
		path, custom = u.findResource(t.Action, at)
	}
	switch {
	case err != nil:
		u.fault(t, source.At(t.ActionPos, err))
	case custom:
		t.resource = u.resource(path)
		t.Kind, t.Entry = CustomResource, t.resource.Entry
	case entry == nil:
		hint := suggest.Hint(ansiblename.Short(t.Action),
			slices.Concat(u.Catalog.Names(), resourceNames(at), taskKeywords))
		if hint == "" {
			hint = cmp.Or(u.Bridge.Hint(t.Action), "`muster doc -l` lists what there is")
		}
		u.fault(t, source.Errorf(t.ActionPos, "there is no module or action %q", t.Action).WithHint(hint))
	default:
		t.Entry = entry
		if entry.Deprecation != "" {
			u.warnings = append(u.warnings,
				&source.Error{Pos: t.ActionPos, Message: entry.Deprecation, Cause: catalog.ErrDeprecated})
		}
	}
	if t.Entry != nil {
		t.Defaults = u.defaultsOf(t.Entry, at)
		if t.Entry.StandsIn {
			t.inner = at
		}
	}
}

// taskKeywords reads the keywords that nothing inherits.
func (u *unit) taskKeywords(t *Task, n *yaml.Node) {
	t.Name = u.setting(n.Get("name"))
	t.Guards = u.guards(n)
	t.Loop = u.loop(n)
	for _, own := range oneOrMore(n.Get("vars")) {
		variables, _ := u.decode(own).(*value.Map)
		t.OwnVars = u.Rule.Combine(t.OwnVars, variables)
	}
	for _, pair := range n.Pairs {
		switch name, node := pair.Key.Text, pair.Value; name {
		case "changed_when":
			t.ChangedWhen = u.conditions(node, name)
		case "failed_when":
			t.FailedWhen = u.conditions(node, name)
		case "until":
			t.Until = u.conditions(node, name)
		case "retries":
			t.Retries = u.typed(node, name, value.TypeInt)
		case "delay":
			t.Delay = u.typed(node, name, value.TypeFloat)
		case "async":
			t.Async = u.typed(node, name, value.TypeInt)
		case "poll":
			t.Poll = u.typed(node, name, value.TypeInt)
		case "secret_results":
			t.SecretResults = u.words(node, name)
		case "register":
			u.register(t, node)
		case "listen":
			t.Listen = u.words(node, name)
			if !t.Handler {
				u.failf(pair.Key.Pos, "only a handler can listen").hint("move the task under handlers, or use notify")
			}
		}
	}
}

func (u *unit) register(t *Task, n *yaml.Node) {
	if n.IsNull() {
		return
	}
	if n.Kind != yaml.Mapping {
		u.checkVariableName(n)
		t.Register = n.Text
		return
	}
	for _, pair := range n.Pairs {
		u.checkVariableName(pair.Key)
		if expressions := u.conditions(pair.Value, "register"); len(expressions) == 1 {
			t.Projections = append(t.Projections, Projection{pair.Key.Text, expressions[0]})
		} else {
			u.failf(pair.Value.Pos, "register maps each name to one expression").
				hint("for example `token: _task.result.stdout`")
		}
	}
}

func (u *unit) loop(n *yaml.Node) *Loop {
	var loop *Loop
	for _, pair := range n.Pairs {
		lookup, with := strings.CutPrefix(pair.Key.Text, "with_")
		if !with && lookup != "loop" || pair.Value.IsNull() {
			continue
		}
		if loop != nil {
			u.failf(pair.Key.Pos, "a task can have only one loop").
				hint("loop over an include_tasks that holds the other")
		}
		loop = (&Loop{Items: *u.setting(pair.Value)})
		if with {
			loop.Lookup = lookup
		} else if kind := loop.Items.Value.Kind(); kind != value.KindList && kind != value.KindOpaque {
			wrong := u.failf(pair.Value.Pos, "loop needs a list, not %s", kind)
			wrong.hint(`write a variable as "{{ name }}", and a map as "{{ name | dict2items }}"`)
			wrong.failsOnlyItsTask()
		}
	}
	control := n.Get("loop_control")
	u.onlyKeywords(control, "loop_control", "loop_var", "index_var", "label", "pause", "extended", "extended_allitems",
		"break_when")
	if loop != nil {
		loop.Var = u.setting(control.Get("loop_var"))
		loop.IndexVar = u.setting(control.Get("index_var"))
		loop.Label = u.setting(control.Get("label"))
		loop.Pause = u.typed(control.Get("pause"), "pause", value.TypeFloat)
		loop.Extended = u.typed(control.Get("extended"), "extended", value.TypeBool)
		loop.AllItems = u.typed(control.Get("extended_allitems"), "extended_allitems", value.TypeBool)
		loop.BreakWhen = u.conditions(control.Get("break_when"), "break_when")
	}
	return loop
}
