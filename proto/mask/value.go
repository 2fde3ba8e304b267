package mask

import (
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

// Value is a value that has been masked. Only a [Set] can make one that is not empty.
type Value struct{ masked value.Value }

// Value masks all through v, which it leaves as it is. A number with a secret
// in its digits becomes text, and map keys that become equal are numbered.
// Weak secrets stay readable in keys.
func (s *Set) Value(v value.Value) Value {
	hidden, _ := s.hideValue(v)
	return Value{hidden}
}

// Get returns the masked value, or nil for the zero Value.
func (v Value) Get() value.Value { return v.masked }

// hideValue shares with v whatever holds no secret.
func (s *Set) hideValue(v value.Value) (hidden value.Value, changed bool) {
	switch typed := v.(type) {
	case nil, value.Null, value.Bool:
		return v, false
	case value.Int:
		if -10 < typed && typed < 10 { // One digit is a count, whatever else it equals.
			return v, false
		}
	case value.Bytes:
		text := string(typed)
		if spans := s.find(text); spans != nil {
			return value.Bytes(s.cover(text, spans, Placeholder)), true
		}
		return v, false
	case value.List:
		if list := s.hideList(typed); list != nil {
			return list, true
		}
		return v, false
	case *value.Map:
		return s.hideMap(typed)
	}
	text := value.String(v)
	if spans := s.find(text); spans != nil {
		return value.Text(s.cover(text, spans, Placeholder)), true
	}
	return v, false
}

// hideList returns nil when there is nothing to hide.
func (s *Set) hideList(list value.List) value.List {
	isNotText := func(v value.Value) bool { return v == nil || v.Kind() != value.KindText }
	if len(list) > 1 && !slices.ContainsFunc(list, isNotText) {
		lines := make([]string, len(list))
		for i, item := range list {
			lines[i] = value.String(item)
		}
		if s.hideLines(lines) {
			return value.Texts(lines)
		}
		return nil
	}
	var out value.List
	for i, item := range list {
		if hidden, changed := s.hideValue(item); changed {
			if out == nil {
				out = slices.Clone(list)
			}
			out[i] = hidden
		}
	}
	return out
}

// hideLines masks texts in place as the lines of one text, since a list such as
// stdout_lines may have cut a secret or its wrapped base64 into pieces.
func (s *Set) hideLines(lines []string) (changed bool) {
	spans := s.find(strings.Join(lines, "\n"))
	if spans == nil {
		return false
	}
	start := 0
	for i, line := range lines {
		lines[i] = s.cover(line, clip(spans, span{start, start + len(line)}), Placeholder)
		start += len(line) + 1
	}
	return true
}

func (s *Set) hideMap(m *value.Map) (value.Value, bool) {
	var out *value.Map
	var repeats map[string]int
	entries := m.Entries()
	for i, e := range entries {
		key, keyChanged := s.hideKey(e.Key)
		item, itemChanged := e.Value, false
		if !isExitStatus(e) && !isModeField(e) {
			item, itemChanged = s.hideValue(e.Value)
		}
		if out == nil {
			if !keyChanged && !itemChanged {
				continue
			}
			out = value.NewMap(len(entries))
			repeats = map[string]int{}
			for _, earlier := range entries[:i] {
				out.Put(earlier.Key, earlier.Value)
			}
		}
		for name := value.String(key); hasKey(out, key); {
			repeats[name]++
			key = value.Text(fmt.Sprintf("%s (%d)", name, repeats[name]+1))
		}
		out.Put(key, item)
	}
	if out == nil {
		return m, false
	}
	return out, true
}

func isExitStatus(e value.Entry) bool {
	status, isNumber := e.Value.(value.Int)
	return isNumber && status < 256 && value.String(e.Key) == "rc"
}

func isModeField(e value.Entry) bool {
	mode, isText := e.Value.(value.Text)
	return isText && isFileMode(string(mode)) && value.String(e.Key) == "mode"
}

func (s *Set) hideKey(key value.Value) (hidden value.Value, changed bool) {
	if key.Kind() == value.KindBytes {
		return s.hideValue(key)
	}
	s.expected.wait()
	name := value.String(key)
	if spans := s.findBeside(name, name); spans != nil {
		return value.Text(s.cover(name, spans, Placeholder)), true
	}
	return key, false
}

func hasKey(m *value.Map, key value.Value) bool {
	_, found := m.Lookup(key)
	return found
}
