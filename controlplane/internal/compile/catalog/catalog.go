// Package catalog knows what a task may name: modules, core actions and the
// actions and modules of plugins.
package catalog

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// ErrDeprecated is the cause of a warning about an entry that still works.
var ErrDeprecated = errors.New("deprecated")

// Entry is one thing that a task may name.
type Entry struct {
	// Name is short for what is built in, and qualified for what a plugin offers.
	Name   string
	Doc    module.Doc
	Schema *value.Schema
	// Action, if set, is what the task runs.
	Action *action.Action
	// Module is the name under which an executor runs it; empty for an action alone.
	Module string
	// ModuleSchema, if set, is that of the module, which an action of its name need not share.
	ModuleSchema *value.Schema
	// Program finds the plugin binary that holds the module.
	Program func(execstream.Platform) (execstream.Binary, error)
	// Plugin is the name of the plugin that offers it.
	Plugin string
	// Bridged, if set, says which module of Ansible's this is, and what it needs.
	Bridged string
	// Deprecation is a warning for those who use it.
	Deprecation string
	Traits
}

// Traits are the ways in which the engine treats a module or a core action apart. It knows none by name.
type Traits struct {
	// Expression names an argument that holds bare expressions, not templates.
	Expression string
	// Without lists the arguments of the schema that it extends which it does not take.
	Without []string
	// Once runs it for the first host only.
	Once bool
	// CarriesGuards lets the task's guards ride in the action's first call.
	CarriesGuards bool
	// Detachable allows async, for an action that makes exactly one call.
	Detachable bool
	// Speaks shows its result without -v.
	Speaks bool
	// Terse leaves the loop's variables out of the result that is shown.
	Terse bool
	// EachWave makes an action that runs once do so in each wave of a rollout, since every host must wait for it.
	EachWave bool
	// OneCall is set for an action that, as a rule, makes one call and waits for nothing after it.
	OneCall bool
	// WritesHere is set for an action that may write files on the control plane.
	WritesHere bool
	// SetsArguments is set for an action that makes a variable of each argument that its schema lacks.
	SetsArguments bool
	// ReadsVariables is set for an action that sets the variables of the files that it names.
	ReadsVariables bool
	// JoinsGroup is set for an action that puts the task's host in a group.
	JoinsGroup bool
	// AddsHost is set for an action that adds a host to the inventory.
	AddsHost bool
	// SearchDirectory is where it looks for its files, and so where with_first_found looks first.
	SearchDirectory string
	// Waits is set if its whole job is to wait for a person or the clock, so that no default limit applies.
	Waits bool
	// LeavesNoFacts is set for a module that is known never to report any.
	LeavesNoFacts bool
	// IgnoresUnknown is set if it passes over the arguments that it does not have, as Ansible's action does.
	IgnoresUnknown bool
	// StandsIn is set for an action that runs modules in the task's stead, with their module_defaults.
	StandsIn bool
	// GathersFacts lets it run without the entries of `environment` that need facts.
	GathersFacts bool
	// Managers lists the modules among which it chooses on the node. It gets their module_defaults as the argument
	// _defaults, and ManagerVariable, if that is set for the host, as the default of the argument use.
	Managers        []string
	ManagerVariable string
	// ShellArgument names the argument that takes the host's shell by default.
	ShellArgument string
	// Observable is set if its calls may be observed ahead, and making them has no other effect.
	Observable bool
	// Inert is set for an action that makes no call, and has no effect but its outcome.
	Inert bool
	// Prints is set for an action that only shows something.
	Prints bool
	// RunsCommand is set for a module that has something to do each time, unless creates or removes says otherwise.
	RunsCommand bool
	// SplitArgument names an argument that the module splits into words, and returns so.
	SplitArgument string
}

// moduleTraits holds the traits of the modules that have any.
var moduleTraits = map[string]Traits{
	"command": {LeavesNoFacts: true, RunsCommand: true, SplitArgument: "cmd"},
	"package": {Managers: []string{"apt", "dnf", "zypper", "apk"}, ManagerVariable: "ansible_package_use"},
	"raw":     {IgnoresUnknown: true},
	"service": {Managers: []string{"systemd_service", "sysvinit"}},
	"setup":   {GathersFacts: true},
	"shell":   {LeavesNoFacts: true, RunsCommand: true, ShellArgument: "executable"},
}

// Plugins offers entries under qualified names.
type Plugins interface {
	// Entry returns nil, and no error, when no plugin offers the name.
	Entry(name string) (*Entry, error)
	// Names lists what Entry would find.
	Names() []string
	// ResourceFile returns the file of a custom resource that a plugin ships.
	ResourceFile(name string) (string, bool)
}

// Catalog finds entries by name. It is safe for concurrent use.
type Catalog struct {
	// builtin entries are made at first use: their schemas would take a tenth of a short run.
	builtin map[string]func() *Entry
	plugins Plugins
}

// New lists modules, core actions and plugins. An action that shares its name
// with a module takes the task, and may pass it on.
func New(modules []module.Module, core []Entry, plugins Plugins) *Catalog {
	c := &Catalog{builtin: map[string]func() *Entry{}, plugins: plugins}
	for _, m := range modules {
		c.builtin[m.Name] = sync.OnceValue(func() *Entry {
			traits := moduleTraits[m.Name]
			traits.Observable = module.IsObservable(m)
			return &Entry{Name: m.Name, Doc: m.Doc, Schema: m.Schema(), Module: m.Name, Traits: traits}
		})
	}
	plain := maps.Clone(c.builtin)
	for _, entry := range core {
		c.builtin[entry.Name] = sync.OnceValue(func() *Entry { return complete(entry, plain) })
	}
	return c
}

// complete adds to a core action what it takes from modules.
func complete(entry Entry, modules map[string]func() *Entry) *Entry {
	if other, ok := modules[entry.Schema.Of]; ok {
		entry.Schema = entry.Schema.Including(other().Schema)
		entry.Schema.Fields = slices.DeleteFunc(entry.Schema.Fields,
			func(f value.Field) bool { return slices.Contains(entry.Without, f.Name) })
		entry.Doc.Returns = slices.Concat(entry.Doc.Returns, other().Doc.Returns)
	}
	if namesake, ok := modules[entry.Name]; ok {
		entry.Module = namesake().Module
		entry.Doc = namesake().Doc
	}
	return &entry
}

// Find returns nil, and no error, for an unknown name. A short name is tried
// under each of collections first.
func (c *Catalog) Find(name string, collections []string) (*Entry, error) {
	for _, candidate := range Candidates(name, collections) {
		if entry, ok := c.builtin[OwnName(candidate)]; ok {
			return entry(), nil
		}
		if entry, err := c.fromPlugin(candidate); entry != nil || err != nil {
			return entry, err
		}
	}
	return nil, nil
}

// Candidates lists the names that a name may stand for, in the order they are tried.
func Candidates(name string, collections []string) []string {
	var names []string
	if !strings.Contains(name, ".") {
		for _, collection := range collections {
			names = append(names, collection+"."+name)
		}
	}
	return append(names, name)
}

func (c *Catalog) fromPlugin(name string) (*Entry, error) {
	if c.plugins == nil || !strings.Contains(name, ".") {
		return nil, nil
	}
	entry, err := c.plugins.Entry(name)
	if entry == nil {
		return nil, err
	}
	if other, ok := c.builtin[OwnName(entry.Schema.Of)]; ok {
		extended := *entry
		extended.Schema = entry.Schema.Including(other().Schema)
		return &extended, nil
	}
	return entry, nil
}

// ResourceFile finds a custom resource that a plugin ships.
func (c *Catalog) ResourceFile(name string) (string, bool) {
	if c.plugins == nil {
		return "", false
	}
	return c.plugins.ResourceFile(name)
}

// Names lists, sorted, every entry that is meant for tasks.
func (c *Catalog) Names() []string {
	names := slices.DeleteFunc(slices.Collect(maps.Keys(c.builtin)),
		func(name string) bool { return strings.HasPrefix(name, "_") })
	if c.plugins != nil {
		names = append(names, c.plugins.Names()...)
	}
	slices.Sort(names)
	return names
}
