package jinja

import (
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// Marked text says where it came from, and is ordinary text in every other way.
// Whatever hands the value on keeps the mark, and whatever builds text makes a
// [value.Text]. The wire has no room for a mark, so no node or plugin can give one.

// Trusted is text that the project's author wrote, with no template in it unless it is the key of a map.
// `when: "{{ name }}"` takes it for a condition.
type Trusted struct {
	Text string
	// Pos is where errors in the condition point. It is not kept in the journal.
	Pos source.Pos
}

// Kind implements [value.Value].
func (Trusted) Kind() value.Kind { return value.KindText }

func (t Trusted) String() string { return t.Text }

// Vaulted is the plain text of a !vault value. It is not trusted.
type Vaulted string

// Kind implements [value.Value].
func (Vaulted) Kind() value.Kind { return value.KindText }

func (v Vaulted) String() string { return string(v) }

// Dated is a date that has left a template. It is text in ISO 8601 to all but the next template.
type Dated string

// Kind implements [value.Value].
func (Dated) Kind() value.Kind { return value.KindText }

func (d Dated) String() string { return string(d) }

func (d Dated) revive() value.Value {
	if t := yaml.ParseTimestamp(string(d)); t != nil {
		return t
	}
	return value.Text(d)
}

// Trust returns what the project's author wrote as a [*Template], or as [Trusted] when there is nothing to render.
func Trust(text string, pos source.Pos) value.Value {
	if holdsTemplate(text) {
		return Defer(text, pos)
	}
	return Trusted{Text: text, Pos: pos}
}

// TrustKey returns the key of a map as the project's author wrote it. A template stays text, until [WakeKeys].
func TrustKey(text string, pos source.Pos) value.Value {
	if holdsTemplate(text) {
		return Trusted{Text: text, Pos: pos}
	}
	return value.Text(text)
}

// WakeKeys makes templates again of the keys that have become values in v, and reports whether there were any.
func WakeKeys(v value.Value) (woken value.Value, found bool) {
	switch v := v.(type) {
	case Trusted:
		if holdsTemplate(v.Text) {
			return Defer(v.Text, v.Pos), true
		}
	case value.List:
		list := v
		for i, item := range v {
			if item, changed := WakeKeys(item); changed {
				if !found {
					list, found = slices.Clone(v), true
				}
				list[i] = item
			}
		}
		return list, found
	case *value.Map:
		m := v
		for _, e := range v.Entries() {
			if item, changed := WakeKeys(e.Value); changed {
				if !found {
					m, found = v.Clone(), true
				}
				m.Put(e.Key, item)
			}
		}
		return m, found
	}
	return v, false
}

// keepIfSame returns the original, with its mark, when it is text and an operation has left it as it was.
// It is for the few operations that return their very operand in Python.
func keepIfSame(original value.Value, result string) value.Value {
	text, isText := value.AsText(original)
	if isText && string(text) == result {
		return original
	}
	return value.Text(result)
}
