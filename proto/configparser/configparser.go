// Package configparser reads INI text as Python's module of that name does.
package configparser

import (
	"errors"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

// Defaults is the section whose keys are in all others.
const Defaults = "DEFAULT"

// Dialect holds the choices of a reader.
type Dialect struct {
	// KeepCase leaves keys as they are written, not in lower case.
	KeepCase bool
	// AllowNoValue takes a key that stands alone, as null.
	AllowNoValue bool
	// FirstSection, if set, holds the keys that come before any header.
	FirstSection string
}

func (d Dialect) key(written string) string {
	if d.KeepCase {
		return written
	}
	return strings.ToLower(written)
}

// Parse returns a map of keys for each section. An indented line continues a value. Errors quote no value.
func (d Dialect) Parse(text string) (*value.Map, error) {
	r := reader{Dialect: d, sections: value.NewMap(1).Set(Defaults, &value.Map{})}
	if d.FirstSection != "" {
		r.section = &value.Map{}
		r.sections.Set(d.FirstSection, r.section)
	}
	for i, line := range strings.Split(text, "\n") {
		if err := r.read(line); err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	defaults := r.sections.Map(Defaults)
	for _, name := range r.sections.Names() {
		r.sections.Set(name, defaults.Clone().Update(r.sections.Map(name)))
	}
	return r.sections, nil
}

type reader struct {
	Dialect
	sections, section *value.Map
	// last is the key whose value may go on, and blanks counts the empty lines since.
	last           string
	indent, blanks int
}

func (r *reader) read(raw string) error {
	line := strings.TrimSpace(raw)
	indent := len(raw) - len(strings.TrimLeft(raw, " \t"))
	switch {
	case line == "":
		r.blanks++
		return nil
	case line[0] == '#' || line[0] == ';':
		return nil
	case r.last != "" && indent > r.indent:
		r.section.Set(r.last, value.Text(r.section.Text(r.last)+strings.Repeat("\n", r.blanks+1)+line))
		r.blanks = 0
		return nil
	}
	r.indent, r.blanks = indent, 0
	if end := strings.LastIndexByte(line, ']'); line[0] == '[' && end > 1 {
		return r.header(line[1:end])
	}
	return r.entry(line)
}

func (r *reader) header(name string) error {
	r.last = ""
	r.section = r.sections.Map(name)
	if r.section != nil && name != Defaults {
		return fmt.Errorf("Duplicate section %q", name) //nolint:staticcheck // Playbooks match on it.
	}
	if r.section == nil {
		r.section = &value.Map{}
		r.sections.Set(name, r.section)
	}
	return nil
}

func (r *reader) entry(line string) error {
	separator := strings.IndexAny(line, "=:")
	if r.section == nil || separator == 0 || separator < 0 && !r.AllowNoValue {
		return errors.New("it is not key=value beneath a [section]")
	}
	var v value.Value = value.Null{}
	if separator > 0 {
		v = value.Text(strings.TrimSpace(line[separator+1:]))
		line = strings.TrimSpace(line[:separator])
	}
	r.last = r.key(line)
	if r.section.Has(r.last) {
		return fmt.Errorf("Duplicate option in its section: %q", r.last) //nolint:staticcheck // Playbooks match on it.
	}
	r.section.Set(r.last, v)
	return nil
}

// Interpolate fills each %(key)s in a value from its section, and reads %% as %.
func (d Dialect) Interpolate(section *value.Map, v value.Value) (value.Value, error) {
	if value.IsNull(v) {
		return v, nil
	}
	var out strings.Builder
	err := d.fill(&out, section, value.String(v), 1)
	return value.Text(out.String()), err
}

// These bound values that name each other.
const maxDepth, maxLength = 10, 1 << 20

func (d Dialect) fill(out *strings.Builder, section *value.Map, text string, depth int) error {
	for {
		before, after, found := strings.Cut(text, "%")
		out.WriteString(before)
		if !found {
			return nil
		}
		if depth > maxDepth || out.Len() > maxLength {
			return errors.New("its %(key)s nest too deeply")
		}
		if rest, doubled := strings.CutPrefix(after, "%"); doubled {
			out.WriteByte('%')
			text = rest
			continue
		}
		name, rest, closed := strings.Cut(after, ")s")
		name, opened := strings.CutPrefix(name, "(")
		if !opened || !closed || !section.Has(d.key(name)) {
			return errors.New("a % must be doubled, or start %(key)s with a key of the section")
		}
		if err := d.fill(out, section, section.Text(d.key(name)), depth+1); err != nil {
			return err
		}
		text = rest
	}
}
