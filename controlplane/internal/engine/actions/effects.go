package actions

import (
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/proto/value"
)

// Effects are the changes that a core action asks for in the run. They are
// plain data, so that they can be journaled before they are made.
type Effects struct {
	Included []IncludedVars
	Hosts    []AddedHost
	Groups   []JoinedGroup
	Stats    []Stats
	// Fetched are the files of the control plane that now hold a copy from the node.
	Fetched []string
	// Cacheable makes facts of the variables that the task sets.
	Cacheable bool
	// Quiet keeps the result from being shown without -v.
	Quiet bool
}

// Add appends the changes of an action that another one has called.
func (e *Effects) Add(more Effects) {
	e.Included = append(e.Included, more.Included...)
	e.Hosts = append(e.Hosts, more.Hosts...)
	e.Groups = append(e.Groups, more.Groups...)
	e.Stats = append(e.Stats, more.Stats...)
	e.Fetched = append(e.Fetched, more.Fetched...)
}

// ChangeInventory adds the hosts, and puts the task's own host in the groups.
func (e Effects) ChangeInventory(into *inventory.Inventory, host string) error {
	for _, added := range e.Hosts {
		if _, err := into.AddHost(added.Name, added.Groups, added.Vars); err != nil {
			return err
		}
	}
	for _, group := range e.Groups {
		if _, err := into.AddToGroup(host, group.Name, group.Parents); err != nil {
			return err
		}
	}
	return nil
}

// Versions reads files as they were at one time, so that a resumed run finds what it found before.
type Versions interface {
	Remember(path string) (project.Version, error)
	VarsOf(project.Version) (*value.Map, error)
}

// IncludedVars names files of variables rather than holding them, since the
// templates in them are not data.
type IncludedVars struct {
	Files []project.Version
	// Name, if set, is the one variable under which they all go.
	Name  string
	Merge bool
}

// Read returns the variables. A later file replaces those of an earlier one, whatever hash_behaviour says.
func (i IncludedVars) Read(versions Versions) (*value.Map, error) {
	all := &value.Map{}
	for _, file := range i.Files {
		variables, err := versions.VarsOf(file)
		if err != nil {
			return nil, err
		}
		all = vars.Replace.Combine(all, variables)
	}
	if i.Name != "" {
		return value.NewMap(1).Set(i.Name, all.Clone()), nil
	}
	return all, nil
}

// AddedHost is a host for the inventory.
type AddedHost struct {
	Name   string
	Groups []string
	Vars   *value.Map
}

// JoinedGroup is a group that the task's host joins.
type JoinedGroup struct {
	Name    string
	Parents []string
}

// Stats are figures for the recap.
type Stats struct {
	Data               *value.Map
	PerHost, Aggregate bool
}

// AddTo returns old with s applied.
func (s Stats) AddTo(old *value.Map) *value.Map {
	sum := old.Clone()
	for name, v := range s.Data.All() {
		if before, ok := sum.Get(name); ok && s.Aggregate {
			v = add(before, v)
		}
		sum.Set(name, v)
	}
	return sum
}

// add keeps a when the two cannot be added.
func add(a, b value.Value) value.Value {
	if a.Kind() != b.Kind() {
		return a
	}
	if a.Kind() == value.KindText {
		return value.Text(value.String(a) + value.String(b))
	}
	switch a := a.(type) {
	case value.Int:
		if b, ok := b.(value.Int); ok {
			return a + b
		}
	case value.Float:
		return a + b.(value.Float)
	case value.List:
		return slices.Concat(a, b.(value.List))
	case *value.Map:
		return vars.Merge.Combine(a, b.(*value.Map))
	}
	return a
}
