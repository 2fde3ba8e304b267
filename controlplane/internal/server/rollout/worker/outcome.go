package worker

import (
	"github.com/musterfleet/muster/controlplane/internal/actions"
	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	valuev1 "github.com/musterfleet/muster/proto/muster/value/v1"
	"github.com/musterfleet/muster/proto/value"
)

// The engine tells an absent map or list from an empty one, so the journal does too.

func encodeMap(m *value.Map) *valuev1.Map {
	if m == nil {
		return nil
	}
	return value.MapToProto(m)
}

func decodeMap(m *valuev1.Map) *value.Map {
	if m == nil {
		return nil
	}
	return value.MapFromProto(m)
}

func each[From, To any](items []From, convert func(From) To) (converted []To) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

// encodeOutcome leaves out the id and the secrets, which are stored beside it.
func encodeOutcome(o *engine.Outcome) *apiv1.JournalOutcome {
	stored := &apiv1.JournalOutcome{
		Status: o.Status.String(), Changed: o.Changed, Ignored: o.Ignored, Again: o.Again, Last: o.Last, SkippedBy: o.SkippedBy,
		Result: encodeMap(o.Result), Registered: encodeMap(o.Registered), Set: encodeMap(o.Set), Facts: encodeMap(o.Facts), FactsHost: o.FactsHost,
		Include: encodeMap(o.Include), Params: encodeMap(o.Params), Blind: o.Blind, Cacheable: o.Effects.Cacheable, Quiet: o.Effects.Quiet,
		Paths: each(o.Paths, func(path string) []byte { return []byte(path) }),
		Notify: each(o.Notify, func(n engine.Notified) *apiv1.JournalOutcome_Notice {
			return &apiv1.JournalOutcome_Notice{Name: n.Name, Timing: string(n.Timing)}
		}),
		Included: each(o.Effects.Included, func(i actions.IncludedVars) *apiv1.JournalOutcome_IncludedVars {
			return &apiv1.JournalOutcome_IncludedVars{Paths: i.Paths, Name: i.Name, Merge: i.Merge}
		}),
		Hosts: each(o.Effects.Hosts, func(h actions.AddedHost) *apiv1.JournalOutcome_AddedHost {
			return &apiv1.JournalOutcome_AddedHost{Name: h.Name, Groups: h.Groups, Vars: encodeMap(h.Vars)}
		}),
		Groups: each(o.Effects.Groups, func(g actions.JoinedGroup) *apiv1.JournalOutcome_JoinedGroup {
			return &apiv1.JournalOutcome_JoinedGroup{Name: g.Name, Parents: g.Parents}
		}),
		Stats: each(o.Effects.Stats, func(s actions.Stats) *apiv1.JournalOutcome_Stats {
			return &apiv1.JournalOutcome_Stats{Data: encodeMap(s.Data), PerHost: s.PerHost, Aggregate: s.Aggregate}
		}),
	}
	if o.Items != nil {
		stored.Items = value.ToProto(o.Items)
	}
	return stored
}

func decodeOutcome(s *apiv1.JournalOutcome) *engine.Outcome {
	o := &engine.Outcome{
		Changed: s.GetChanged(), Ignored: s.GetIgnored(), Again: s.GetAgain(), Last: s.GetLast(), SkippedBy: s.GetSkippedBy(),
		Result: decodeMap(s.GetResult()), Registered: decodeMap(s.GetRegistered()), Set: decodeMap(s.GetSet()), Facts: decodeMap(s.GetFacts()),
		FactsHost: s.GetFactsHost(), Include: decodeMap(s.GetInclude()), Params: decodeMap(s.GetParams()), Blind: s.GetBlind(),
		Paths: each(s.GetPaths(), func(path []byte) string { return string(path) }),
		Notify: each(s.GetNotify(), func(n *apiv1.JournalOutcome_Notice) engine.Notified {
			return engine.Notified{Name: n.GetName(), Timing: playbook.Timing(n.GetTiming())}
		}),
		Effects: actions.Effects{
			Cacheable: s.GetCacheable(), Quiet: s.GetQuiet(),
			Included: each(s.GetIncluded(), func(i *apiv1.JournalOutcome_IncludedVars) actions.IncludedVars {
				return actions.IncludedVars{Paths: i.GetPaths(), Name: i.GetName(), Merge: i.GetMerge()}
			}),
			Hosts: each(s.GetHosts(), func(h *apiv1.JournalOutcome_AddedHost) actions.AddedHost {
				return actions.AddedHost{Name: h.GetName(), Groups: h.GetGroups(), Vars: decodeMap(h.GetVars())}
			}),
			Groups: each(s.GetGroups(), func(g *apiv1.JournalOutcome_JoinedGroup) actions.JoinedGroup {
				return actions.JoinedGroup{Name: g.GetName(), Parents: g.GetParents()}
			}),
			Stats: each(s.GetStats(), func(s *apiv1.JournalOutcome_Stats) actions.Stats {
				return actions.Stats{Data: decodeMap(s.GetData()), PerHost: s.GetPerHost(), Aggregate: s.GetAggregate()}
			}),
		},
	}
	for o.Status < event.Unreachable && o.Status.String() != s.GetStatus() {
		o.Status++
	}
	o.Items, _ = value.FromProto(s.GetItems()).(value.List)
	return o
}
