package python

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/musterfleet/muster/proto/value"
)

// MaxWidth bounds a width or a precision.
const MaxWidth = 1 << 20

// layout is how one value is formatted, by % or by str.format.
type layout struct {
	fill                        string
	align, sign, grouping, verb byte
	alternate, zeros            bool
	// precision is negative when none is given.
	width, precision int
}

// scanner reads a format from the left.
type scanner struct{ rest string }

// oneOf takes the next byte if it is in set, and otherwise returns 0.
func (s *scanner) oneOf(set string) byte {
	if s.rest == "" || strings.IndexByte(set, s.rest[0]) < 0 {
		return 0
	}
	c := s.rest[0]
	s.rest = s.rest[1:]
	return c
}

func (s *scanner) number() int {
	n := 0
	for c := s.oneOf("0123456789"); c != 0; c = s.oneOf("0123456789") {
		n = min(n*10+int(c-'0'), MaxWidth+1)
	}
	return n
}

// FormatValue is Python's format(v, spec).
func FormatValue(v value.Value, spec string) (string, error) {
	if spec == "" {
		return value.String(v), nil
	}
	l := layout{precision: -1}
	s := scanner{spec}
	if _, size := utf8.DecodeRuneInString(spec); size < len(spec) && strings.IndexByte("<>^=", spec[size]) >= 0 {
		l.fill = spec[:size]
		s.rest = spec[size:]
	}
	l.align = s.oneOf("<>^=")
	l.sign = s.oneOf("+- ")
	l.alternate = s.oneOf("#") != 0
	l.zeros = s.oneOf("0") != 0
	l.width = s.number()
	l.grouping = s.oneOf(",_")
	if s.oneOf(".") != 0 {
		l.precision = s.number()
	}
	l.verb = s.oneOf("sbcdoxXneEfFgG%")
	if s.rest != "" {
		return "", fmt.Errorf("invalid format specifier '%s'", spec)
	}
	if l.verb == 'n' {
		l.verb = 0
	}
	kind := v.Kind()
	if l.precision >= 0 && (kind == value.KindInt || kind == value.KindBool) &&
		strings.IndexByte("eEfFgG%", l.verb) < 0 {
		return "", errors.New("precision not allowed in integer format specifier")
	}
	if isNumber := kind >= value.KindBool && kind <= value.KindFloat; isNumber && l.verb != 's' {
		return l.number(v)
	} else if kind != value.KindText || l.verb != 0 && l.verb != 's' {
		return "", fmt.Errorf("the format specifier '%s' does not suit %s", spec, kind)
	}
	return l.text(value.String(v))
}

var errTooWide = fmt.Errorf("a width or precision is past the limit of %d", MaxWidth)

func (l layout) filler() string {
	if l.zeros {
		return cmp.Or(l.fill, "0")
	}
	return cmp.Or(l.fill, " ")
}

func (l layout) text(s string) (string, error) {
	if l.width > MaxWidth {
		return "", errTooWide
	}
	if l.precision >= 0 && l.precision < utf8.RuneCountInString(s) {
		s = string([]rune(s)[:l.precision])
	}
	return Pad(s, l.width, l.filler(), l.align), nil
}

func (l layout) number(v value.Value) (string, error) {
	if max(l.width, l.precision) > MaxWidth {
		return "", errTooWide
	}
	whole := new(big.Int)
	f := 0.0
	switch v := v.(type) {
	case value.Float:
		whole = nil
		f = float64(v)
	case value.BigInt:
		whole = v.Int
	case value.Int:
		whole.SetInt64(int64(v))
	case value.Bool:
		if v {
			whole.SetInt64(1)
		}
	default:
		return "", fmt.Errorf("the format %%%c needs a number, not %s", l.verb, v.Kind())
	}
	if whole != nil {
		f, _ = whole.Float64()
	}
	var prefix, digits string
	switch integral := strings.IndexByte("bcdoxX", l.verb) >= 0; {
	case integral && whole == nil:
		return "", fmt.Errorf("the format '%c' needs an integer, not a float", l.verb)
	case l.verb == 'c':
		return l.text(string(rune(whole.Int64())))
	case integral, l.verb == 0 && whole != nil:
		prefix, digits = l.integer(new(big.Int).Abs(whole))
	default:
		digits = l.float(math.Abs(f))
	}
	if math.Signbit(f) {
		prefix = "-" + prefix
	} else if l.sign == '+' || l.sign == ' ' {
		prefix = string(l.sign) + prefix
	}
	return l.padNumber(prefix, digits), nil
}

func (l layout) integer(n *big.Int) (prefix, digits string) {
	verb := string(cmp.Or(l.verb, 'd'))
	if l.alternate && verb != "d" {
		prefix = "0" + verb
	}
	return prefix, Pad(fmt.Sprintf("%"+verb, n), l.precision, "0", '>')
}

func (l layout) float(f float64) string {
	var text string
	precision := l.precision
	if precision < 0 {
		precision = 6
	}
	switch verb := l.verb | 0x20; {
	case math.IsNaN(f) || math.IsInf(f, 0) || l.verb == 0 && l.precision < 0:
		text = value.String(value.Float(f))
	case verb == '%':
		text = strconv.FormatFloat(f*100, 'f', precision, 64) + "%"
	case verb == 'e' || verb == 'f':
		text = strconv.FormatFloat(f, verb, precision, 64)
	default:
		text = l.general(f, max(precision, 1))
	}
	if l.verb >= 'E' && l.verb <= 'G' {
		return strings.ToUpper(text)
	}
	return text
}

// general chooses between the fixed and the scientific form, for so many significant digits.
func (l layout) general(f float64, digits int) string {
	mantissa, power, _ := strings.Cut(strconv.FormatFloat(f, 'e', digits-1, 64), "e")
	exponent, _ := strconv.Atoi(power)
	suffix := "e" + power
	if exponent >= -4 && (exponent < digits-1 || exponent < digits && l.verb != 0) {
		mantissa = strconv.FormatFloat(f, 'f', digits-1-exponent, 64)
		suffix = ""
	}
	if !l.alternate && strings.Contains(mantissa, ".") {
		mantissa = strings.TrimSuffix(strings.TrimRight(mantissa, "0"), ".")
	}
	if l.verb == 0 && suffix == "" && !strings.Contains(mantissa, ".") {
		suffix = ".0"
	}
	return mantissa + suffix
}

func (l layout) padNumber(prefix, digits string) string {
	if l.align == 0 && l.zeros {
		l.align = '='
	}
	if l.grouping != 0 {
		digits = l.grouped(digits, l.width-len(prefix))
	}
	if l.align == '=' {
		return prefix + Pad(digits, l.width-len(prefix), l.filler(), '>')
	}
	return Pad(prefix+digits, l.width, l.filler(), cmp.Or(l.align, '>'))
}

// grouped puts separators into the whole part, and into the zeros that pad it.
func (l layout) grouped(digits string, width int) string {
	size, fraction := 4, ""
	if strings.IndexByte("boxX", l.verb) < 0 {
		size = 3
		fraction = strings.TrimLeft(digits, "0123456789")
	}
	whole := digits[:len(digits)-len(fraction)]
	width -= len(fraction)
	if l.align == '=' && l.filler() == "0" {
		whole = Pad(whole, width-(width-1)/(size+1), "0", '>')
	}
	var out []byte
	for i := range len(whole) {
		if i > 0 && (len(whole)-i)%size == 0 {
			out = append(out, l.grouping)
		}
		out = append(out, whole[i])
	}
	return string(out) + fraction
}

// Percent is Python's format % args. A lone map also serves %(name)s.
func Percent(format string, args []value.Value) (string, error) {
	p := percent{scanner: scanner{format}, args: args}
	if len(args) == 1 {
		p.named, _ = args[0].(*value.Map)
	}
	var out strings.Builder
	for {
		text, rest, found := strings.Cut(p.rest, "%")
		out.WriteString(text)
		if !found {
			break
		}
		p.rest = rest
		text, err := p.conversion()
		if err != nil {
			return "", err
		}
		out.WriteString(text)
	}
	if len(p.args) > 0 && p.named == nil && (len(args) > 1 || args[0].Kind() != value.KindList) {
		return "", errors.New("not all arguments converted during string formatting")
	}
	return out.String(), nil
}

type percent struct {
	scanner
	args  []value.Value
	named *value.Map
}

func (p *percent) next() value.Value {
	if len(p.args) == 0 {
		return nil
	}
	v := p.args[0]
	p.args = p.args[1:]
	return v
}

func (p *percent) size() int {
	if p.oneOf("*") == 0 {
		return p.number()
	}
	n, _ := p.next().(value.Int)
	return int(n)
}

func (p *percent) layout() layout {
	l := layout{precision: -1}
	flags := p.rest[:len(p.rest)-len(strings.TrimLeft(p.rest, "-+ #0"))]
	p.rest = p.rest[len(flags):]
	l.alternate = strings.Contains(flags, "#")
	l.zeros = strings.Contains(flags, "0")
	if strings.Contains(flags, "+") {
		l.sign = '+'
	} else if strings.Contains(flags, " ") {
		l.sign = ' '
	}
	l.width = p.size()
	if l.width < 0 || strings.Contains(flags, "-") {
		l.width = max(l.width, -l.width)
		l.align = '<'
		l.zeros = false
	}
	if p.oneOf(".") != 0 {
		l.precision = p.size()
	}
	p.oneOf("hlL")
	l.verb = p.oneOf("srcdiuoxXeEfFgG")
	return l
}

func (p *percent) conversion() (string, error) {
	if p.oneOf("%") != 0 {
		return "%", nil
	}
	if p.oneOf("(") != 0 {
		var name string
		name, p.rest, _ = strings.Cut(p.rest, ")")
		v, found := p.named.Get(name)
		if !found {
			return "", fmt.Errorf("the format needs a value named '%s'", name)
		}
		p.args = []value.Value{v}
	}
	l := p.layout()
	switch v := p.next(); {
	case l.verb == 0:
		return "", errors.New("unsupported format character after %; write %% for a percent sign")
	case v == nil:
		return "", errors.New("not enough arguments for format string")
	case l.verb == 's', l.verb == 'r', l.verb == 'c' && v.Kind() == value.KindText:
		l.zeros, l.align = false, cmp.Or(l.align, '>')
		if l.verb == 'r' {
			return l.text(value.Repr(v))
		}
		return l.text(value.String(v))
	case strings.IndexByte("diu", l.verb) >= 0:
		if f, ok := v.(value.Float); ok {
			v = cmp.Or(Truncate(float64(f)), v)
		}
		l.verb = 'd'
		return l.number(v)
	default:
		return l.number(v)
	}
}
