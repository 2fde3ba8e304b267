// Package playbook compiles files into an immutable plan. It touches no node.
package playbook

import (
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// Plan is every play of a run, in order.
type Plan struct {
	Plays []*Play
	// Warnings are faults that matter only if their task is reached.
	Warnings []*source.Error
	// Whole is set if the only errors are modules, actions or functions that are missing, so it can still be listed.
	Whole bool
	// Variables are the maps written under `vars`, for static checks.
	Variables []*yaml.Node
}

// Setting is a keyword's value, which may be a template. A nil *Setting is unset.
type Setting struct {
	Value value.Value
	Pos   source.Pos
	// Outer is what the keyword would have inherited. It holds if Value renders to omit.
	Outer *Setting
	// NullInherits makes it hold for null too.
	NullInherits bool
}

// Play applies steps to hosts.
type Play struct {
	Pos         source.Pos
	Name, Hosts *Setting
	// Dir holds the playbook that the play is written in.
	Dir       string
	Vars      *value.Map
	Prompts   []Prompt
	VarsFiles []VarsFile
	// Roles are those whose variables the whole play sees.
	Roles []*Role
	// Listed are those under `roles`, whether it sees them or not.
	Listed []*Role

	Serial, MaxFailPercentage, Order, Strategy, ForceHandlers, GatherFacts *Setting
	// Gather is the task that gathers facts.
	Gather *Task
	// Sections are pre_tasks, roles with tasks, and post_tasks. Handlers run after each.
	Sections [3][]Step
	Handlers []*Task
	// Tags are the play's own.
	Tags []string
}

// Prompt is one entry of vars_prompt.
type Prompt struct {
	Name             string
	Prompt, Default  *Setting
	Private, Confirm bool
	// Encrypt names a password hash to apply to the answer.
	Encrypt        string
	Salt, SaltSize value.Value
}

// VarsFile is one entry of vars_files.
type VarsFile struct {
	Pos source.Pos
	// Names are alternatives, of which the first that exists is read. They are
	// nil when the entry is the same for all hosts, and has been read into Vars.
	Names value.List
	Vars  *value.Map
	// Path is where that was, unless it cannot be read twice, as a pipe cannot.
	Path string
}

// Step is a [*Task] or a [*Block].
type Step interface{ step() }

func (*Task) step()  {}
func (*Block) step() {}

// Block groups steps: a `block`, an import, or a role's tasks.
type Block struct {
	Body, Rescue, Always []Step
	// Entry, if set, stands for the block while its guards are evaluated.
	Entry *Task
	// Role is set when the block is a role's tasks.
	Role *Role
}

// Role is one use of a role.
type Role struct {
	Name, Path string
	// Collection is the collection that holds it, if any.
	Collection string
	// Defaults, Vars and Params are what its tasks see, their neighbours' included.
	Defaults, Vars, Params *value.Map
	// OwnDefaults and OwnVars are what it shows to the rest of a play.
	OwnDefaults, OwnVars *value.Map
	// Parent depends on it, or includes it.
	Parent       *Role
	dependencies []*Role
	// Identity is equal for uses that count as one, of which only the first runs unless Repeats is set.
	Identity string
	Repeats  bool
}

// Inherited holds the keywords that pass from a play to its roles, blocks and tasks.
type Inherited struct {
	When        []*jinja.Expr
	Tags        []string
	Vars        *value.Map
	Environment []*Setting
	Notify      []Notification
	Collections []string
	Debugger    Debugger

	Become, BecomeUser, BecomeMethod, BecomeFlags, BecomeExe *Setting
	Connection, RemoteUser, Port                             *Setting
	DelegateTo, DelegateFacts, RunOnce, Throttle, Timeout    *Setting
	CheckMode, Diff, NoLog                                   *Setting
	IgnoreErrors, IgnoreUnreachable, AnyErrorsFatal          *Setting

	Role   *Role
	Search project.SearchPath
}

// Debugger says after which outcomes the operator is asked what to do.
type Debugger string

// The values of the keyword, beside never.
const (
	DebugAlways      Debugger = "always"
	DebugFailed      Debugger = "on_failed"
	DebugUnreachable Debugger = "on_unreachable"
	DebugSkipped     Debugger = "on_skipped"
)

// Timing says when a notified handler runs.
type Timing string

// The timings.
const (
	Delayed     Timing = "delayed"
	Immediately Timing = "immediately"
	Before      Timing = "before"
)

// Notification is one entry of `notify`.
type Notification struct {
	Handler Setting
	Timing  Timing
	// Outer is what the step would have inherited. It holds if the whole keyword renders to omit.
	Outer []Notification
}

// Guard is one of not_if, only_if, creates and removes, with all its tests.
type Guard struct {
	Keyword string
	Setting
}

// Kind tells tasks that the engine serves itself from those that it hands on.
type Kind uint8

// The kinds of task.
const (
	Ordinary Kind = iota
	IncludeTasks
	IncludeRole
	Meta
	CustomResource
)

// Task is one module, action, include or custom resource, with its keywords.
type Task struct {
	Inherited
	// Number tells it from the other tasks of its playbook or fragment.
	Number int
	Pos    source.Pos
	// Node is the task as written; nil for those that muster adds.
	Node *yaml.Node
	Name *Setting
	Kind Kind
	// Action is the name as written, and Entry what it stands for.
	Action    string
	ActionPos source.Pos
	Entry     *catalog.Entry
	// LateAction is set when a template gives the name. [Compiler.Named] then completes the task.
	LateAction *Setting
	lateArgs   []*yaml.Node
	// Args are laid over MoreArgs, a template that yields a map, and that over Defaults.
	Args, Defaults *value.Map
	MoreArgs       *Setting
	// NamedByTemplate holds the arguments of set_fact whose names are templates.
	NamedByTemplate []value.Entry
	// ArgNodes gives the place of each argument.
	ArgNodes map[string]yaml.Pair
	// Expressions is the argument that Entry.Expression names.
	Expressions []*jinja.Expr

	Loop                           *Loop
	Register                       string
	Projections                    []Projection
	ChangedWhen, FailedWhen, Until []*jinja.Expr
	Retries, Delay, Async, Poll    *Setting
	Guards                         []Guard
	SecretResults                  []string
	Handler                        bool
	Listen                         []string
	// HandlerGroup is the same for the handlers of one block, and for those that stand together between blocks.
	HandlerGroup *yaml.Node
	// OwnVars are the task's `vars` alone, which an include hands on as parameters.
	OwnVars *value.Map

	// Conditional is set when only the run can tell whether the task is reached.
	Conditional bool
	// avoidable is set if the tags leave it out, or if a meta task before it may end the play or the role.
	avoidable bool
	// forgiven is set if ignore_errors or a rescue may take up its failure.
	forgiven bool
	// Fault is why it will fail if it is reached.
	Fault error
	// Preloaded is what an include or a custom resource holds, if that is known already.
	Preloaded *Fragment

	// inner is what the steps of an include or a custom resource inherit.
	inner    place
	resource *Resource
}

// Loop is `loop` or `with_*`, with `loop_control`.
type Loop struct {
	Items Setting
	// Lookup is the x of with_x.
	Lookup                           string
	Var, IndexVar                    *Setting
	Label, Pause, Extended, AllItems *Setting
	BreakWhen                        []*jinja.Expr
}

// Projection registers the value of an expression over _task.result.
type Projection struct {
	Name string
	Expr *jinja.Expr
}

// Fragment is what an include or a custom resource brings in.
type Fragment struct {
	// Name is the file's path or the role's name.
	Name     string
	Steps    []Step
	Handlers []*Task
	// Public are the roles whose variables the rest of the play now sees.
	Public []*Role

	read *readings
}

// Walk visits every task in order, and those of the fragments that are known already.
func Walk(steps []Step, visit func(*Task)) {
	for _, step := range steps {
		switch step := step.(type) {
		case *Task:
			visit(step)
			if step.Preloaded != nil {
				Walk(step.Preloaded.Steps, visit)
				for _, handler := range step.Preloaded.Handlers {
					Walk([]Step{handler}, visit)
				}
			}
		case *Block:
			Walk(step.Body, visit)
			Walk(step.Rescue, visit)
			Walk(step.Always, visit)
		}
	}
}

// Walk visits the tasks and then the handlers of a play, as [Walk] does.
func (p *Play) Walk(visit func(*Task)) {
	for _, section := range p.Sections {
		Walk(section, visit)
	}
	for _, handler := range p.Handlers {
		Walk([]Step{handler}, visit)
	}
}

// Literal returns a setting's text, unless it is unset or a template.
func (s *Setting) Literal() (string, bool) {
	if s == nil || s.Value.Kind() >= value.KindList {
		return "", false
	}
	return value.String(s.Value), true
}

// Title is a task's name as written, or else its action.
func (t *Task) Title() string {
	if t.Name == nil {
		return t.Qualify(t.Action)
	}
	return t.Qualify(value.String(t.Name.Value))
}

// Qualify puts the name of the task's role before a name.
func (t *Task) Qualify(name string) string {
	if t.Role == nil {
		return name
	}
	return t.Role.FullName() + " : " + name
}

// FullName is the role's name with its collection.
func (r *Role) FullName() string {
	if r.Collection == "" {
		return r.Name
	}
	return r.Collection + "." + r.Name
}

// RoleVariables are those that describe the role of a task.
var RoleVariables = []string{
	"role_name", "ansible_role_name", "role_path", "ansible_collection_name", "ansible_parent_role_names",
	"ansible_parent_role_paths",
}

// Variable returns one of [RoleVariables]. A nil role has none.
func (r *Role) Variable(name string) (value.Value, bool) {
	switch {
	case r == nil:
		return nil, false
	case name == "role_name":
		return value.Text(r.Name), true
	case name == "ansible_role_name":
		return value.Text(r.FullName()), true
	case name == "role_path":
		return value.Text(r.Path), true
	case name == "ansible_collection_name" && r.Collection == "":
		return value.Null{}, true
	case name == "ansible_collection_name":
		return value.Text(r.Collection), true
	}
	var parents value.List
	for parent := r.Parent; parent != nil; parent = parent.Parent {
		if name == "ansible_parent_role_paths" {
			parents = append(parents, value.Text(parent.Path))
		} else {
			parents = append(parents, value.Text(parent.FullName()))
		}
	}
	return parents, parents != nil
}

// Dependencies lists the roles that r depends on, directly or not.
func (r *Role) Dependencies() (all []*Role) {
	for _, dependency := range r.dependencies {
		all = append(append(all, dependency.Dependencies()...), dependency)
	}
	return all
}

// IsResource reports whether the task can change a node.
func (t *Task) IsResource() bool {
	return t.Kind == CustomResource || t.Kind == Ordinary && (t.Entry == nil || !t.Entry.Doc.ReadOnly)
}

// Answers reports whether a handler called name is meant by a notification.
func (t *Task) Answers(name, notified string) bool {
	return name != "" &&
		(notified == name || t.Role != nil && (notified == t.Qualify(name) || notified == t.Role.Name+" : "+name))
}

// Listens reports whether a handler listens to a topic, which may have the name of its role before it.
func (t *Task) Listens(notified string) bool {
	return slices.ContainsFunc(t.Listen, func(topic string) bool { return t.Answers(topic, notified) })
}

// IsInclude reports whether the task is include_tasks or include_role.
func (t *Task) IsInclude() bool { return t.Kind == IncludeTasks || t.Kind == IncludeRole }
