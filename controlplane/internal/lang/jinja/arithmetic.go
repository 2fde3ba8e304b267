package jinja

import (
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/python"
	"github.com/musterfleet/muster/proto/value"
)

// maxBits bounds an integer. Python itself refuses to print one much longer.
const maxBits = 1 << 14

func (s *state) signed(sign string, v value.Value) value.Value {
	v = bare(v)
	if _, ok := toFloat(v); !ok && typeName(v) != "timedelta" {
		return s.fail("bad operand type for unary %s: '%s'", sign, typeName(v))
	}
	if sign == "-" {
		return s.arithmetic("*", v, value.Int(-1))
	}
	return s.arithmetic("*", v, value.Int(1))
}

func (s *state) arithmetic(operator string, a, b value.Value) value.Value {
	a = bare(a)
	b = bare(b)
	x, firstIsNumber := toFloat(a)
	y, secondIsNumber := toFloat(b)
	var result value.Value
	switch {
	case firstIsNumber && secondIsNumber:
		if y == 0 && (operator[0] == '/' || operator == "%") || x == 0 && y < 0 && operator == "**" {
			return s.fail("division by zero")
		}
		if a.Kind() == value.KindFloat || b.Kind() == value.KindFloat || operator == "/" || operator == "**" && y < 0 {
			return value.Float(s.floatArithmetic(operator, x, y))
		}
		return s.integerArithmetic(operator, a, b)
	case operator == "%" && isText(a):
		return s.percentFormat(s.str(a), s.data(b))
	case operator == "+" && isIterable(a):
		result = s.joined(a, b)
	case operator == "*" && isIterable(a):
		result = s.repeated(a, b)
	case operator == "*" && isIterable(b):
		result = s.repeated(b, a)
	default:
		result = timeArithmetic(operator, a, b)
	}
	if result == nil {
		s.failHint(conversionHint(a, b), "unsupported operand type(s) for %s: '%s' and '%s'", operator, typeName(a),
			typeName(b))
	}
	return result
}

func (s *state) percentFormat(format string, operand value.Value) value.Value {
	args, isTuple := operand.(tuple)
	if !isTuple {
		args = tuple{operand}
	}
	text, err := python.Percent(format, args)
	s.check(err)
	return value.Text(text)
}

func (s *state) floatArithmetic(operator string, x, y float64) float64 {
	switch operator {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "/":
		return x / y
	case "**":
		result := python.Pow(x, y)
		if math.IsNaN(result) || math.IsInf(result, 0) {
			s.fail("the power is not a real number within range")
		}
		return result
	}
	remainder := math.Mod(x, y)
	if remainder != 0 && (remainder < 0) != (y < 0) {
		remainder += y
	}
	if operator == "%" {
		return math.Copysign(remainder, y)
	}
	return math.Copysign(math.Round((x-remainder)/y), x/y)
}

func (s *state) integerArithmetic(operator string, a, b value.Value) value.Value {
	p, _ := a.(value.Int)
	q, _ := b.(value.Int)
	if p > 0 && q > 0 && p|q <= math.MaxInt32 {
		switch operator {
		case "+":
			return p + q
		case "-":
			return p - q
		case "*":
			return p * q
		case "//":
			return p / q
		case "%":
			return p % q
		}
	}
	x, _ := bigInt(a)
	y, _ := bigInt(b)
	result := new(big.Int)
	switch operator {
	case "+":
		result.Add(x, y)
	case "-":
		result.Sub(x, y)
	case "*":
		result.Mul(x, y)
	case "**":
		exponent, _ := y.Float64()
		s.checkBits(float64(x.BitLen()-1) * exponent)
		result.Exp(x, y, nil)
	default:
		quotient, remainder := new(big.Int).QuoRem(x, y, result)
		if remainder.Sign()*y.Sign() < 0 {
			quotient.Sub(quotient, big.NewInt(1))
			remainder.Add(remainder, y)
		}
		if operator == "//" {
			result = quotient
		}
	}
	s.checkBits(float64(result.BitLen()))
	return value.FromBig(result)
}

func (s *state) checkBits(count float64) {
	if count > maxBits {
		s.fail("the number would be larger than the limit of %d bits", maxBits)
	}
}

// joined returns nil when a and b are not the same sort of sequence.
func (s *state) joined(a, b value.Value) value.Value {
	switch x := a.(type) {
	case value.Text:
		if y, ok := b.(value.Text); ok {
			s.checkText(float64(len(x) + len(y)))
			return x + y
		}
	case value.Bytes:
		if y, ok := b.(value.Bytes); ok {
			s.checkText(float64(len(x) + len(y)))
			return slices.Concat(x, y)
		}
	case value.List:
		if y, ok := b.(value.List); ok {
			s.checkItems(float64(len(x) + len(y)))
			return slices.Concat(s.apart(x, x), s.apart(y, y))
		}
	case tuple:
		if y, ok := b.(tuple); ok {
			s.checkItems(float64(len(x) + len(y)))
			return slices.Concat(x, y)
		}
	}
	return nil
}

func (s *state) repeated(v, times value.Value) value.Value {
	n, ok := smallInt(times)
	if !ok {
		return nil
	}
	if text, ok := v.(value.Text); ok {
		return value.Text(s.repeat(string(text), int(n)))
	}
	items, ok := sequence(v)
	if !ok {
		return nil
	}
	s.checkItems(float64(max(len(items), 1)) * float64(n))
	items = slices.Repeat(items, int(max(n, 0)))
	if _, ok := v.(tuple); ok {
		return tuple(items)
	}
	return s.apart(v, items)
}

func (s *state) repeat(text string, times int) string {
	s.checkText(float64(len(text)) * float64(times))
	return strings.Repeat(text, max(times, 0))
}
