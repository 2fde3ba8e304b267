package value

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// String spells v as Python's str does, which is how playbooks see a value
// turn into text: True, None, 1.0, ['a', 1].
func String(v Value) string {
	switch v := v.(type) {
	case Text:
		return string(v)
	case Int:
		return strconv.FormatInt(int64(v), 10)
	case fmt.Stringer:
		return v.String()
	}
	return Repr(v)
}

// Repr spells v as Python's repr does: like [String], but text is quoted.
func Repr(v Value) string { return string(appendRepr(nil, v)) }

func appendRepr(out []byte, v Value) []byte {
	switch v := v.(type) {
	case nil, Null:
		return append(out, "None"...)
	case Bool:
		if v {
			return append(out, "True"...)
		}
		return append(out, "False"...)
	case Int:
		return strconv.AppendInt(out, int64(v), 10)
	case BigInt:
		return v.Int.Append(out, 10)
	case Float:
		return append(out, formatFloat(float64(v))...)
	case Text:
		return appendQuoted(out, string(v), false)
	case Bytes:
		return appendQuoted(append(out, 'b'), string(v), true)
	case List:
		out = append(out, '[')
		for i, item := range v {
			out = appendRepr(appendSeparator(out, i), item)
		}
		return append(out, ']')
	case *Map:
		out = append(out, '{')
		for i, e := range v.Entries() {
			out = appendRepr(appendSeparator(out, i), e.Key)
			out = appendRepr(append(out, ": "...), e.Value)
		}
		return append(out, '}')
	case fmt.GoStringer:
		return append(out, v.GoString()...)
	}
	if text, ok := AsText(v); ok {
		return appendQuoted(out, string(text), false)
	}
	return fmt.Append(out, v)
}

func appendSeparator(out []byte, position int) []byte {
	if position > 0 {
		return append(out, ", "...)
	}
	return out
}

func formatFloat(f float64) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return "nan"
	case math.IsInf(f, 1):
		return "inf"
	case math.IsInf(f, -1):
		return "-inf"
	case size != 0 && (size < 1e-4 || size >= 1e16):
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

func appendQuoted(out []byte, s string, binary bool) []byte {
	quote := '\''
	if strings.Contains(s, "'") && !strings.Contains(s, `"`) {
		quote = '"'
	}
	out = append(out, byte(quote))
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		raw := binary || r == utf8.RuneError && size == 1
		if raw {
			r = rune(s[0])
			size = 1
		}
		s = s[size:]
		switch {
		case r == quote || r == '\\':
			out = append(out, '\\', byte(r))
		case r == '\n':
			out = append(out, `\n`...)
		case r == '\r':
			out = append(out, `\r`...)
		case r == '\t':
			out = append(out, `\t`...)
		case unicode.IsPrint(r) && (!raw || r < utf8.RuneSelf):
			out = utf8.AppendRune(out, r)
		case r <= 0xff:
			out = fmt.Appendf(out, `\x%02x`, r)
		case r <= 0xffff:
			out = fmt.Appendf(out, `\u%04x`, r)
		default:
			out = fmt.Appendf(out, `\U%08x`, r)
		}
	}
	return append(out, byte(quote))
}
