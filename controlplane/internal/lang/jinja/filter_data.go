package jinja

import (
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/jmespath"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

func dataFilters() []spec {
	const json = "indent? sort_keys? ensure_ascii? separators? vault_to_text? preprocess_unsafe? check_circular?"
	const yaml = "indent? width? sort_keys? default_flow_style? default_style? allow_unicode? explicit_start? explicit_end?"
	return []spec{
		{
			"to_json",
			json,
			deep,
			func(c *call) value.Value { return toJSON(c, value.Null{}, false) },
			"Writes JSON on one line.",
		},
		{
			"to_nice_json",
			json,
			deep,
			func(c *call) value.Value { return toJSON(c, value.Int(4), true) },
			"Writes indented JSON with sorted keys.",
		},
		{"tojson", "indent?", deep, htmlSafeJSON, "Writes JSON that is safe inside HTML."},
		{"from_json", "", deep, fromJSON, "Reads JSON."},
		{
			"to_yaml",
			yaml,
			deep,
			func(c *call) value.Value { return toYAML(c, 2, value.Null{}) },
			"Writes compact YAML.",
		},
		{
			"to_nice_yaml",
			yaml,
			deep,
			func(c *call) value.Value { return toYAML(c, 4, value.Bool(false)) },
			"Writes YAML with one item a line.",
		},
		{"from_yaml", "", deep, fromYAML, "Reads a YAML document."},
		{"from_yaml_all", "", deep, fromYAMLAll, "Reads several YAML documents into a list."},
		{
			"pprint",
			"",
			deep,
			func(c *call) value.Value { return value.Text(value.Repr(c.in)) },
			"Spells a value as Python source.",
		},
		{"json_query", "expr", partial, jsonQuery, "Selects from data with a JMESPath expression."},
	}
}

func (c *call) jsonFormat(indent value.Value, sortKeys bool) value.JSONFormat {
	format := value.JSONFormat{Multiline: !value.IsNull(indent), SortKeys: sortKeys, ASCII: true}
	if isText(indent) {
		format.Indent = c.str(indent)
	} else if format.Multiline {
		format.Indent = strings.Repeat(" ", int(max(0, min(c.number(indent), 100))))
	}
	return format
}

func toJSON(c *call, indent value.Value, sortKeys bool) value.Value {
	format := c.jsonFormat(c.or(0, indent), c.flag(1, sortKeys))
	format.ASCII = c.flag(2, true)
	if c.given(3) {
		separators := c.texts(c.unforced(c.args[3]))
		if len(separators) != 2 {
			return c.fail("%s needs two separators: between items, and after a key", c.builtin.name)
		}
		format.ItemSeparator = separators[0]
		format.KeySeparator = separators[1]
	}
	return value.Text(format.Append(nil, c.plain(c.in)))
}

func htmlSafeJSON(c *call) value.Value {
	text := string(c.jsonFormat(c.or(0, value.Null{}), true).Append(nil, c.plain(c.in)))
	return markup(strings.NewReplacer("<", `\u003c`, ">", `\u003e`, "&", `\u0026`, "'", `\u0027`).Replace(text))
}

func fromJSON(c *call) value.Value {
	v, err := value.ParseJSON([]byte(strings.TrimPrefix(c.mustBeText(c.in), "\ufeff")))
	if err != nil {
		return c.fail("from_json cannot read its input: %v", err)
	}
	return v
}

func toYAML(c *call, indent int, flow value.Value) value.Value {
	format := yaml.Format{
		Indent: c.integer(0, indent), SortKeys: c.flag(2, true), ASCII: !c.flag(5, true),
		ExplicitStart: c.flag(6, false), ExplicitEnd: c.flag(7, false), Anchored: c.sharing.counts,
	}
	if c.given(1) {
		format.Width = int(min(c.number(c.args[1]), maxText))
	}
	flow = c.or(3, flow)
	if c.truth(flow) {
		format.Flow = yaml.FlowAlways
	} else if !value.IsNull(flow) {
		format.Flow = yaml.FlowNever
	}
	if style := c.choice(4, "", `"`, "'", "|", ">"); style != "" {
		format.Style = style[0]
	}
	return value.Text(format.Emit(c.reduce(c.in, asPrinted)))
}

func (c *call) yamlDocuments() value.List {
	// The input may be a secret, so no error may quote from it.
	documents, err := yaml.ParseAll(&source.File{Path: "input", Text: c.bytes(), Confidential: true})
	if err != nil {
		c.fail("%s cannot read its %v", c.builtin.name, err)
	}
	return mapItems(documents, yaml.Decoder{}.Value)
}

func fromYAML(c *call) value.Value {
	if !isText(c.in) {
		return c.in
	}
	documents := c.yamlDocuments()
	if len(documents) > 1 {
		return c.failHint("use from_yaml_all", "from_yaml found more than one document")
	}
	return append(documents, value.Null{})[0]
}

func fromYAMLAll(c *call) value.Value {
	if value.IsNull(c.in) {
		return value.List{}
	} else if !isText(c.in) {
		return c.in
	}
	return c.yamlDocuments()
}

func jsonQuery(c *call) value.Value {
	found, err := jmespath.Search(c.text(0, ""), c.reducePartly(c.in, asPlain))
	if IsUnknowable(err) {
		c.abort(err)
	}
	if err != nil {
		return c.fail("json_query: %v", err)
	}
	return found
}
