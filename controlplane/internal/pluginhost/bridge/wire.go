package bridge

import (
	"encoding/base64"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// On the wire to Python, what JSON would lose is a map with one key, its tag: bytes, dates, trust, omit, keys that
// are not text, and what stays here until Python asks for it. values.py is the other side.

func tagged(tag string, body value.Value) value.Value { return value.NewMap(1).Set(tag, body) }

// written are variables that Python is to get as they are written, and not rendered.
type written struct{ scope jinja.Scope }

// Kind implements [value.Value].
func (written) Kind() value.Kind { return value.KindOpaque }

// unread is an item of a map that Python is to get as it is written, if it asks for it.
type unread struct{ value.Value }

func (c *conversation) hold(v value.Value) value.Int {
	c.held = append(c.held, v)
	return value.Int(len(c.held) - 1)
}

// encode renders the items of a list, and leaves those of a map waiting. AsWritten renders nothing.
func (c *conversation) encode(v value.Value, asWritten bool) (value.Value, error) {
	v, err := c.force(v, asWritten)
	if err != nil {
		return nil, err
	}
	if why := jinja.WhyUndefined(v); why != nil {
		return tagged("undefined", value.List{c.hold(v), value.Text(source.At(source.Pos{}, why).Message)}), nil
	}
	switch v := v.(type) {
	case written:
		return tagged("variables", c.hold(jinja.Scoped{Scope: v.scope})), nil
	case *jinja.Template:
		c.templates[v.Source()] = v
		return encodeText(v.Source(), true), nil
	case jinja.Trusted:
		return encodeText(v.Text, true), nil
	}
	if length, is := jinja.AsDuration(v); is {
		return tagged("microseconds", value.Int(length.Microseconds())), nil
	}
	v, isTuple := jinja.Ordinary(v)
	switch v := v.(type) {
	case jinja.Scoped:
		return tagged("scope", c.hold(v)), nil
	case value.List:
		items, err := c.encodeList(v, asWritten)
		if isTuple {
			return tagged("tuple", items), err
		}
		return items, err
	case *value.Map:
		return c.encodeMap(v, asWritten)
	}
	return encodeScalar(v), nil
}

func (c *conversation) force(v value.Value, asWritten bool) (value.Value, error) {
	if v == nil {
		return value.Null{}, nil
	}
	_, isTemplate := v.(*jinja.Template)
	lazy, isLazy := v.(jinja.Lazy)
	switch {
	case !jinja.Waits(v), asWritten && isTemplate:
		return v, nil
	case asWritten && isLazy:
		forced, err := lazy.Force()
		if err != nil {
			return nil, err
		}
		return c.force(forced, true)
	}
	return c.loan.Force(v)
}

func encodeScalar(v value.Value) value.Value {
	switch v := v.(type) {
	case value.Null, value.Bool, value.Int, value.BigInt:
		return v
	case value.Float:
		return tagged("float", value.Text(strconv.FormatFloat(float64(v), 'g', -1, 64)))
	case value.Bytes:
		return tagged("bytes", value.Text(base64.StdEncoding.EncodeToString(v)))
	case yaml.Timestamp:
		if v.DateOnly {
			return tagged("date", value.Text(v.ISO("T")))
		}
		return tagged("time", value.Text(v.ISO("T")))
	}
	if v.Kind() == value.KindOpaque {
		return tagged("omit", value.Bool(true))
	}
	return encodeText(value.String(v), false)
}

func encodeText(text string, trusted bool) value.Value {
	switch {
	case !utf8.ValidString(text):
		return tagged("text", value.Text(base64.StdEncoding.EncodeToString([]byte(text))))
	case trusted:
		return tagged("trusted", value.Text(text))
	case strings.ContainsAny(text, "{#"): // Older releases of Ansible must be told that it is no template.
		return tagged("data", value.Text(text))
	}
	return value.Text(text)
}

func (c *conversation) deeper() (undo func(), err error) {
	// A level takes two on the wire.
	if c.depth >= value.MaxDepth/2-4 {
		return nil, errors.New("the value nests too deeply for Python; does it hold itself?")
	}
	c.depth++
	return func() { c.depth-- }, nil
}

func (c *conversation) encodeList(list value.List, asWritten bool) (value.List, error) {
	undo, err := c.deeper()
	if err != nil {
		return nil, err
	}
	defer undo()
	items := make(value.List, len(list))
	for i, item := range list {
		items[i], err = c.encode(item, asWritten)
		if err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (c *conversation) encodeMap(m *value.Map, asWritten bool) (value.Value, error) {
	undo, err := c.deeper()
	if err != nil {
		return nil, err
	}
	defer undo()
	tag := "map"
	pairs := make(value.List, 0, 2*m.Len())
	for _, e := range m.Entries() {
		key, _ := jinja.Ordinary(e.Key)
		var item value.Value
		switch {
		case !waits(e.Value, asWritten):
			item, err = c.encode(e.Value, asWritten)
		case asWritten:
			tag, item = "lazy", tagged("waiting", c.hold(unread{e.Value}))
		default:
			tag, item = "lazy", tagged("waiting", c.hold(e.Value))
		}
		if err != nil {
			return nil, err
		}
		pairs = append(pairs, encodeScalar(key), item)
	}
	return tagged(tag, pairs), nil
}

// waits reports whether encoding v would evaluate something, or show that it is undefined.
func waits(v value.Value, asWritten bool) bool {
	switch v := v.(type) {
	case nil, written:
		return false
	case unread:
		return true
	case *jinja.Template:
		return !asWritten
	case value.List:
		return slices.ContainsFunc(v, func(item value.Value) bool { return waits(item, asWritten) })
	}
	return jinja.Waits(v) || jinja.WhyUndefined(v) != nil
}

// decode is the inverse of encode. Text is data unless Python says that it is trusted.
func (c *conversation) decode(wire value.Value) value.Value {
	switch wire := wire.(type) {
	case nil:
		return value.Null{}
	case value.List:
		items := make(value.List, len(wire))
		for i, item := range wire {
			items[i] = c.decode(item)
		}
		return items
	case *value.Map:
		for tag, body := range wire.All() {
			return c.untag(tag, body)
		}
	}
	return wire
}

func (c *conversation) untag(tag string, body value.Value) value.Value {
	text, _ := body.(value.Text)
	parts, _ := body.(value.List)
	switch tag {
	case "map":
		m := value.NewMap(len(parts) / 2)
		for pair := range slices.Chunk(parts, 2) {
			m.Put(c.decode(pair[0]), c.decode(pair[len(pair)-1]))
		}
		return m
	case "trusted":
		if known := c.templates[string(text)]; known != nil {
			return known
		}
		return jinja.Trust(string(text), source.Pos{})
	case "vault":
		return c.bridge.options.Files.Decoder().Vault(string(text), source.Pos{})
	case "omit":
		return jinja.Omit
	case "tuple":
		items, _ := c.decode(parts).(value.List)
		return jinja.Tuple(items)
	case "microseconds":
		count, _ := body.(value.Int)
		return jinja.Duration(time.Duration(count) * time.Microsecond)
	case "undefined":
		if number, lent := at(parts, 0).(value.Int); lent {
			return c.heldAt(number)
		}
		return jinja.Undefined(value.String(at(parts, 1)))
	case "failure":
		return failure(text)
	case "waiting":
		return c.decodeWaiting(body)
	case "scope":
		return c.heldAt(body)
	case "variables":
		changed, _ := c.decode(at(parts, 1)).(*value.Map)
		return jinja.Scoped{Scope: overlay{c.scopeAt(at(parts, 0)).Scope, changed, texts(at(parts, 2))}}
	}
	return decodeScalar(tag, string(text))
}

func (c *conversation) decodeWaiting(reference value.Value) value.Value {
	if variable, isVariable := reference.(value.List); isVariable {
		v, _ := c.scopeAt(at(variable, 0)).Scope.Lookup(value.String(at(variable, 1)))
		if c.forcing {
			return unread{v}
		}
		return v
	}
	v := c.heldAt(reference)
	if wrapped, is := v.(unread); is && !c.forcing {
		return wrapped.Value
	}
	return v
}

func (c *conversation) heldAt(number value.Value) value.Value {
	i, isNumber := number.(value.Int)
	if !isNumber || i < 0 || int(i) >= len(c.held) {
		return failure("the plugin has kept a value from an earlier call")
	}
	return c.held[i]
}

func (c *conversation) scopeAt(number value.Value) jinja.Scoped {
	if scoped, is := c.heldAt(number).(jinja.Scoped); is && scoped.Scope != nil {
		return scoped
	}
	return jinja.Scoped{Scope: overlay{}}
}

func decodeScalar(tag, text string) value.Value {
	switch tag {
	case "float":
		number, _ := strconv.ParseFloat(text, 64) // Python wrote these, so they parse.
		return value.Float(number)
	case "bytes":
		data, _ := base64.StdEncoding.DecodeString(text)
		return value.Bytes(data)
	case "text":
		data, _ := base64.StdEncoding.DecodeString(text)
		return value.Text(data)
	case "date", "time":
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateOnly} {
			if when, err := time.Parse(layout, text); err == nil {
				return yaml.Timestamp{Time: when, DateOnly: tag == "date", Zoned: layout == time.RFC3339}
			}
		}
	}
	return value.Text(text)
}

// at returns null for an item that a list lacks.
func at(list value.List, i int) value.Value {
	if i < len(list) {
		return list[i]
	}
	return value.Null{}
}

func texts(v value.Value) (all []string) {
	list, _ := v.(value.List)
	for _, item := range list {
		all = append(all, value.String(item))
	}
	return all
}

// failure is a value that could not be rendered.
type failure string

// Kind implements [value.Value].
func (failure) Kind() value.Kind { return value.KindOpaque }

// Force implements [jinja.Lazy].
func (f failure) Force() (value.Value, error) { return nil, errors.New(string(f)) }

// overlay is a scope as a plugin has changed it. Under may be nil.
type overlay struct {
	under   jinja.Scope
	set     *value.Map
	removed []string
}

func (o overlay) Lookup(name string) (value.Value, bool) {
	if v, ok := o.set.Get(name); ok {
		return v, true
	}
	if o.under == nil || slices.Contains(o.removed, name) {
		return nil, false
	}
	return o.under.Lookup(name)
}

func (o overlay) Names() (names []string) {
	if o.under != nil {
		names = slices.DeleteFunc(slices.Clone(o.under.Names()),
			func(name string) bool { return o.set.Has(name) || slices.Contains(o.removed, name) })
	}
	return append(names, o.set.Names()...)
}
