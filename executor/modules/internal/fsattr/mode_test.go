package fsattr

import (
	"testing"

	"github.com/musterfleet/muster/proto/value"
)

func TestModeOnAFileWith0640(t *testing.T) {
	for text, want := range map[string]Perm{"755": 0o755, "a+X": 0o640, "u+x,a+X": 0o751, "g=u-w,o=g": 0o644, "ug+s,o+t": 0o7640, "": 0o640} {
		var mode Mode
		if err := mode.UnmarshalValue(value.Text(text)); err != nil || mode.Apply(0o640, false) != want {
			t.Errorf("%q gave %s (%v), want %s", text, mode.Apply(0o640, false), err, want)
		}
	}
}

func FuzzMode(f *testing.F) {
	for _, seed := range []string{"u=rwX,go=", "q", "0899", "17777", "-1", "u+é"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var mode Mode
		if mode.UnmarshalValue(value.Text(text)) == nil && mode.Apply(0o640, true) > allBits {
			t.Errorf("%q sets more than permission bits", text)
		}
	})
}
