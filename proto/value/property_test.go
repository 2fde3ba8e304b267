package value

import (
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	valuev1 "github.com/musterfleet/muster/proto/muster/value/v1"
)

// randomValue keeps to what JSON can hold, unless binary is set.
func randomValue(r *rand.Rand, depth int, binary bool) Value {
	text := Text(string([]rune{r.Int32N(0x80), r.Int32N(0xd000), 0x10000 + r.Int32N(0x1000)}[:r.IntN(4)]))
	choices := []Value{
		Null{},
		Bool(r.IntN(2) == 0),
		Int(r.Uint64()),
		Float(r.NormFloat64() * 1e16),
		text,
		BigInt{new(big.Int).Lsh(big.NewInt(3), 70)},
	}
	if binary {
		choices = append(choices, Bytes("\xff"+text), "\xff"+text)
	}
	if depth == 0 || r.IntN(3) == 0 {
		return choices[r.IntN(len(choices))]
	}
	list, m := List{}, &Map{}
	for i := range r.IntN(4) {
		var key Value = text + Text(strconv.Itoa(9-i))
		if binary {
			key = randomValue(r, 0, true)
		}
		list = append(list, randomValue(r, depth-1, binary))
		m.Put(key, list[i])
	}
	return []Value{list, m}[r.IntN(2)]
}

func TestRoundTrips(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		v := randomValue(r, 3, true)
		received := &valuev1.Value{}
		wire, err := proto.Marshal(ToProto(v))
		if err != nil || proto.Unmarshal(wire, received) != nil || Repr(FromProto(received)) != Repr(v) {
			t.Fatalf("the wire turned %s into %v (%v)", Repr(v), received, err)
		}
		v = randomValue(r, 3, false)
		text := JSONFormat{ASCII: r.IntN(2) == 0, Multiline: r.IntN(2) == 0}.Append(nil, v)
		if parsed, err := ParseJSON(text); err != nil || Repr(parsed) != Repr(v) {
			t.Fatalf("JSON turned %s into %s (%v)", Repr(v), Repr(parsed), err)
		}
	}
}

func TestMapAgreesWithAPlainList(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	m, model := &Map{}, []Entry{}
	for step := range 20000 {
		n := r.IntN(10)
		key := []Value{Text(strconv.Itoa(n)), Int(n), Float(n), Bool(n > 4), Null{}, Bytes{byte(n % 2)}}[r.IntN(6)]
		at := slices.IndexFunc(model, func(e Entry) bool { return Equal(e.Key, key) })
		if got, found := m.Lookup(key); found != (at >= 0) || found && got != model[at].Value {
			t.Fatalf("step %d: %s holds %v", step, Repr(key), got)
		}
		switch remove := r.IntN(2) == 0; {
		case remove && at >= 0:
			m.Remove(key)
			model = slices.Delete(model, at, at+1)
		case at >= 0:
			m, model[at].Value = m.Clone().Put(key, Int(step)), Int(step)
		default:
			m = m.Put(key, Int(step))
			model = append(model, Entry{key, Int(step)})
		}
		if Repr(m) != Repr(&Map{entries: model}) {
			t.Fatalf("step %d: got %s, want %v", step, Repr(m), model)
		}
	}
}

func FuzzParseJSON(f *testing.F) {
	for _, seed := range []string{`{"a": [1, 2.0, null, "\ud83d\ude00"]}`, `{"a"}`, `[1,]`, `1e999`, `1 2`, strings.Repeat("[", 1000)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := ParseJSON(data)
		if err != nil {
			return
		}
		format := JSONFormat{Strict: true}
		text := format.Append(nil, v)
		if again, err := ParseJSON(text); err != nil || string(format.Append(nil, again)) != string(text) {
			t.Errorf("%s does not read back (%v)", text, err)
		}
	})
}
