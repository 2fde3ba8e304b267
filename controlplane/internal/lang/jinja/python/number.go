package python

import (
	"errors"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

// maxDigits is Python's own limit on the text of an integer.
const maxDigits = 4300

// Truncate is int(f). It returns nil for an infinity or NaN.
func Truncate(f float64) value.Value {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return nil
	}
	n, _ := big.NewFloat(f).Int(nil)
	return value.FromBig(n)
}

func withoutUnderscores(s string) (string, bool) {
	s = strings.TrimFunc(s, IsSpace)
	return strings.ReplaceAll(s, "_", ""), s == strings.Trim(s, "_") && !strings.Contains(s, "__")
}

// ParseInt is int(s, base). It returns nil when s is no integer.
func ParseInt(s string, base int) value.Value {
	s, ok := withoutUnderscores(strings.ToLower(s))
	if !ok || len(s) > maxDigits || base < 0 || base == 1 || base > 36 {
		return nil
	}
	prefix := map[int]string{2: "0b", 8: "0o", 16: "0x"}[base]
	if strings.HasPrefix(strings.TrimLeft(s, "+-"), prefix) {
		s = strings.Replace(s, prefix, "", 1)
	}
	if n, ok := new(big.Int).SetString(s, base); ok {
		return value.FromBig(n)
	}
	return nil
}

// ParseFloat is float(s).
func ParseFloat(s string) (float64, bool) {
	s, ok := withoutUnderscores(s)
	f, err := strconv.ParseFloat(s, 64)
	return f, ok && !strings.ContainsAny(s, "xX") && !errors.Is(err, strconv.ErrSyntax)
}

// Round is round(f, digits): exact, with ties to even.
func Round(f float64, digits int) float64 {
	if digits < 0 {
		scale := math.Pow10(min(-digits, 308))
		return math.RoundToEven(f/scale) * scale
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(f, 'f', min(digits, 400), 64), 64)
	return rounded
}

// exactBits is ample for a result that rounds to the nearest float64.
const exactBits = 128

func exact(f float64) *big.Float { return new(big.Float).SetPrec(exactBits).SetFloat64(f) }

// Pow is x ** y, rounded to the nearest as the C library does. Go's math.Pow is often a digit off.
func Pow(x, y float64) float64 {
	rough := math.Pow(x, y)
	if rough == 0 || x == 0 || math.IsNaN(rough) || math.IsInf(rough, 0) || math.IsInf(x, 0) || math.IsInf(y, 0) {
		return rough
	}
	power := exactLog(math.Abs(x))
	f, _ := exactExp(power.Mul(power, exact(y))).Float64()
	return math.Copysign(f, rough)
}

// Log is the logarithm of a positive, finite x, as math.log and math.log10 round it.
func Log(x, base float64) float64 {
	top := exactLog(x)
	bottom := exactLog(base)
	if base == 10 {
		f, _ := top.Quo(top, bottom).Float64()
		return f
	}
	a, _ := top.Float64()
	b, _ := bottom.Float64()
	return a / b
}

// exactLog refines math.Log by one step of Newton's method.
func exactLog(x float64) *big.Float {
	guess := exact(math.Log(x))
	correction := exactExp(guess)
	correction.Quo(exact(x), correction)
	return guess.Add(guess, correction.Sub(correction, exact(1)))
}

// exactExp sums the series for a small fraction of x, and squares that back up.
func exactExp(x *big.Float) *big.Float {
	const halvings, terms = 16, 16
	small := new(big.Float).SetMantExp(x, -halvings)
	sum := exact(1)
	term := exact(1)
	for i := range terms {
		sum.Add(sum, term.Quo(term.Mul(term, small), exact(float64(i+1))))
	}
	for range halvings {
		sum.Mul(sum, sum)
	}
	return sum
}
