package worker

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/engine/storedvalue"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	"github.com/musterfleet/muster/proto/value"
)

// The engine tells an absent map or list from an empty one, so the journal does too.

func encodeMap(m *value.Map) []byte {
	if m == nil {
		return nil
	}
	return storedvalue.Encode(m)
}

func encodeVersions(versions []project.Version) (stored []*journalv1.Outcome_Version) {
	for _, version := range versions {
		stored = append(stored, &journalv1.Outcome_Version{Path: []byte(version.Path), Sha256: version.SHA256[:]})
	}
	return stored
}

// encodeOutcome leaves out the id and the secrets, which are stored beside it.
func encodeOutcome(o *task.Outcome) ([]byte, error) {
	stored := &journalv1.Outcome{
		Status: o.Status.String(), Changed: o.Changed, Ignored: o.Ignored, Called: o.Called, Touched: o.Touched,
		Delegate: o.Delegate,
		Again:    o.Again, Last: o.Last, SkippedBy: o.SkippedBy, Unpredictable: o.Unpredictable,
		Result: encodeMap(o.Result), Registered: encodeMap(o.Registered),
		Set: encodeMap(o.Set), Facts: encodeMap(o.Facts), FactsHost: o.FactsHost,
		Include: encodeMap(o.Include), Params: encodeMap(o.Params), Sources: encodeVersions(o.Sources),
		Cacheable: o.Effects.Cacheable, Quiet: o.Effects.Quiet, Premature: o.Premature,
	}
	if o.Items != nil {
		stored.Items = storedvalue.Encode(o.Items)
	}
	for _, path := range o.Paths {
		stored.Paths = append(stored.Paths, []byte(path))
	}
	for _, path := range o.Effects.Fetched {
		stored.Fetched = append(stored.Fetched, []byte(path))
	}
	for _, read := range o.Reads {
		stored.Reads = append(stored.Reads,
			&journalv1.Outcome_Read{Of: string(read.Of), Name: []byte(read.Name), Host: read.Host})
	}
	for _, n := range o.Notify {
		stored.Notify = append(stored.Notify, &journalv1.Outcome_Notice{Name: n.Name, Timing: string(n.Timing)})
	}
	for _, i := range o.Effects.Included {
		stored.Included = append(stored.Included,
			&journalv1.Outcome_IncludedVars{Files: encodeVersions(i.Files), Name: i.Name, Merge: i.Merge})
	}
	for _, h := range o.Effects.Hosts {
		stored.Hosts = append(stored.Hosts,
			&journalv1.Outcome_AddedHost{Name: h.Name, Groups: h.Groups, Vars: encodeMap(h.Vars)})
	}
	for _, g := range o.Effects.Groups {
		stored.Host = o.ID.Host
		stored.Groups = append(stored.Groups, &journalv1.Outcome_JoinedGroup{Name: g.Name, Parents: g.Parents})
	}
	for _, s := range o.Effects.Stats {
		stored.Stats = append(stored.Stats,
			&journalv1.Outcome_Stats{Data: encodeMap(s.Data), PerHost: s.PerHost, Aggregate: s.Aggregate})
	}
	return proto.Marshal(stored)
}

// decoder keeps the first error.
type decoder struct{ err error }

func decodeAs[V value.Value](d *decoder, encoded []byte) (v V) {
	if len(encoded) == 0 {
		return v
	}
	decoded, err := storedvalue.Decode(encoded)
	v, ok := decoded.(V)
	if err == nil && !ok {
		err = fmt.Errorf("it holds %s in the wrong place", decoded.Kind())
	}
	d.err = cmp.Or(d.err, err)
	return v
}

func (d *decoder) asMap(encoded []byte) *value.Map { return decodeAs[*value.Map](d, encoded) }

func (d *decoder) status(name string) event.Status {
	for status := event.OK; status <= event.Unreachable; status++ {
		if status.String() == name {
			return status
		}
	}
	d.err = cmp.Or(d.err, fmt.Errorf("it has the unknown status %q", name))
	return event.Failed
}

func decodeVersions(stored []*journalv1.Outcome_Version) (versions []project.Version) {
	for _, s := range stored {
		version := project.Version{Path: string(s.GetPath())}
		copy(version.SHA256[:], s.GetSha256())
		versions = append(versions, version)
	}
	return versions
}

// decodeOutcome sets, of the id, only the host, and that only for a task that has put it in a group.
func decodeOutcome(encoded []byte) (*task.Outcome, error) {
	var s journalv1.Outcome
	if err := proto.Unmarshal(encoded, &s); err != nil {
		return nil, err
	}
	d := &decoder{}
	o := &task.Outcome{
		ID:            task.ID{Host: s.GetHost()},
		Status:        d.status(s.GetStatus()),
		Changed:       s.GetChanged(),
		Ignored:       s.GetIgnored(),
		Called:        s.GetCalled(),
		Touched:       s.GetTouched(),
		Delegate:      s.GetDelegate(),
		Again:         s.GetAgain(),
		Last:          s.GetLast(),
		SkippedBy:     s.GetSkippedBy(),
		Unpredictable: s.GetUnpredictable(),
		Premature:     s.GetPremature(),
		Result:        d.asMap(s.GetResult()),
		Registered:    d.asMap(s.GetRegistered()),
		Set:           d.asMap(s.GetSet()),
		Facts:         d.asMap(s.GetFacts()),
		FactsHost:     s.GetFactsHost(),
		Include:       d.asMap(s.GetInclude()),
		Params:        d.asMap(s.GetParams()),
		Sources:       decodeVersions(s.GetSources()),
		Items:         decodeAs[value.List](d, s.GetItems()),
		Effects:       actions.Effects{Cacheable: s.GetCacheable(), Quiet: s.GetQuiet()},
	}
	if len(s.GetItems()) > 0 && o.Items == nil {
		o.Items = value.List{}
	}
	for _, path := range s.GetPaths() {
		o.Paths = append(o.Paths, string(path))
	}
	for _, n := range s.GetNotify() {
		o.Notify = append(o.Notify, task.Notified{Name: n.GetName(), Timing: playbook.Timing(n.GetTiming())})
	}
	for _, read := range s.GetReads() {
		o.Reads = append(o.Reads,
			task.Read{Of: task.Subject(read.GetOf()), Name: string(read.GetName()), Host: read.GetHost()})
	}
	effects := &o.Effects
	for _, path := range s.GetFetched() {
		effects.Fetched = append(effects.Fetched, string(path))
	}
	for _, i := range s.GetIncluded() {
		effects.Included = append(effects.Included,
			actions.IncludedVars{Files: decodeVersions(i.GetFiles()), Name: i.GetName(), Merge: i.GetMerge()})
	}
	for _, h := range s.GetHosts() {
		effects.Hosts = append(effects.Hosts,
			actions.AddedHost{Name: h.GetName(), Groups: h.GetGroups(), Vars: d.asMap(h.GetVars())})
	}
	for _, g := range s.GetGroups() {
		effects.Groups = append(effects.Groups, actions.JoinedGroup{Name: g.GetName(), Parents: g.GetParents()})
	}
	for _, stats := range s.GetStats() {
		effects.Stats = append(effects.Stats,
			actions.Stats{Data: d.asMap(stats.GetData()), PerHost: stats.GetPerHost(), Aggregate: stats.GetAggregate()})
	}
	return o, d.err
}
