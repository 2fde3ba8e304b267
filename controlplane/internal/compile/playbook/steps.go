package playbook

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

// steps compiles a list of tasks and blocks, leaving out what the tags do not select.
func (u *unit) steps(n *yaml.Node, name string, at place) []Step {
	var steps []Step
	for _, item := range u.items(n, name) {
		steps = append(steps, u.step(item, at)...)
	}
	return steps
}

func (u *unit) step(n *yaml.Node, at place) []Step {
	switch {
	case n.IsNull():
		return nil
	case n.Kind != yaml.Mapping:
		u.failf(n.Pos, "a task must be a map").hint("write it as `- module: arguments`")
		return nil
	case isBlock(n):
		return u.block(n, at)
	}
	return u.task(n, at)
}

func isBlock(n *yaml.Node) bool {
	return n.Get("block") != nil || n.Get("rescue") != nil || n.Get("always") != nil
}

func (u *unit) block(n *yaml.Node, at place) []Step {
	u.onlyKeywords(n, "a block", blockKeywords...)
	if n.Get("block") == nil {
		u.failf(n.Pos, "rescue and always need a block").hint("indent them as far as `block:`, under the same `- `")
	}
	at = u.inherit(at, n)
	block := &Block{Entry: u.blockEntry(n, at)}
	body := at
	body.rescued = at.rescued || !n.Get("rescue").IsNull()
	block.Body = u.steps(n.Get("block"), "block", body)
	rescue := at
	rescue.conditional = true
	block.Rescue = u.steps(n.Get("rescue"), "rescue", rescue)
	block.Always = u.steps(n.Get("always"), "always", at)
	return block.unlessEmpty()
}

func (b *Block) unlessEmpty() []Step {
	if len(b.Body)+len(b.Always) == 0 {
		return nil
	}
	return []Step{b}
}

// blockEntry returns the task that evaluates the guards of a block or an import, if it has any.
func (u *unit) blockEntry(n *yaml.Node, at place) *Task {
	guards := u.guards(n)
	if len(guards) == 0 {
		return nil
	}
	t := u.newTask(n.Pos, at)
	t.Name = u.setting(n.Get("name"))
	t.Action = "block"
	t.ActionPos = n.Pos
	t.Guards = guards
	t.Notify = nil
	u.checkTemplates(t)
	return t
}

// handlerList compiles handlers. Blocks and imports only group them, and tags do not apply.
func (u *unit) handlerList(n *yaml.Node, at place) []*Task {
	at.handler = true
	at.conditional = true
	at.Notify = nil
	var handlers []*Task
	var group *yaml.Node
	var flatten func([]Step)
	flatten = func(steps []Step) {
		for _, step := range steps {
			switch step := step.(type) {
			case *Task:
				step.HandlerGroup = group
				handlers = append(handlers, step)
			case *Block:
				if step.Entry != nil {
					u.failf(step.Entry.Pos, "a group of handlers cannot have guards").hint("put them on each handler")
				}
				Walk(slices.Concat(step.Rescue, step.Always), func(t *Task) {
					u.failf(t.Pos, "handlers cannot have rescue or always").
						hint("put the block in a file, and make the handler an include_tasks")
				})
				flatten(step.Body)
			}
		}
	}
	for _, item := range u.items(n, "handlers") {
		if group == nil || isBlock(group) || isBlock(item) {
			group = item
		}
		flatten(u.step(item, at))
	}
	return handlers
}

// ErrUnknownHandler is the cause of the error for a notification that nothing answers.
var ErrUnknownHandler = errors.New("unknown handler")

// checkNotifications finds the notifications that nothing answers, and the
// faulty handlers that are sure to be notified.
func (u *unit) checkNotifications(walk func(func(*Task)), handlers []*Task) {
	answers := map[string][]*Task{}
	unsure := false
	learn := func(handlers []*Task) {
		for _, h := range handlers {
			name, literal := h.Name.Literal()
			unsure = unsure || h.Name != nil && !literal
			topics := slices.Clone(h.Listen)
			topics = append(topics, name)
			if h.Role != nil {
				for _, topic := range topics {
					topics = append(topics, h.Qualify(topic), h.Role.Name+" : "+topic)
				}
			}
			for _, topic := range topics {
				answers[topic] = append(answers[topic], h)
			}
		}
	}
	learn(handlers)
	walk(func(t *Task) {
		if t.Preloaded != nil {
			learn(t.Preloaded.Handlers)
		}
		unsure = unsure || t.Preloaded == nil && (t.Kind == IncludeRole || t.Kind == IncludeTasks)
	})
	walk(func(t *Task) {
		for _, notification := range t.Notify {
			name, literal := notification.Handler.Literal()
			if literal && answers[name] == nil {
				u.unknownHandler(t, notification.Handler, answers, unsure)
			}
			for _, h := range answers[name] {
				if literal && h.Fault != nil && t.likelyNotifies() && !h.forgiven && len(h.When) == 0 && h.Loop == nil &&
					slices.Contains(handlers, h) {
					u.fail(h.Pos, h.Fault)
				}
			}
		}
	})
}

// likelyNotifies reports whether the task is sure to be reached, and may report a change.
func (t *Task) likelyNotifies() bool { return !t.Conditional && !t.avoidable && !t.NeverChanges() }

// NeverChanges reports whether the task has changed_when: false.
func (t *Task) NeverChanges() bool {
	return slices.ContainsFunc(t.ChangedWhen, func(e *jinja.Expr) bool { return strings.EqualFold(e.Source(), "false") })
}

func (u *unit) unknownHandler(t *Task, handler Setting, answers map[string][]*Task, unsure bool) {
	name := value.String(handler.Value)
	err := source.Errorf(handler.Pos, "no handler is called %q, or listens to it", name).
		WithHint(suggest.Hint(name, slices.Collect(maps.Keys(answers))))
	err.Cause = ErrUnknownHandler
	switch {
	case unsure && err.Hint == "":
	case unsure || !t.likelyNotifies() || u.Behaviour.AllowMissingHandlers:
		u.warnings = append(u.warnings, err)
	default:
		u.errs = append(u.errs, err)
	}
}
