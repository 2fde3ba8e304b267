package inventory

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// constructedOptions are those of a `plugin: constructed` source, which derives
// variables and groups from what the sources before it gave.
type constructedOptions struct {
	Plugin           string       `arg:"plugin"`
	Strict           bool         `arg:"strict"`
	LeadingSeparator bool         `arg:"leading_separator" default:"true"`
	UseVarsFiles     bool         `arg:"use_vars_plugins"`
	UseExtraVars     *bool        `arg:"use_extra_vars"`
	Compose          *value.Map   `arg:"compose"`
	Groups           *value.Map   `arg:"groups"`
	KeyedGroups      []keyedGroup `arg:"keyed_groups"`
}

type keyedGroup struct {
	Key               string  `arg:"key,required"`
	Prefix            string  `arg:"prefix"`
	Separator         string  `arg:"separator" default:"_"`
	Parent            string  `arg:"parent_group"`
	Default           *string `arg:"default_value" exclusive:"empty"`
	TrailingSeparator *bool   `arg:"trailing_separator" exclusive:"empty"`
}

type construction struct {
	reader
	constructedOptions
	root        *yaml.Node
	expressions map[*yaml.Node]Expression
}

func (r reader) readConstructed(root *yaml.Node) error {
	options, err := value.Decode[constructedOptions]("constructed", yaml.Decoder{}.Value(root).(*value.Map), nil)
	if err != nil {
		return source.At(root.Pos, err)
	}
	c := construction{r, options, root, map[*yaml.Node]Expression{}}
	if options.UseVarsFiles {
		if err := r.readVars(r.hostOrder); err != nil {
			return err
		}
	}
	for _, h := range r.hostOrder {
		if err := c.apply(h); err != nil {
			return err
		}
	}
	return nil
}

// evaluate returns nil for an expression that fails, unless the source is strict.
func (c construction) evaluate(n *yaml.Node, h *Host) (value.Value, error) {
	if c.expressions[n] == nil {
		c.expressions[n] = c.loader.Compile(n.Text, n.Pos)
	}
	var dirs []*varsDir
	if c.UseVarsFiles {
		dirs = c.sourceDirs
	}
	inline := h.resolve(dirs)
	variables := inline.merged().Set("inventory_hostname", value.Text(h.Name)).Set("group_names", inline.groupNames)
	if *cmp.Or(c.UseExtraVars, &c.loader.UseExtraVars) {
		variables.Update(c.loader.Extra)
	}
	v, err := c.expressions[n](variables)
	if err != nil && !c.Strict {
		return nil, nil
	}
	return v, err
}

func (c construction) apply(h *Host) error {
	for _, name := range c.Compose.Names() {
		if v, err := c.evaluate(c.root.Get("compose").Get(name), h); err != nil {
			return err
		} else if v != nil {
			h.setVars(value.NewMap(1).Set(name, v))
		}
	}
	for _, name := range c.Groups.Names() {
		if v, err := c.evaluate(c.root.Get("groups").Get(name), h); err != nil {
			return err
		} else if value.Truthy(v) {
			c.group(safeName(name)).addHost(h)
		}
	}
	for i, keyed := range c.KeyedGroups {
		n := c.root.Get("keyed_groups").Items[i].Get("key")
		key, err := c.evaluate(n, h)
		if err == nil {
			err = c.joinKeyed(h, keyed, key)
		}
		if err != nil {
			return source.At(n.Pos, err)
		}
	}
	return nil
}

func (c construction) joinKeyed(h *Host, keyed keyedGroup, key value.Value) error {
	prefix := keyed.Prefix + keyed.Separator
	if keyed.Prefix == "" && !c.LeadingSeparator {
		prefix = ""
	}
	for _, name := range keyed.names(key) {
		g := c.group(safeName(prefix + name))
		g.addHost(h)
		if keyed.Parent == "" {
			continue
		}
		if _, err := c.group(safeName(keyed.Parent)).addChild(g); err != nil {
			return err
		}
	}
	return nil
}

// names gives one for a scalar, and one for each item of a list or a map.
func (k keyedGroup) names(key value.Value) (names []string) {
	fallback := *cmp.Or(k.Default, new(""))
	switch key := key.(type) {
	case nil:
	case value.List:
		for _, item := range key {
			names = append(names, cmp.Or(value.String(item), fallback))
		}
	case *value.Map:
		for name := range key.All() {
			if text := cmp.Or(key.Text(name), fallback); text != "" || *cmp.Or(k.TrailingSeparator, new(true)) {
				name += k.Separator + text
			}
			names = append(names, name)
		}
	default:
		if value.Truthy(key) {
			names = []string{value.String(key)}
		} else if k.Default != nil {
			names = []string{fallback}
		}
	}
	return names
}

var unsafeInName = regexp.MustCompile(`^[0-9]|[^\pL\pN_]`)

func safeName(name string) string { return unsafeInName.ReplaceAllString(name, "_") }

func isConstructed(plugin string) bool {
	return strings.TrimPrefix(plugin, "ansible.builtin.") == "constructed"
}
