package worker

import (
	"encoding/hex"
	"reflect"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	"github.com/musterfleet/muster/proto/value"
)

func fullOutcome() *task.Outcome {
	o := formatTwoOutcome()
	o.Premature = true
	o.Delegate = "lb1"
	o.Reads = []task.Read{{Of: task.LaterHost, Name: "\xff", Host: "web2"}}
	o.Effects.Fetched = []string{"/\xff"}
	return o
}

func formatTwoOutcome() *task.Outcome {
	one := func(name string) *value.Map { return value.NewMap(1).Set(name, value.Int(1)) }
	file := []project.Version{{Path: "/\xff.yml", SHA256: [32]byte{1}}}
	return &task.Outcome{
		ID:            task.ID{Host: "web1"},
		Status:        event.Failed,
		Changed:       true,
		Ignored:       true,
		Called:        true,
		Touched:       true,
		Again:         true,
		Last:          true,
		SkippedBy:     "not_if",
		Result:        one("a"),
		Registered:    one("b"),
		Set:           one("c"),
		Facts:         one("d"),
		FactsHost:     "db",
		Include:       one("e"),
		Params:        one("f"),
		Sources:       file,
		Notify:        []task.Notified{{Name: "restart", Timing: playbook.Before}},
		Items:         value.List{value.Bytes{0xff}},
		Paths:         []string{"/\xff"},
		Unpredictable: true,
		Effects: actions.Effects{
			Included: []actions.IncludedVars{{Files: file, Name: "v", Merge: true}}, Cacheable: true, Quiet: true,
			Hosts:  []actions.AddedHost{{Name: "h", Groups: []string{"g"}, Vars: one("g")}},
			Groups: []actions.JoinedGroup{{Name: "g", Parents: []string{"p"}}},
			Stats:  []actions.Stats{{Data: one("h"), PerHost: true, Aggregate: true}},
		},
	}
}

func throughJournal(t *testing.T, o *task.Outcome) *task.Outcome {
	t.Helper()
	encoded, err := encodeOutcome(o)
	if err != nil {
		t.Fatal(err)
	}
	decoded, err := decodeOutcome(encoded)
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

// A field that is added to an outcome, and not to the journal, would be lost in a crash.
func TestEveryFieldOfAnOutcomeIsJournaled(t *testing.T) {
	var check func(v reflect.Value)
	check = func(v reflect.Value) {
		for field, content := range v.Fields() {
			switch {
			case slices.Contains([]string{"ID", "Secrets"}, field.Name):
			case content.IsZero():
				t.Errorf("%s.%s does not come back from the journal", v.Type(), field.Name)
			case content.Kind() == reflect.Struct:
				check(content)
			case content.Kind() == reflect.Slice && content.Index(0).Kind() == reflect.Struct:
				check(content.Index(0))
			}
		}
	}
	check(reflect.ValueOf(*throughJournal(t, fullOutcome())))
	for _, o := range []*task.Outcome{fullOutcome(), {}, {Items: value.List{}, Include: value.NewMap(0), Status: event.Unreachable}} {
		if got := throughJournal(t, o); !reflect.DeepEqual(got, o) {
			t.Errorf("%+v comes back as %+v", o, got)
		}
	}
}

func TestAnUnknownStatusIsDamage(t *testing.T) {
	encoded, _ := proto.Marshal(&journalv1.Outcome{Status: "postponed"})
	if _, err := decodeOutcome(encoded); err == nil {
		t.Error("it was decoded")
	}
}

// stored is formatTwoOutcome as format 2 was first written. It must never be changed to make a test pass.
const stored = "0a066661696c6564100118012001280132066e6f745f69663a080109010601610302420801090106016203024a080109010601630302520801090106016403025a02646262110a077265737461727412066265666f72656a060108010701ff720801090106016503027a0801090106016603028201022fff8801019201310a2a0a062fff2e796d6c1220010000000000000000000000000000000000000000000000000000000000000012017618019a01100a01681201671a080109010601670302a201060a0167120170aa010e0a08010901060168030210011801b00101b80101c2012a0a062fff2e796d6c12200100000000000000000000000000000000000000000000000000000000000000c80101d00101da010477656231"

func TestAnOutcomeOfFormatTwoIsRead(t *testing.T) {
	encoded, _ := hex.DecodeString(stored)
	got, err := decodeOutcome(encoded)
	if err != nil || !reflect.DeepEqual(got, formatTwoOutcome()) {
		fresh, _ := encodeOutcome(formatTwoOutcome())
		t.Errorf("got %+v, %v; today it would be %x", got, err, fresh)
	}
}
