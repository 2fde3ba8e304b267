package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/BurntSushi/toml"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

func (r reader) readTOML(file *source.File) error {
	var document map[string]any
	meta, err := toml.Decode(file.Text, &document)
	pos := source.Pos{File: file}
	if bad, ok := errors.AsType[toml.ParseError](err); ok {
		pos.Line = bad.Position.Line
		pos.Column = bad.Position.Col
		if file.Confidential {
			return source.Errorf(pos, "this is not valid TOML")
		}
		return source.Errorf(pos, "this is not valid TOML: %s", bad.Message)
	}
	if err != nil {
		return source.At(pos, err)
	}
	groups := newTOMLOrder(meta).table(nil, document)
	for name, definition := range groups.All() {
		if err := r.readTOMLGroup(name, definition, pos); err != nil {
			return source.At(pos, err)
		}
	}
	return nil
}

func (r reader) readTOMLGroup(name string, definition value.Value, pos source.Pos) error {
	sections, isTable := definition.(*value.Map)
	switch {
	case name == "":
		return errNamelessGroup
	case !isTable:
		return source.Errorf(pos, "the group %q must be a table", name).WithHint("for example: [web.hosts.web1]")
	}
	g := r.group(name)
	for key, section := range sections.All() {
		var err error
		switch key {
		case "hosts":
			err = r.readTOMLHosts(g, section, pos)
		case "vars":
			err = r.readTOMLVars(g, section, pos)
		case "children":
			err = r.readTOMLChildren(g, section)
		default:
			hint := cmp.Or(suggest.Hint(key, groupKeys), "a group has only hosts, vars and children")
			r.loader.Warn(source.Errorf(pos, "skipping the key %q in group %q", key, name).WithHint(hint).Error())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r reader) readTOMLHosts(g *group, section value.Value, pos source.Pos) error {
	hosts, isTable := section.(*value.Map)
	if !isTable {
		return fmt.Errorf("the hosts of group %q must be a table, such as hosts = {web1 = {}}", g.name)
	}
	for pattern, variables := range hosts.All() {
		named, isTable := r.trust(variables, pos).(*value.Map)
		if !isTable {
			return fmt.Errorf("the variables of host %q must be a table", pattern)
		}
		if err := r.addHosts(g, pattern, named); err != nil {
			return err
		}
	}
	return nil
}

func (r reader) readTOMLVars(g *group, section value.Value, pos source.Pos) error {
	variables, isTable := section.(*value.Map)
	if !isTable {
		return fmt.Errorf("the vars of group %q must be a table", g.name)
	}
	for name, v := range variables.All() {
		if name != priorityVar {
			v = r.trust(v, pos)
		}
		if err := g.setVar(name, v); err != nil {
			return err
		}
	}
	return nil
}

func (r reader) readTOMLChildren(g *group, section value.Value) error {
	children, isList := section.(value.List)
	if !isList {
		return fmt.Errorf(`the children of group %q must be a list, such as children = ["web"]`, g.name)
	}
	for _, child := range children {
		if value.String(child) == "" {
			return errNamelessGroup
		}
		if _, err := g.addChild(r.group(value.String(child))); err != nil {
			return err
		}
	}
	return nil
}

// tomlOrder gives each key its place in the file, which Go's maps lose. The order of hosts is that of a run.
type tomlOrder map[string]int

func newTOMLOrder(meta toml.MetaData) tomlOrder {
	order := tomlOrder{}
	for _, key := range meta.Keys() {
		// A header such as [web.hosts.web1] is the first mention of web too.
		for length := range len(key) {
			name := key[:length+1].String()
			if _, seen := order[name]; !seen {
				order[name] = len(order)
			}
		}
	}
	return order
}

func (o tomlOrder) table(path toml.Key, table map[string]any) *value.Map {
	below := func(key string) toml.Key { return append(slices.Clip(path), key) }
	places := make(map[string]int, len(table))
	for key := range table {
		places[key] = o[below(key).String()]
	}
	byPlace := func(a, b string) int { return cmp.Or(places[a]-places[b], cmp.Compare(a, b)) }
	m := value.NewMap(len(table))
	for _, key := range slices.SortedFunc(maps.Keys(table), byPlace) {
		m.Set(key, o.value(below(key), table[key]))
	}
	return m
}

func (o tomlOrder) value(path toml.Key, decoded any) value.Value {
	list := value.List{}
	switch v := decoded.(type) {
	case map[string]any:
		return o.table(path, v)
	case []map[string]any:
		for _, item := range v {
			list = append(list, o.table(path, item))
		}
		return list
	case []any:
		for _, item := range v {
			list = append(list, o.value(path, item))
		}
		return list
	case bool:
		return value.Bool(v)
	case int64:
		return value.Int(v)
	case float64:
		return value.Float(v)
	case time.Time:
		return tomlTime(v)
	}
	return value.Text(fmt.Sprint(decoded))
}

// tomlTime makes a date as YAML would, or text of a time of day. The library tells which it is by the name of its zone.
func tomlTime(t time.Time) value.Value {
	zoneless := time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), time.UTC)
	switch t.Location().String() {
	case "time-local":
		return value.Text(t.Format("15:04:05.999999"))
	case "date-local":
		return yaml.Timestamp{Time: zoneless, DateOnly: true}
	case "datetime-local":
		return yaml.Timestamp{Time: zoneless}
	}
	return yaml.Timestamp{Time: t, Zoned: true}
}
