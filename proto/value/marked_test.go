package value

import (
	"fmt"
	"reflect"
	"testing"
)

// marked stands for the control plane's further types of text.
type marked struct{ text string }

func (marked) Kind() Kind       { return KindText }
func (m marked) String() string { return m.text }

func TestMarkedTextIsReadAsText(t *testing.T) {
	for name, read := range map[string]func(Value) any{
		"Truthy": func(v Value) any { return Truthy(v) },
		"Repr":   func(v Value) any { return Repr(List{v}) },
		"JSON":   func(v Value) any { return JSONFormat{}.Append(nil, new(Map).Put(v, v)) },
		"Equal": func(v Value) any {
			return []bool{Equal(v, Text("80")), Equal(Text("80"), v), Equal(v, v), Equal(v, Int(80))}
		},
		"wire": func(v Value) any { return FromProto(ToProto(new(Map).Put(v, List{v}))) },
		"EachScalar": func(v Value) any {
			var seen []string
			EachScalar(List{v}, func(text string) { seen = append(seen, text) })
			return seen
		},
		"Convert": func(v Value) any {
			var results []any
			for _, typ := range []Type{TypeText, TypePath, TypeBool, TypeInt, TypeFloat, TypeList, TypeMap} {
				converted, ok := Convert(v, typ)
				results = append(results, converted, ok)
			}
			return results
		},
	} {
		for _, text := range []string{"", "yes", "80", "a,b", "a=1", `{"a": 1}`, "it's"} {
			got := read(marked{text})
			want := read(Text(text))
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%s of %q: got %#v, want %#v", name, text, got, want)
			}
		}
	}
}

func TestAMarkedKeyIsTheSameKey(t *testing.T) {
	for _, others := range []int{0, indexFrom} {
		m := new(Map).Put(marked{"a"}, Int(1)).Set("b", Int(2))
		for i := range others {
			m.Set(fmt.Sprint(i), Null{})
		}
		m.Set("a", Int(3)).Put(marked{"b"}, Int(4))
		if m.Len() != others+2 || m.Text("a") != "3" || m.Text("b") != "4" {
			t.Errorf("got %s", Repr(m))
		}
	}
}

func TestCheckKeepsAMarkAndDecodeDropsIt(t *testing.T) {
	type args struct {
		Name string `arg:"name" doc:"A name."`
	}
	given := new(Map).Set("name", marked{"x"})
	checked, _ := SchemaOf[args]().Check("test", given)
	name, _ := checked.Get("name")
	if name != (marked{"x"}) {
		t.Errorf("Check gave %#v", name)
	}
	decoded, err := Decode[args]("test", given, nil)
	if decoded.Name != "x" || err != nil {
		t.Errorf("Decode gave %v, %v", decoded, err)
	}
}
