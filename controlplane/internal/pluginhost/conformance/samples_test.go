package conformance

import (
	"slices"
	"testing"

	"github.com/musterfleet/muster/proto/value"
)

type sampleUser struct {
	Name string `arg:"name,required"`
}

type sampleArgs struct {
	State  string            `arg:"state,required" choices:"present,absent"`
	Port   int               `arg:"port,required"`
	Force  bool              `arg:"force,required"`
	Ratio  float64           `arg:"ratio,required"`
	Users  []sampleUser      `arg:"users,required"`
	Labels map[string]string `arg:"labels,required"`
	Any    value.Value       `arg:"any,required"`
	Note   string            `arg:"note"`
}

func TestMadeUpArgumentsFitTheSchema(t *testing.T) {
	if _, err := value.Decode[sampleArgs]("it", goodArguments(value.SchemaOf[sampleArgs]()), nil); err != nil {
		t.Error(err)
	}
}

func TestOnlyRealMistakesAreTried(t *testing.T) {
	var got []string
	for _, bad := range mistakes(value.SchemaOf[sampleArgs]()) {
		got = append(got, bad.what)
	}
	for what, want := range map[string]bool{
		`with the unknown argument "no_such_argument"`: true,
		`without the required "any"`:                   true,
		`with a value that "state" cannot take`:        true,
		`with a value that "users" cannot take`:        true,
		`with a value that "note" cannot take`:         false,
		`without the required "note"`:                  false,
	} {
		if slices.Contains(got, what) != want {
			t.Errorf("%s: want %v in %q", what, want, got)
		}
	}
}
