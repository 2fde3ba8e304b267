package syntax

import (
	"math/big"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

const maxDigits = 4300

func (l *lexer) number(rest string) {
	after := func(from int, set string) int { return len(rest) - len(strings.TrimLeft(rest[from:], set)) }
	const decimal = "0123456789_"
	size := after(0, decimal)
	whole := size
	if rest[:size] == "0" && len(rest) > 2 && strings.IndexByte("xXoObB", rest[1]) >= 0 {
		size = after(2, decimal+"abcdefABCDEF")
		whole = size
	} else if l.at == 0 || l.src[l.at-1] != '.' { // In a.0.1 there is no fraction.
		if size+1 < len(rest) && rest[size] == '.' && isDigit(rest[size+1]) {
			size = after(size+1, decimal)
		}
		if size+1 < len(rest) && rest[size]|0x20 == 'e' {
			if digits := min(after(size+1, "+-"), size+2); digits < len(rest) && isDigit(rest[digits]) {
				size = after(digits, decimal)
			}
		}
	}
	text, at := rest[:size], l.at
	if size > maxDigits {
		fail(at, "", "a number is longer than the limit of %d digits", maxDigits)
	}
	l.emit(numberToken, size, text)
	last := &l.tokens[len(l.tokens)-1]
	if size > whole {
		f, _ := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64) // Out of range gives an infinity.
		last.number = value.Float(f)
	} else if n, ok := new(big.Int).SetString(text, 0); ok && (text[0] != '0' || n.Sign() == 0 || !isDigit(text[1])) {
		last.number = value.FromBig(n)
	} else {
		fail(at, "put quotes around it to keep its leading zeros", "invalid number")
	}
}

func (l *lexer) quoted(rest string, literalBackslash bool) {
	for i := 1; i < len(rest); i++ {
		switch rest[i] {
		case '\\':
			i++
		case rest[0]:
			text := l.newlines(rest[1:i])
			if !literalBackslash {
				text = unescape(text, l.at)
			}
			l.emit(stringToken, i+1, text)
			return
		}
	}
	fail(l.at, "", "this quote is never closed")
}

// unescape follows Python: an escape that it does not know keeps its backslash.
func unescape(text string, at int) string {
	const letters, controls = `abfnrtv\'"`, "\a\b\f\n\r\t\v\\'\""
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, `\`)
		out.WriteString(before)
		if !found {
			return out.String()
		}
		size := 1
		switch c := rest[0]; {
		case c == '\n':
		case strings.IndexByte(letters, c) >= 0:
			out.WriteByte(controls[strings.IndexByte(letters, c)])
		case c >= '0' && c <= '7':
			size = min(3, len(rest)-len(strings.TrimLeft(rest, "01234567")))
			code, _ := strconv.ParseUint(rest[:size], 8, 16)
			out.WriteRune(rune(code))
		case c == 'x' || c == 'u' || c == 'U':
			size += 2 << strings.IndexByte("xuU", c)
			code, err := strconv.ParseUint(rest[1:min(size, len(rest))], 16, 21)
			if err != nil || size > len(rest) {
				fail(at, "write two backslashes to mean one", `truncated \%c escape`, c)
			}
			out.WriteRune(rune(code))
		default:
			out.WriteByte('\\')
			size = 0
		}
		text = rest[size:]
	}
}
