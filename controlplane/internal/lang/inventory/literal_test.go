package inventory

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/musterfleet/muster/proto/value"
)

func TestLiterals(t *testing.T) {
	for text, want := range map[string]string{
		"5": "5", "-5": "-5", "+3": "3", "00": "0", "1_000": "1000", "0x10": "16", "0o17": "15", "0b11": "3",
		"99999999999999999999": "99999999999999999999", "1.50": "1.5", ".5": "0.5", "1e3": "1000.0", "3 # c": "3",
		"True": "True", "None": "None", `'a' "b"`: "'ab'", `r'a\n'`: `'a\\n'`, `'\t\q\101\xe9\u20ac'`: `'\t\\qAé€'`,
		`"""a"b"""`: `'a"b'`, "1,2": "[1, 2]", "(1)": "1", "(1,)": "[1]", "()": "[]", "[1, 'x',]": "[1, 'x']",
		"{1, 2}": "[1, 2]", "{}": "{}", "{'k': {2: None}}": "{'k': {2: None}}",
	} {
		wantRepr(t, literalOrText(text), want)
	}
	for _, text := range []string{
		"", "true", "Trueish", "0644", "1.2.3", "1_", "inf", "1 2", "a # c", "#c", "'open", `'\xz'`, "[1,,]", "[a]", "{{ x }}", "{{ 1 }}",
		"{1: 2, 3}", "12:30", "--1", "1-2", strings.Repeat("[", 300) + strings.Repeat("]", 300),
	} {
		wantRepr(t, literalOrText(text), value.Repr(value.Text(text)))
	}
}

func randomValue(random *rand.Rand, depth int) value.Value {
	switch kind := random.IntN(7); {
	case kind == 0:
		return value.Int(random.Int64() - random.Int64())
	case kind == 1:
		return value.Float(random.NormFloat64() * 1e-3)
	case kind == 2:
		return value.Bool(random.IntN(2) == 0)
	case kind == 3 && depth > 0:
		return value.List{randomValue(random, depth-1), randomValue(random, depth-1)}
	case kind == 4 && depth > 0:
		return value.NewMap(1).Put(randomValue(random, 0), randomValue(random, depth-1))
	}
	alphabet := []rune("a'\"\\#\n\x01é😀\u200b, ")
	text := ""
	for range random.IntN(6) {
		text += string(alphabet[random.IntN(len(alphabet))])
	}
	return value.Text(text)
}

func TestLiteralsReadWhatPythonWrites(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		written := value.Repr(randomValue(random, 3))
		wantRepr(t, literalOrText(written), written)
	}
}
