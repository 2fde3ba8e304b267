package mask

import (
	"testing"

	"github.com/musterfleet/muster/proto/value"
)

// markedText stands for the control plane's further types of text.
type markedText string

func (markedText) Kind() value.Kind { return value.KindText }
func (m markedText) String() string { return string(m) }

func TestMarkedTextIsMaskedAsTextIs(t *testing.T) {
	secrets := &Set{}
	secrets.Add("hunter22")
	secrets.Add("ab\ncd")
	plain := new(value.Map).Put(value.Text("hunter22"), value.Text("a hunter22"))
	plain.Set("lines", value.List{value.Text("ab"), value.Text("cd")})
	marked := new(value.Map).Put(markedText("hunter22"), markedText("a hunter22"))
	marked.Set("lines", value.List{markedText("ab"), markedText("cd")})

	got := value.Repr(secrets.Value(marked).Get())
	want := value.Repr(secrets.Value(plain).Get())
	if got != want || got == value.Repr(plain) {
		t.Errorf("got %s, want %s", got, want)
	}
}
