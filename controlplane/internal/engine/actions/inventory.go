package actions

import (
	"context"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type addHostArgs struct {
	Name   string     `arg:"name,required" alias:"host,hostname" doc:"The host's name, which may end in :PORT."`
	Groups []string   `arg:"groups" alias:"group,groupname" doc:"The groups that it joins."`
	Vars   *value.Map `arg:",rest"`
}

func addHostEntry() catalog.Entry {
	doc := module.Doc{
		Summary:  "Add a host to the inventory for later plays. Every other argument is a variable of that host.",
		ReadOnly: true,
		Examples: "- add_host: {name: web9, groups: web, ansible_host: \"{{ created.address }}\"}\n",
	}
	return entry("add_host", doc, catalog.Traits{Once: true, AddsHost: true}, addHost)
}

func addHost(_ context.Context, engine Engine, _ action.Invocation, args addHostArgs) (action.Result, error) {
	for i, group := range args.Groups {
		args.Groups[i] = strings.TrimSpace(group)
	}
	name, port, err := inventory.SplitPort(args.Name)
	if err != nil {
		return action.Result{}, err
	}
	variables := args.Vars.Clone()
	if port != 0 {
		variables.Set("ansible_ssh_port", value.Int(port))
	}
	host, listed := engine.Inventory().Host(name)
	changed := !listed ||
		slices.ContainsFunc(args.Groups, func(group string) bool { return !isMember(engine, name, group) }) ||
		slices.ContainsFunc(variables.Entries(), func(e value.Entry) bool {
			old, defined := host.Var(value.String(e.Key))
			return !defined || !value.Equal(old, e.Value)
		})
	repeated := slices.ContainsFunc(engine.AddedHosts(), func(earlier AddedHost) bool {
		return earlier.Name == args.Name && slices.Equal(earlier.Groups, args.Groups) &&
			value.Equal(earlier.Vars, args.Vars)
	})
	engine.Affect(func(e *Effects) { e.Hosts = append(e.Hosts, AddedHost(args)) })
	added := value.NewMap(3).
		Set("host_name", value.Text(name)).
		Set("groups", value.Texts(args.Groups)).
		Set("host_vars", variables)
	return action.Result{Changed: changed && !repeated, Values: value.NewMap(1).Set("add_host", added)}, nil
}

func isMember(engine Engine, name, group string) bool {
	host, listed := engine.Inventory().Host(name)
	return listed && (group == "all" || slices.Contains(host.GroupNames(), value.Value(value.Text(group))))
}

type groupByArgs struct {
	Key     string   `arg:"key,required" doc:"The group that the host joins."`
	Parents []string `arg:"parents" default:"all" doc:"The groups that hold that group."`
}

func groupByEntry() catalog.Entry {
	doc := module.Doc{
		Summary:  "Put the host in a group, for later plays.",
		ReadOnly: true,
		Examples: "- group_by: {key: \"os_{{ ansible_facts.os_family }}\"}\n",
	}
	return entry("group_by", doc, catalog.Traits{JoinsGroup: true}, groupBy)
}

func groupBy(_ context.Context, engine Engine, invocation action.Invocation, args groupByArgs) (action.Result, error) {
	group := strings.ReplaceAll(args.Key, " ", "-")
	engine.Affect(func(e *Effects) { e.Groups = append(e.Groups, JoinedGroup{group, args.Parents}) })
	values := value.NewMap(2).Set("add_group", value.Text(group)).Set("parent_groups", value.Texts(args.Parents))
	return action.Result{Changed: !isMember(engine, invocation.Host, group), Values: values}, nil
}

type setStatsArgs struct {
	Data      *value.Map `arg:"data,required" doc:"The figures, by name."`
	PerHost   bool       `arg:"per_host" default:"false" doc:"Keep them for this host, not for the whole run."`
	Aggregate bool       `arg:"aggregate" default:"true" doc:"Add them to the earlier ones, instead of replacing those."`
}

func setStatsEntry() catalog.Entry {
	doc := module.Doc{
		Summary:  "Collect figures for the recap.",
		ReadOnly: true,
		Examples: "- set_stats:\n    data: {migrated: 1}\n",
	}
	return entry(
		"set_stats",
		doc,
		catalog.Traits{},
		func(_ context.Context, engine Engine, _ action.Invocation, args setStatsArgs) (action.Result, error) {
			engine.Affect(func(e *Effects) { e.Stats = append(e.Stats, Stats(args)) })
			stats := value.NewMap(3).
				Set("data", args.Data).
				Set("per_host", value.Bool(args.PerHost)).
				Set("aggregate", value.Bool(args.Aggregate))
			return action.Result{Values: value.NewMap(1).Set("ansible_stats", stats)}, nil
		},
	)
}
