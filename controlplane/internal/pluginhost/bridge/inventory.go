package bridge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value"
)

// nativeSources are the inventory plugins whose work muster does itself.
var nativeSources = []string{"host_list", "script", "auto", "yaml", "ini", "toml", "constructed"}

// Inventories implements [inventory.Plugins] for one inventory and its refreshes.
type Inventories struct {
	Bridge *Bridge
	// Ctx bounds the vars plugins, which are asked as the inventory changes.
	Ctx context.Context
	// Extra holds the variables of -e.
	Extra   *value.Map
	Sources []string
	// Fresh has the plugins pass over their caches.
	Fresh atomic.Bool
	// Record, if set, may answer for a plugin in place of run, as [inventory.Loader.RunScript] does.
	Record func(command string, run func() ([]byte, error)) ([]byte, error)
}

// InventoryPlugins leaves out those that a file must name, since it does.
func (i *Inventories) InventoryPlugins() []string {
	return slices.DeleteFunc(slices.Clone(i.Bridge.options.Settings.Plugins.Inventory), func(name string) bool {
		found, _ := i.Bridge.findPlugin("inventory", name) // As in Ansible, one that is missing is passed over.
		return slices.Contains(nativeSources, ansiblename.Short(name)) || found.path == ""
	})
}

// ask has a rollout keep the answer, so that a resumed run sees the same.
func (i *Inventories) ask(ctx context.Context, kind, plugin, about string, details *value.Map) (*value.Map, error) {
	talk := i.Bridge.converse(nil)
	run := func() ([]byte, error) {
		wire, err := talk.encode(decrypted(details), true)
		if err == nil {
			wire, err = talk.runEncoded(ctx, kind, plugin, wire)
		}
		if err != nil {
			return nil, fmt.Errorf("the %s plugin %s failed: %w", kind, plugin, err)
		}
		return value.JSONFormat{ASCII: true}.Append(nil, wire), nil
	}
	record := i.Record
	if record == nil {
		record = func(_ string, run func() ([]byte, error)) ([]byte, error) { return run() }
	}
	text, err := record(kind+" plugin "+plugin+" "+about, run)
	if err != nil {
		return nil, err
	}
	wire, err := value.ParseJSON(text)
	answer, _ := talk.decode(wire).(*value.Map)
	return answer, err
}

// decrypted leaves nothing that Python would have to ask for. What cannot be opened becomes null.
func decrypted(v value.Value) value.Value {
	return value.MapLeaves(v, func(leaf value.Value) value.Value {
		lazy, isLazy := leaf.(jinja.Lazy)
		if !isLazy {
			return leaf
		}
		forced, err := lazy.Force()
		if err != nil {
			return value.Null{}
		}
		return forced
	})
}

// ReadSource implements [inventory.Plugins].
func (i *Inventories) ReadSource(
	ctx context.Context, name, path string, known inventory.Listing,
) (*inventory.Listing, error) {
	plugin, err := i.Bridge.needPlugin("inventory", name)
	if err != nil {
		return nil, err
	}
	details := value.NewMap(5).
		Set("source", value.Text(path)).
		Set("known", listingAsValue(known)).
		Set("cache", value.Bool(!i.Fresh.Load())).
		Set("extra_vars", i.Extra.Clone()).
		Set("earlier_sources", value.Texts(i.Sources))
	answer, err := i.ask(ctx, "inventory", plugin.name, path, details)
	if answer == nil || err != nil {
		return nil, err
	}
	return listingOf(answer), nil
}

func listingAsValue(listing inventory.Listing) *value.Map {
	groups, hosts := value.List{}, value.List{}
	for _, g := range listing.Groups {
		groups = append(groups, value.List{value.Text(g.Name), g.Vars, value.Texts(g.Hosts), value.Texts(g.Children)})
	}
	for _, h := range listing.Hosts {
		hosts = append(hosts, value.List{value.Text(h.Name), h.Vars})
	}
	return value.NewMap(2).Set("groups", groups).Set("hosts", hosts)
}

func listingOf(answer *value.Map) *inventory.Listing {
	listing := &inventory.Listing{}
	groups, _ := answer.Get("groups")
	for _, item := range oneOrMore(groups) {
		parts, _ := item.(value.List)
		variables, _ := at(parts, 1).(*value.Map)
		listing.Groups = append(listing.Groups, inventory.ListedGroup{
			Name: value.String(at(parts, 0)), Vars: variables, Hosts: texts(at(parts, 2)), Children: texts(at(parts, 3)),
		})
	}
	hosts, _ := answer.Get("hosts")
	for _, item := range oneOrMore(hosts) {
		parts, _ := item.(value.List)
		variables, _ := at(parts, 1).(*value.Map)
		listing.Hosts = append(listing.Hosts, inventory.ListedHost{Name: value.String(at(parts, 0)), Vars: variables})
	}
	return listing
}

// VarsPlugins implements [inventory.Plugins]. As in Ansible, those that need no enabling come first, by name, and
// the others in the order of the setting.
func (i *Inventories) VarsPlugins() (names []string, err error) {
	b := i.Bridge
	local := b.plugins().named["vars"]
	enabled := b.options.Settings.Plugins.Vars
	for _, name := range slices.Sorted(maps.Keys(local)) {
		if !requiresEnabling.MatchString(b.source(local[name])) {
			names = append(names, name)
		}
	}
	for _, name := range enabled {
		name = strings.TrimPrefix(name, legacy)
		if ansiblename.Short(name) == inventory.FilesPlugin {
			name = inventory.FilesPlugin
		} else if _, err := b.needPlugin("vars", name); err != nil {
			return nil, fmt.Errorf("vars_plugins_enabled: %w", err)
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// ReadVars implements [inventory.Plugins].
func (i *Inventories) ReadVars(name string, question inventory.VarsQuestion) (groups, hosts *value.Map, err error) {
	b := i.Bridge
	plugin, err := b.needPlugin("vars", name)
	if err != nil {
		return nil, nil, err
	}
	enabled := b.options.Settings.Plugins.Vars
	details := value.NewMap(8).
		Set("directory", value.Text(question.Directory)).
		Set("basedir", value.Text(cmp.Or(b.options.PlaybookDir, question.Directory))).
		Set("beside_inventory", value.Bool(question.BesideInventory)).
		Set("enabled", value.Bool(slices.Contains(enabled, name) || slices.Contains(enabled, legacy+name))).
		Set("groups", value.Texts(question.Groups)).
		Set("hosts", value.Texts(question.Hosts)).
		Set("implicit", value.Texts(question.Implicit)).
		Set("known", listingAsValue(question.Known))
	about := fmt.Sprintf("%s %.200q %.200q", question.Directory,
		strings.Join(question.Groups, ","), strings.Join(question.Hosts, ","))
	answer, err := i.ask(i.Ctx, "vars", plugin.name, about, details)
	if givesSecrets("vars", plugin.name) {
		for _, e := range slices.Concat(answer.Map("groups").Entries(), answer.Map("hosts").Entries()) {
			registerFetched(b.options.Secrets, "", untrusted(e.Value))
		}
	}
	return answer.Map("groups"), answer.Map("hosts"), err
}
