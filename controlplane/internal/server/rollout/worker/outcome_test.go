package worker

import (
	"encoding/hex"
	"reflect"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/actions"
	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/proto/mask"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
)

// stored is a record as the first release wrote it. It must never be changed to make a test pass.
const stored = "0a15722e302022776562312220703062302f3320322e3112c6010a066661696c6564100118012001280132066e6f745f69663a090a070a01611a02100242090a070a01621a0210024a090a070a01631a02100252090a070a01641a0210025a02646262110a077265737461727412066265666f72656a0732050a032a01ff72090a070a01651a0210027a090a070a01661a0210028201022fff88010192010c0a05762e796d6c12017618019a01110a01681201671a090a070a01671a021002a201060a0167120170aa010f0a090a070a01681a02100210011801b00101b80101"

var storedID = engine.ID{Run: "r.0", Host: "web1", Path: "p0b0/3", Item: 2, Attempt: 1}

func fullOutcome() *engine.Outcome {
	one := func(name string) *value.Map { return value.NewMap(1).Set(name, value.Int(1)) }
	return &engine.Outcome{
		Status: event.Failed, Changed: true, Ignored: true, Again: true, Last: true, SkippedBy: "not_if",
		Result: one("a"), Registered: one("b"), Set: one("c"), Facts: one("d"), FactsHost: "db", Include: one("e"), Params: one("f"),
		Notify: []engine.Notified{{Name: "restart", Timing: playbook.Before}}, Items: value.List{value.Bytes{0xff}}, Paths: []string{"/\xff"}, Blind: true,
		Effects: actions.Effects{
			Included: []actions.IncludedVars{{Paths: []string{"v.yml"}, Name: "v", Merge: true}}, Cacheable: true, Quiet: true,
			Hosts:  []actions.AddedHost{{Name: "h", Groups: []string{"g"}, Vars: one("g")}},
			Groups: []actions.JoinedGroup{{Name: "g", Parents: []string{"p"}}}, Stats: []actions.Stats{{Data: one("h"), PerHost: true, Aggregate: true}},
		},
	}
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
	check(reflect.ValueOf(*decodeOutcome(encodeOutcome(fullOutcome()))))
	for _, o := range []*engine.Outcome{fullOutcome(), {}, {Items: value.List{}, Include: value.NewMap(0), Status: event.Unreachable}} {
		if got := decodeOutcome(encodeOutcome(o)); !reflect.DeepEqual(got, o) {
			t.Errorf("%+v comes back as %+v", o, got)
		}
	}
}

func TestARecordOfTheFirstReleaseIsReplayed(t *testing.T) {
	record, _ := hex.DecodeString(stored)
	j := newJournal(nil, newFleet(), mask.NewSet())
	if err := j.load(&apiv1.JournalPage{Records: [][]byte{record}}); err != nil || j.outcomes[storedID.String()] == nil {
		fresh, _ := proto.Marshal(&apiv1.JournalRecord{Id: storedID.String(), Record: &apiv1.JournalRecord_Outcome{Outcome: encodeOutcome(fullOutcome())}})
		t.Fatalf("the record is not found (%v); today it would be %x", err, fresh)
	}
	if got, _ := j.Outcome(storedID); got.Result.Len() != 1 || got.Status != event.Failed || !reflect.DeepEqual(got.Notify, fullOutcome().Notify) {
		t.Errorf("got %+v", got)
	}
}
