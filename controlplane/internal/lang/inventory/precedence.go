package inventory

import "github.com/musterfleet/muster/proto/value"

// usualPrecedence is the order of the variables of groups, the weakest first, by the names of ansible.cfg.
var usualPrecedence = []string{
	"all_inventory", "groups_inventory", "all_plugins_inventory", "all_plugins_play",
	"groups_plugins_inventory", "groups_plugins_play",
}

// groupLayers returns the variables that some groups give a host, the weakest first. Dirs are those of
// [Inventory.varsDirs], or the first of them.
func (inv *Inventory) groupLayers(groups []*group, dirs []*varsDir) (layers []*value.Map) {
	all := []*group{inv.all}
	ofSources := min(len(inv.sourceDirs), len(dirs))
	besideSources, besidePlaybooks := dirs[:ofSources], dirs[ofSources:]
	precedence := inv.loader.Precedence
	if precedence == nil {
		precedence = usualPrecedence
	}
	for _, name := range precedence {
		switch name {
		case "all_inventory":
			layers = append(layers, &inv.all.vars)
		case "groups_inventory":
			for _, g := range groups {
				layers = append(layers, &g.vars)
			}
		case "all_plugins_inventory":
			layers = appendFromDirs(layers, all, besideSources)
		case "all_plugins_play":
			layers = appendFromDirs(layers, all, besidePlaybooks)
		case "groups_plugins_inventory":
			layers = appendFromDirs(layers, groups, besideSources)
		case "groups_plugins_play":
			layers = appendFromDirs(layers, groups, besidePlaybooks)
		}
	}
	return layers
}

func appendFromDirs(layers []*value.Map, groups []*group, dirs []*varsDir) []*value.Map {
	for _, dir := range dirs {
		for _, from := range dir.sources {
			for _, g := range groups {
				layers = append(layers, from.groups[g.name])
			}
		}
	}
	return layers
}
