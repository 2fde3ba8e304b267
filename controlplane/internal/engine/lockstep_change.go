package engine

import (
	"reflect"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/value"
)

// This file finds what a task has changed, by looking at the hosts before and after its outcomes are applied.

// change is what a variable of a host was before a task changed it. That is nil if it was undefined.
type change struct {
	passPoint
	name   string
	before value.Value
}

// snapshot is some of a host's variables before a task's outcomes are applied.
type snapshot struct {
	host *host
	// own is set if the host takes part in the task, and whole if the task may change any variable.
	own, whole bool
	// through is set if an earlier wave of the batch has had the host, and regathered if the task gathers its facts.
	through, regathered bool
	// names are in the order of the task's, so that a message names the same one every time.
	names  []string
	values map[string]value.Value
	groups []string
}

// watch is the hosts that a task's outcomes may change.
type watch struct {
	lockstep *lockstep
	moment   passPoint
	// foretells is set if other hosts may be expected to change the same.
	foretells bool
	// followed is as in [lockstep]. Without it, only the variables that earlier waves have read are of interest.
	followed  bool
	snapshots []*snapshot
}

// newWatch returns nil if nobody will ask what a task changes.
func (l *lockstep) newWatch(j *taskRun, m *playHost, foretells bool) *watch {
	if l == nil || m.caller != nil {
		return nil
	}
	l.mu.RLock()
	w := &watch{
		lockstep:  l,
		moment:    passPoint{l.batch, l.pass, j.frame.position},
		foretells: foretells,
		followed:  l.followed,
	}
	l.mu.RUnlock()
	if !w.followed && !l.reads.anyAfter(w.moment.at) {
		return nil
	}
	return w
}

// watchFacts looks at a host whose facts are about to be cleared.
func (l *lockstep) watchFacts(j *taskRun, m *playHost) *watch {
	w := l.newWatch(j, m, true)
	if w == nil {
		return nil
	}
	var names []string
	for _, key := range m.host.store.Facts().Names() {
		names = append(names, factPrefix+key)
	}
	w.add(&snapshot{host: m.host, own: true, whole: true}, names)
	return w
}

// factsAtOnce is how many hosts' stored facts are asked for together.
const factsAtOnce = 256

// fetchStoredFacts gets those that a task's variables may hide, before its hosts are watched. They are watched one
// by one, and each would otherwise wait for the server by itself.
func (l *lockstep) fetchStoredFacts(j *taskRun, runners []*playHost, all []taskOutcomes) {
	if len(runners) < 2 {
		return
	}
	w := l.newWatch(j, runners[0], false)
	if w == nil || !w.followed {
		return
	}
	var fetches errgroup.Group
	fetches.SetLimit(factsAtOnce)
	for i, outcomes := range all {
		h := runners[i].host
		if outcomes == nil || h.factsFetched {
			continue
		}
		sets := false
		l.eachSet(outcomes, func(string, value.Value, bool) { sets = true })
		if !sets {
			continue
		}
		h.factsFetched = true
		fetches.Go(func() error {
			h.store.FetchStoredFacts()
			return nil
		})
	}
	_ = fetches.Wait() // None fails.
}

// watch looks at the hosts that outcomes are about to be applied to.
func (l *lockstep) watch(j *taskRun, learners []*playHost, outcomes taskOutcomes, foretells bool) *watch {
	w := l.newWatch(j, learners[0], foretells)
	if w == nil {
		return nil
	}
	var names []string
	collect := func(name string, _ value.Value, _ bool) { names = append(names, name) }
	l.eachSet(outcomes, collect)
	regroups := false
	for _, o := range outcomes {
		regroups = regroups || len(o.Effects.Groups) > 0
	}
	for _, m := range learners {
		w.add(&snapshot{host: m.host, own: true, whole: regroups}, names)
	}
	for _, o := range outcomes {
		if o.FactsHost != "" {
			names = nil
			l.eachLearnt(o, collect)
			w.add(&snapshot{host: l.hosts.get(o.FactsHost), regathered: wereGathered(o.Facts)}, names)
		}
		for _, added := range o.Effects.Hosts {
			w.add(&snapshot{host: l.hosts.get(added.Name), whole: true}, nil)
		}
	}
	return w
}

func (w *watch) add(s *snapshot, names []string) {
	entry := w.lockstep.hosts.newEntry(s.host)
	s.through = s.host.entered.batch == w.moment.batch && s.host.entered.pass < w.moment.pass
	if s.whole {
		names = slices.Concat(names, entry.ownNames())
		s.groups = s.host.groups()
	}
	s.values = map[string]value.Value{}
	for _, name := range names {
		_, seen := s.values[name]
		if !seen && w.wants(s, name) {
			s.names = append(s.names, name)
			s.values[name] = entry.current(name)
		}
	}
	w.snapshots = append(w.snapshots, s)
}

// wants spares the last wave from fetching stored facts that nobody has read.
func (w *watch) wants(s *snapshot, name string) bool {
	return w.followed || w.lockstep.reads.anyOf(s.readsOf(name))
}

// end notes what has changed, and returns an error if an earlier wave has read any of it too soon.
func (w *watch) end() (misread error) {
	if w == nil {
		return nil
	}
	l := w.lockstep
	for _, s := range w.snapshots {
		// A host that has only now been added to the inventory has a new record.
		s.host = l.hosts.get(s.host.name)
		changes := w.changes(s)
		var moved []string
		if s.whole {
			moved = symmetricDifference(s.groups, s.host.groups())
		}
		if misread == nil && (s.own || !l.free) {
			misread = l.reads.check(w.moment.at, s, changes, moved)
		}
		w.keep(s, changes, moved)
	}
	return misread
}

func (w *watch) changes(s *snapshot) (changes []change) {
	entry := w.lockstep.hosts.newEntry(s.host)
	names := s.names
	if s.whole {
		for _, name := range entry.ownNames() {
			if _, seen := s.values[name]; !seen && w.wants(s, name) {
				names = append(names, name)
			}
		}
	}
	for _, name := range names {
		if before := s.values[name]; !sameValue(before, entry.current(name)) {
			changes = append(changes, change{passPoint: w.moment, name: name, before: before})
		}
	}
	return changes
}

// keep stores what later waves need, to see the host as it was and to be refused what they would change.
func (w *watch) keep(s *snapshot, changes []change, moved []string) {
	if !w.followed {
		return
	}
	l, at := w.lockstep, w.moment.at
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(at) > 0 {
		s.host.history = append(s.host.history, changes...)
		l.groups.move(w.moment, s.host.name, moved)
	}
	if w.foretells && s.own {
		for _, c := range changes {
			l.assign(c.name, assignment{at: at})
		}
		l.groups.join(at, moved...)
	}
}

// current returns a variable or a fact as it is now, whatever the waves are. That is nil if it is undefined.
func (e hostEntry) current(name string) value.Value {
	if key, isFact := strings.CutPrefix(name, factPrefix); isFact {
		v, _ := e.host.store.Facts().Get(key)
		return v
	}
	v, _ := e.variables.Lookup(name)
	return v
}

// ownNames leaves out the variables that only gather others.
func (e hostEntry) ownNames() []string {
	return slices.DeleteFunc(e.variables.Names(),
		func(name string) bool { return name == "groups" || name == factsName })
}

// groups lists those that hold the host, with all.
func (h *host) groups() (names []string) {
	if h.listed == nil {
		return nil
	}
	value.EachScalar(h.listed.GroupNames(), func(name string) { names = append(names, name) })
	return append(names, "all")
}

// symmetricDifference returns what is in only one of two lists.
func symmetricDifference(a, b []string) []string {
	inBoth := func(name string) bool { return slices.Contains(a, name) && slices.Contains(b, name) }
	return slices.DeleteFunc(slices.Concat(a, b), inBoth)
}

// sameValue is stricter than [value.Equal], to which 1 and true are the same, and it also compares templates.
func sameValue(a, b value.Value) bool {
	if a == nil || b == nil || a.Kind() != b.Kind() {
		return a == nil && b == nil
	}
	switch a := a.(type) {
	case value.List:
		b, isList := b.(value.List)
		return isList && slices.EqualFunc(a, b, sameValue)
	case *value.Map:
		b, isMap := b.(*value.Map)
		return isMap && (a == b || slices.EqualFunc(a.Entries(), b.Entries(), sameEntry))
	case *jinja.Template:
		b, isTemplate := b.(*jinja.Template)
		return isTemplate && a.Source() == b.Source()
	}
	if a.Kind() == value.KindOpaque {
		return reflect.DeepEqual(a, b) // Dates and vaults, whose types == may not be able to compare.
	}
	return value.Equal(a, b)
}

func sameEntry(a, b value.Entry) bool { return sameValue(a.Key, b.Key) && sameValue(a.Value, b.Value) }
