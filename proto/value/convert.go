package value

import (
	"math"
	"strconv"
	"strings"
)

// Convert turns v into the given type as Ansible turns arguments: "yes" is a
// boolean, "80" an integer, "a,b" a list, and anything can be text.
func Convert(v Value, typ Type) (Value, bool) {
	switch typ {
	case TypeText, TypePath:
		switch v := v.(type) {
		case Text:
			return v, true
		case Bytes:
			return Text(v), true
		case nil, Null:
			return Text(""), true
		}
		return Text(String(v)), true
	case TypeBool:
		return toBool(v)
	case TypeInt:
		return toInt(v)
	case TypeFloat:
		return toFloat(v)
	case TypeList:
		return toList(v)
	case TypeMap:
		return toMap(v)
	}
	return v, true
}

// Article names the type for an error message, with its article.
func (t Type) Article() string {
	switch t {
	case TypeBool:
		return "a boolean"
	case TypeInt:
		return "an integer"
	case TypeFloat:
		return "a number"
	case TypeList:
		return "a list"
	case TypeMap:
		return "a map"
	}
	return "text"
}

func toBool(v Value) (Bool, bool) {
	if flag, ok := v.(Bool); ok {
		return flag, true
	}
	switch strings.ToLower(strings.TrimSpace(String(v))) {
	case "y", "yes", "on", "1", "1.0", "true", "t":
		return true, true
	case "n", "no", "off", "0", "0.0", "false", "f":
		return false, true
	}
	return false, false
}

func toInt(v Value) (Int, bool) {
	if n, ok := v.(Int); ok {
		return n, true
	}
	if n, err := strconv.ParseInt(strings.TrimSpace(String(v)), 10, 64); err == nil {
		return Int(n), true
	}
	f, ok := toFloat(v)
	return Int(f), ok && float64(f) == math.Trunc(float64(f)) && math.Abs(float64(f)) < math.MaxInt64
}

func toFloat(v Value) (Float, bool) {
	f, err := strconv.ParseFloat(strings.TrimSpace(String(v)), 64)
	return Float(f), err == nil
}

func toList(v Value) (List, bool) {
	switch v := v.(type) {
	case List:
		return v, true
	case *Map:
		return nil, false
	}
	text, isText := AsText(v)
	switch {
	case !isText:
		return List{Text(String(v))}, true
	case text == "":
		return List{}, true
	}
	return Texts(strings.Split(string(text), ",")), true
}

func toMap(v Value) (*Map, bool) {
	text, isText := AsText(v)
	if !isText {
		m, ok := v.(*Map)
		return m, ok
	}
	if strings.HasPrefix(string(text), "{") {
		parsed, _ := ParseJSON([]byte(text))
		m, ok := parsed.(*Map)
		return m, ok
	}
	m := &Map{}
	for pair := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == ',' || r == ' ' }) {
		key, item, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, false
		}
		m.Set(key, Text(item))
	}
	return m, m.Len() > 0
}
