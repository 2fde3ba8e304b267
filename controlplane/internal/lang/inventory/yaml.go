package inventory

import (
	"cmp"
	"context"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

func (r reader) readYAML(ctx context.Context, file *source.File) error {
	root, err := yaml.Parse(file)
	if err != nil {
		return err
	}
	if plugin := root.Get("plugin"); plugin.IsText() && isConstructed(plugin.Text) {
		return r.readConstructed(root)
	} else if plugin.IsText() {
		return r.readWithPlugin(ctx, plugin)
	}
	groups, err := pairsOf(root, "an inventory", "all: {hosts: {web1: }}")
	if err != nil {
		return err
	}
	for _, pair := range groups {
		if err := r.readYAMLGroup(pair); err != nil {
			return err
		}
	}
	return nil
}

func pairsOf(n *yaml.Node, what, example string) ([]yaml.Pair, error) {
	if n.IsNull() {
		return nil, nil
	}
	if n.Kind != yaml.Mapping {
		return nil, source.Errorf(n.Pos, "%s must be a map", what).WithHint("for example: " + example)
	}
	return n.Pairs, nil
}

// namedIn is pairsOf for hosts and children, where one name may stand alone.
func namedIn(section yaml.Pair) ([]yaml.Pair, error) {
	if section.Value.IsText() {
		return []yaml.Pair{{Key: section.Value}}, nil
	}
	return pairsOf(section.Value, section.Key.Text, section.Key.Text+": {first: , second: }")
}

func (r reader) readYAMLGroup(definition yaml.Pair) error {
	if definition.Key.Text == "" {
		return source.At(definition.Key.Pos, errNamelessGroup)
	}
	g := r.group(definition.Key.Text)
	sections, err := pairsOf(definition.Value, "the group "+g.name, g.name+": {hosts: {web1: }}")
	if err != nil {
		return err
	}
	for _, section := range sections {
		switch key := section.Key; key.Text {
		case "hosts":
			err = r.readYAMLHosts(g, section)
		case "vars":
			err = r.readYAMLVars(g, section.Value)
		case "children":
			err = r.readYAMLChildren(g, section)
		default:
			hint := cmp.Or(suggest.Hint(key.Text, groupKeys), "a group has only hosts, vars and children")
			r.loader.Warn(
				source.Errorf(key.Pos, "skipping the key %q in group %q", key.Text, g.name).WithHint(hint).Error())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var groupKeys = []string{"hosts", "vars", "children"}

func (r reader) readYAMLHosts(g *group, section yaml.Pair) error {
	hosts, err := namedIn(section)
	if err != nil {
		return err
	}
	for _, host := range hosts {
		if !host.Key.IsText() {
			return source.Errorf(host.Key.Pos, "Host pattern %s must be a string", host.Key.Text).
				WithHint("put quotes around it")
		}
		vars := value.Value(nil)
		ok := true
		if !host.Value.IsNull() {
			vars = r.loader.Decoder.Value(host.Value)
			ok = host.Value.Kind == yaml.Mapping || !value.Truthy(vars)
		}
		if !ok {
			return source.Errorf(host.Value.Pos, "the variables of host %q must be a map", host.Key.Text).
				WithHint("for example: " + host.Key.Text + ": {ansible_host: 192.0.2.1}")
		}
		named, _ := vars.(*value.Map)
		if err := r.addHosts(g, host.Key.Text, named); err != nil {
			return source.At(host.Key.Pos, err)
		}
	}
	return nil
}

func (r reader) readYAMLVars(g *group, section *yaml.Node) error {
	vars, err := pairsOf(section, "vars", "vars: {port: 80}")
	if err != nil {
		return err
	}
	for _, pair := range vars {
		decoder := r.loader.Decoder
		if pair.Key.Text == priorityVar {
			decoder = yaml.Decoder{}
		}
		if err := g.setVar(pair.Key.Text, decoder.Value(pair.Value)); err != nil {
			return source.At(pair.Value.Pos, err)
		}
	}
	return nil
}

func (r reader) readYAMLChildren(g *group, section yaml.Pair) error {
	children, err := namedIn(section)
	if err != nil {
		return err
	}
	for _, child := range children {
		if err := r.readYAMLGroup(child); err != nil {
			return err
		}
		if _, err := g.addChild(r.group(child.Key.Text)); err != nil {
			return source.At(child.Key.Pos, err)
		}
	}
	return nil
}
