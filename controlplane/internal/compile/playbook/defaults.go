package playbook

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

// configured lets ansible.cfg stand in for the keywords that nothing has set.
func (u *unit) configured(in Inherited) Inherited {
	b := u.Behaviour
	for slot, v := range map[**Setting]value.Value{
		&in.AnyErrorsFatal: value.Bool(b.AnyErrorsFatal), &in.NoLog: value.Bool(b.NoLog),
		&in.Timeout: value.Float(b.TaskTimeout),
	} {
		if *slot == nil && value.Truthy(v) {
			*slot = &Setting{Value: v}
		}
	}
	if b.Debugger {
		in.Debugger = cmp.Or(in.Debugger, DebugFailed)
	}
	return in
}

// groupPrefix starts the keys of module_defaults that name an action group.
const groupPrefix = "group/"

func (u *unit) moduleDefaults(n *yaml.Node, at place) map[string]*yaml.Node {
	defaults := map[string]*yaml.Node{}
	maps.Copy(defaults, at.moduleDefaults)
	for _, item := range oneOrMore(n) {
		for _, pair := range u.pairs(item, "module_defaults") {
			name := catalog.OwnName(pair.Key.Text)
			if group, ok := strings.CutPrefix(name, groupPrefix); ok {
				for _, member := range u.actionGroup(pair.Key, group, at, map[string]bool{}) {
					defaults[groupPrefix+catalog.OwnName(member)] = pair.Value
				}
				continue
			}
			if entry, _ := u.findEntry(pair.Key.Text, at); entry != nil {
				name = entry.Name
			} else if _, custom := u.findResource(name, at); !custom {
				u.warnings = append(
					u.warnings,
					source.Errorf(pair.Key.Pos, "module_defaults names %q, which muster does not have", pair.Key.Text).
						WithHint(suggest.Hint(name, u.Catalog.Names())),
				)
			}
			defaults[name] = pair.Value
		}
	}
	return defaults
}

// olderGroups gives the collections of the groups that once needed none.
var olderGroups = map[string]string{
	"aws":    "amazon.aws.aws",
	"azure":  "azure.azcollection.azure",
	"gcp":    "google.cloud.gcp",
	"k8s":    "kubernetes.core.k8s",
	"docker": "community.docker.docker",
	"os":     "openstack.cloud.os",
	"acme":   "community.crypto.acme",
	"vmware": "community.vmware.vmware",
}

// actionGroup lists the members of a group in a collection's meta/runtime.yml.
func (u *unit) actionGroup(key *yaml.Node, name string, at place, seen map[string]bool) (members []string) {
	extending := len(seen) > 0
	for _, full := range catalog.Candidates(name, at.Collections) {
		full = cmp.Or(olderGroups[full], full)
		dir, collection, short, installed := u.inCollection(full, "meta")
		if seen[full] {
			return nil
		} else if !installed {
			continue
		}
		runtime, err := u.Files.Document(filepath.Join(dir, "runtime.yml"))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			u.fail(key.Pos, err)
		}
		group := runtime.Get("action_groups").Get(short)
		seen[full] = true
		if group == nil {
			continue
		}
		for _, item := range group.Items {
			for _, other := range u.words(item.Get("metadata").Get("extend_group"), "extend_group") {
				members = append(
					members,
					u.actionGroup(key, other, place{Inherited: Inherited{Collections: []string{collection}}}, seen)...)
			}
			if item.IsText() {
				members = append(members, catalog.Candidates(item.Text, []string{collection})[0])
			}
		}
		return members
	}
	// A group that only extends this one does without it, as in Ansible.
	if extending {
		return nil
	}
	u.failf(key.Pos, "no installed collection has the action group %q", name).
		hint("install it with `muster galaxy install`")
	return nil
}

// defaultsOf lays a module's own defaults over those of its group.
func (u *unit) defaultsOf(entry *catalog.Entry, at place) (defaults *value.Map) {
	for _, n := range []*yaml.Node{at.moduleDefaults[groupPrefix+entry.Name], at.moduleDefaults[entry.Name]} {
		if len(u.pairs(n, "the defaults of "+entry.Name)) > 0 {
			defaults = defaults.Clone().Update(u.decode(n).(*value.Map))
		}
	}
	ofManagers := &value.Map{}
	for _, name := range entry.Managers {
		if own := u.defaultsOf(&catalog.Entry{Name: name}, at); own != nil {
			ofManagers.Set(name, own)
		}
	}
	if ofManagers.Len() > 0 {
		defaults = defaults.Clone().Set("_defaults", ofManagers)
	}
	return defaults
}

// Strategies lists the values of the `strategy` keyword.
func Strategies() []string { return []string{"linear", "free", "host_pinned"} }

// strategy also takes Mitogen's names, which only make Ansible faster, and debug, which is linear under the debugger.
func (u *unit) strategy(n *yaml.Node, play source.Pos, at *place) *Setting {
	s := cmp.Or(u.setting(n), &Setting{Value: value.Text(cmp.Or(u.Behaviour.Strategy, "linear")), Pos: play})
	name, literal := s.Literal()
	if !literal {
		return s
	}
	name = strings.TrimPrefix(ansiblename.Short(name), "mitogen_")
	if name == "debug" {
		name = "linear"
		at.Debugger = cmp.Or(at.Debugger, DebugFailed)
	}
	if !slices.Contains(Strategies(), name) {
		u.choice(&yaml.Node{Pos: s.Pos, Text: name}, "strategy", Strategies()...)
	}
	return &Setting{Value: value.Text(name), Pos: s.Pos}
}
