// Package outline describes a compiled plan: as text, as JSON, or as a Mermaid graph.
package outline

import (
	"context"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/lookahead"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

// Outline is a plan as people and programs see it. All its text is masked.
type Outline struct {
	Plays    []Play    `json:"plays"`
	Warnings []Warning `json:"warnings"`
	// UnseenIncludes counts the steps that have Unseen.
	UnseenIncludes int `json:"unseen_includes"`
}

// Warning is a fault that matters only if its task is reached.
type Warning struct {
	Position string `json:"position"`
	Message  string `json:"message"`
	Hint     string `json:"hint,omitempty"`
}

// Play is one play.
type Play struct {
	Name     string   `json:"name"`
	Position string   `json:"position"`
	Hosts    []string `json:"hosts"`
	// HostsUnknown says why the hosts cannot be listed before the run.
	HostsUnknown string `json:"hosts_unknown,omitempty"`
	Steps        []Step `json:"steps"`
	Handlers     []Step `json:"handlers"`
}

// Step is a task, or a block that has guards, a rescue or an always.
type Step struct {
	Name     string `json:"name"`
	Action   string `json:"action"`
	Position string `json:"position"`
	// Resource is set when the task can change a node.
	Resource bool `json:"resource"`
	// Support is empty for a block. Bridged says what runs through the bridge, and Remedy what to do about a task that
	// cannot run.
	Support Support        `json:"support,omitempty"`
	Bridged []string       `json:"bridged,omitempty"`
	Remedy  string         `json:"remedy,omitempty"`
	Guards  []Guard        `json:"guards,omitempty"`
	Notify  []Notification `json:"notify,omitempty"`
	Listen  []string       `json:"listen,omitempty"`
	// Deferred lists what is only known at converge time.
	Deferred []string `json:"at_converge_time,omitempty"`
	Fault    string   `json:"fails_if_reached,omitempty"`
	// Included names the files or roles that an include is known to bring in, and Unseen says why there may be others.
	Included []string `json:"included,omitempty"`
	Unseen   string   `json:"unseen,omitempty"`
	Steps    []Step   `json:"steps,omitempty"`
	Rescue   []Step   `json:"rescue,omitempty"`
	Always   []Step   `json:"always,omitempty"`
	Handlers []Step   `json:"handlers,omitempty"`
}

// Guard is one guard keyword with its tests, as written.
type Guard struct {
	Keyword string `json:"keyword"`
	Test    string `json:"test"`
}

// Notification is one entry of notify.
type Notification struct {
	Handler string `json:"handler"`
	Timing  string `json:"timing"`
}

type builder struct {
	secrets *mask.Set
	env     *jinja.Env
	ahead   *lookahead.Findings
}

// New describes a plan, for the hosts of e's inventory.
func New(
	ctx context.Context, e engine.Engine, plan *playbook.Plan, ahead *lookahead.Findings, warnings []*source.Error,
) Outline {
	b := builder{secrets: e.Secrets, env: e.Jinja, ahead: ahead}
	outline := Outline{Plays: []Play{}, Warnings: []Warning{}}
	for _, play := range plan.Plays {
		name, hosts, err := e.Hosts(ctx, play)
		described := Play{
			Name:     b.name(name),
			Position: b.name(play.Pos.String()),
			Hosts:    []string{},
			Handlers: b.tasks(play.Handlers),
		}
		for _, host := range hosts {
			described.Hosts = append(described.Hosts, b.secrets.Host(host).String())
		}
		if err != nil {
			described.HostsUnknown = b.hide(source.At(play.Pos, err).Message)
		}
		described.Steps = b.steps(slices.Concat(play.Sections[:]...))
		if ahead.Faults[play.Gather] != nil {
			described.Steps = slices.Insert(described.Steps, 0, b.task(play.Gather))
		}
		outline.Plays = append(outline.Plays, described)
	}
	outline.eachStep(func(step Step) {
		if step.Unseen != "" {
			outline.UnseenIncludes++
		}
	})
	for _, w := range warnings {
		outline.Warnings = append(outline.Warnings, Warning{b.name(w.Pos.String()), b.hide(w.Message), b.hide(w.Hint)})
	}
	return outline
}

func (b builder) name(text string) string { return b.secrets.Name(text).String() }

func (b builder) hide(text string) string { return b.secrets.Hide(text) }

func (b builder) tasks(tasks []*playbook.Task) []Step {
	steps := make([]Step, len(tasks))
	for i, task := range tasks {
		steps[i] = b.task(task)
	}
	return steps
}

func (b builder) steps(steps []playbook.Step) []Step {
	described := []Step{}
	for _, step := range steps {
		switch step := step.(type) {
		case *playbook.Task:
			described = append(described, b.task(step))
		case *playbook.Block:
			body := b.steps(step.Body)
			if step.Entry == nil && step.Rescue == nil && step.Always == nil {
				described = append(described, body...)
				continue
			}
			block := Step{Name: "block", Action: "block"}
			if step.Entry != nil {
				block = b.task(step.Entry)
				block.Support = ""
			}
			block.Resource = false
			block.Steps = body
			block.Rescue = b.steps(step.Rescue)
			block.Always = b.steps(step.Always)
			described = append(described, block)
		}
	}
	return described
}

func (b builder) task(t *playbook.Task) Step {
	step := Step{
		Name:     b.name(t.Title()),
		Action:   b.name(t.Action),
		Position: b.name(t.Pos.String()),
		Resource: t.IsResource(),
	}
	hidden := t.NoLog != nil && t.NoLog.Value != value.Bool(false)
	written := func(v value.Value) string {
		if hidden {
			return "(hidden by no_log)"
		}
		return b.hide(strings.Join(strings.Fields(value.String(b.secrets.Value(playbook.AsWritten(v)).Get())), " "))
	}
	for _, guard := range t.Guards {
		step.Guards = append(step.Guards, Guard{guard.Keyword, written(guard.Value)})
	}
	for _, keyword := range []string{"creates", "removes"} {
		if v, ok := t.Args.Get(keyword); ok {
			step.Guards = append(step.Guards, Guard{keyword, written(v)})
		}
	}
	for _, n := range t.Notify {
		step.Notify = append(step.Notify, Notification{b.name(value.String(n.Handler.Value)), string(n.Timing)})
	}
	for _, topic := range t.Listen {
		step.Listen = append(step.Listen, b.name(topic))
	}
	for _, condition := range t.When {
		step.Deferred = append(step.Deferred, "when "+written(value.Text(condition.Source())))
	}
	if t.Loop != nil {
		step.Deferred = append(step.Deferred, "loop over "+written(t.Loop.Items.Value))
	}
	if t.Kind == playbook.IncludeTasks || t.Kind == playbook.IncludeRole {
		step.Deferred = append(step.Deferred, "include "+written(value.Text(t.Args.Text("file")+t.Args.Text("name"))))
	}
	b.support(t, &step)
	if reason := b.ahead.Unseen[t]; reason != "" {
		step.Unseen = written(value.Text(reason))
	}
	for _, fragment := range b.ahead.Fragments(t) {
		if t.IsInclude() && t.Preloaded == nil {
			step.Included = append(step.Included, written(value.Text(fragment.Name)))
		}
		step.Steps = append(step.Steps, b.steps(fragment.Steps)...)
		step.Handlers = append(step.Handlers, b.tasks(fragment.Handlers)...)
	}
	return step
}

// eachStep visits the steps of all plays, and those inside them.
func (o Outline) eachStep(visit func(Step)) {
	var walk func(steps []Step)
	walk = func(steps []Step) {
		for _, step := range steps {
			visit(step)
			walk(slices.Concat(step.Steps, step.Rescue, step.Always, step.Handlers))
		}
	}
	for _, play := range o.Plays {
		walk(slices.Concat(play.Steps, play.Handlers))
	}
}
