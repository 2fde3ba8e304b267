package storedvalue

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/value"
)

func randomText(r *rand.Rand) string {
	text := make([]byte, r.IntN(1<<r.IntN(9)))
	for i := range text {
		text[i] = byte(r.Uint32())
	}
	return string(text)
}

func randomScalar(r *rand.Rand) value.Value {
	switch r.IntN(9) {
	case 0:
		return value.Null{}
	case 1:
		return value.Bool(r.IntN(2) == 0)
	case 2:
		return value.Int(int64(r.Uint64()) >> r.IntN(64))
	case 3:
		return value.FromBig(new(big.Int).Lsh(big.NewInt(int64(r.Uint64())), 70))
	case 4:
		return value.Float(math.Float64frombits(r.Uint64()))
	case 5:
		return value.Bytes(randomText(r))
	case 6:
		return jinja.Trusted{Text: randomText(r)}
	case 7:
		return jinja.Vaulted(randomText(r))
	}
	return value.Text(randomText(r))
}

func randomValue(r *rand.Rand, depth int) value.Value {
	if depth == 0 || r.IntN(3) == 0 {
		return randomScalar(r)
	}
	if r.IntN(2) == 0 {
		list := value.List{}
		for range r.IntN(6) {
			list = append(list, randomValue(r, depth-1))
		}
		return list
	}
	m := &value.Map{}
	for range r.IntN(20) {
		m.Put(randomScalar(r), randomValue(r, depth-1))
	}
	return m
}

// exactly spells all that must survive, much of which value.Equal overlooks.
func exactly(v value.Value) string {
	var parts []string
	switch v := v.(type) {
	case value.List:
		for _, item := range v {
			parts = append(parts, exactly(item))
		}
	case *value.Map:
		for _, entry := range v.Entries() {
			parts = append(parts, exactly(entry.Key), exactly(entry.Value))
		}
	case value.Float:
		parts = append(parts, fmt.Sprint(math.Float64bits(float64(v))))
	default:
		parts = append(parts, value.Repr(v))
	}
	return fmt.Sprintf("%T(%s)", v, strings.Join(parts, ", "))
}

func wantRoundTrip(t *testing.T, v value.Value) {
	t.Helper()
	data := Encode(v)
	got, err := Decode(data)
	if err != nil {
		t.Fatalf("%s: %v", exactly(v), err)
	}
	clear(data)
	if exactly(got) != exactly(v) {
		t.Fatalf("got %s, want %s", exactly(got), exactly(v))
	}
}

func TestValuesComeBackAsTheyWere(t *testing.T) {
	for seed := range uint64(500) {
		wantRoundTrip(t, randomValue(rand.New(rand.NewPCG(seed, 0)), 3))
	}
}

func TestAnUnknowableStaysOne(t *testing.T) {
	want := jinja.Unknowable{Message: "not yet", Hint: "wait", Exists: true}
	if got, err := Decode(Encode(want)); got != want {
		t.Errorf("got %#v, %v", got, err)
	}
}

func TestWhatIsCutShortIsRefused(t *testing.T) {
	for seed := range uint64(50) {
		data := Encode(randomValue(rand.New(rand.NewPCG(seed, 1)), 2))
		for size := range data {
			_, err := Decode(data[:size])
			if err == nil {
				t.Fatalf("seed %d: %d of %d bytes were taken for a value", seed, size, len(data))
			}
		}
	}
}

// Journals outlive releases, so these bytes must keep their meaning.
func TestTheFormIsStable(t *testing.T) {
	v := value.List{
		value.Null{}, value.Bool(false), value.Bool(true), value.Int(-2), value.Float(2), value.Bytes("b"),
		value.FromBig(new(big.Int).Lsh(big.NewInt(1), 64)), new(value.Map).Put(value.Int(1), value.Text("t")),
		jinja.Trusted{Text: "c"}, jinja.Vaulted("v"),
	}
	want := "\x01\x08\x0a" + "\x00\x01\x02" + "\x03\x03" + "\x05\x00\x00\x00\x00\x00\x00\x00\x40" + "\x07\x01b" +
		"\x04\x1418446744073709551616" + "\x09\x01\x03\x02\x06\x01t" + "\x0a\x01c" + "\x0b\x01v"
	got := string(Encode(v))
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDamageIsReported(t *testing.T) {
	tooDeep := append([]byte{version}, bytes.Repeat([]byte{byte(tagList), 1}, maxDepth+2)...)
	for want, data := range map[string][]byte{
		"it is empty":       nil,
		"has version 2":     {2, byte(tagNull)},
		"the tag 99":        {version, 99},
		"follow its end":    {version, byte(tagNull), 0},
		"ends too soon":     {version, byte(tagList), 0xff, 0xff, 0xff, 0xff, 0x0f},
		"is malformed":      {version, byte(tagBigInt), 1, 'x'},
		"nested too deeply": append(tooDeep, byte(tagNull)),
	} {
		_, err := Decode(data)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for seed := range uint64(20) {
		f.Add(Encode(randomValue(rand.New(rand.NewPCG(seed, 2)), 2)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := Decode(data)
		if err == nil {
			wantRoundTrip(t, v)
		}
	})
}
