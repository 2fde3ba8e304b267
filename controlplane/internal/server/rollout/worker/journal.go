package worker

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/proto/mask"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
)

// journal implements [engine.Journal] on the stream, whose frames the server
// commits in order. So only the record of a call that is about to be sent has to
// wait for its commit: all that led to the call is then committed too.
type journal struct {
	server  *server
	fleet   *fleet
	secrets *mask.Set
	// outcomes and calls are those of earlier workers, and do not change during the run.
	outcomes map[string]*apiv1.JournalOutcome
	calls    map[string]*apiv1.JournalCall
	// known holds the secrets that need not be written again.
	known map[string]bool

	// called and halted are sets of hosts.
	called, halted sync.Map
}

func newJournal(server *server, fleet *fleet, secrets *mask.Set) *journal {
	return &journal{
		server: server, fleet: fleet, secrets: secrets,
		outcomes: map[string]*apiv1.JournalOutcome{}, calls: map[string]*apiv1.JournalCall{}, known: map[string]bool{},
	}
}

func (j *journal) load(page *apiv1.JournalPage) error {
	for _, encoded := range page.GetRecords() {
		var record apiv1.JournalRecord
		if err := proto.Unmarshal(encoded, &record); err != nil {
			return fmt.Errorf("the journal is damaged: %w", err)
		}
		switch content := record.GetRecord().(type) {
		case *apiv1.JournalRecord_Outcome:
			j.outcomes[record.GetId()] = content.Outcome
		case *apiv1.JournalRecord_Call:
			j.calls[record.GetId()] = content.Call
			j.noteCall(record.GetId())
		case *apiv1.JournalRecord_Secret:
			j.known[string(content.Secret)] = true
			j.secrets.Add(string(content.Secret))
		default:
			return fmt.Errorf("the journal's record %q was written by a newer release of muster", record.GetId())
		}
	}
	return nil
}

// Outcome is asked before anything is evaluated, so this is where a run pauses.
func (j *journal) Outcome(id engine.ID) (*engine.Outcome, bool) {
	if stored, ok := j.recorded(id); ok {
		o := decodeOutcome(stored)
		o.ID = id
		j.fleet.learn(cmp.Or(o.FactsHost, id.Host), o.Facts)
		return o, true
	}
	// The summary of a loop begins nothing, and holds what its items notified.
	if id.Host != "" && id.Attempt == 0 && !strings.Contains(id.Path, ":") {
		j.server.count(1)
		return nil, false
	} else if j.server.proceed() {
		return nil, false
	}
	// No rescue and no handler runs on a host that is unreachable.
	j.halted.Store(id.Host, true)
	return &engine.Outcome{ID: id, Status: event.Unreachable, Result: &value.Map{}}, true
}

func (j *journal) recorded(id engine.ID) (stored *apiv1.JournalOutcome, ok bool) {
	if len(j.outcomes) > 0 {
		stored, ok = j.outcomes[id.String()]
	}
	return stored, ok
}

func (j *journal) RecordOutcome(o *engine.Outcome) error {
	defer j.server.count(-1)
	for _, secret := range o.Secrets {
		if j.known[secret] {
			continue
		}
		encoded, err := proto.Marshal(&apiv1.JournalRecord{Record: &apiv1.JournalRecord_Secret{Secret: []byte(secret)}})
		if err != nil {
			return err
		}
		j.server.tell(&apiv1.WorkerReport{Report: &apiv1.WorkerReport_SharedRecord{SharedRecord: encoded}})
	}
	j.fleet.learn(cmp.Or(o.FactsHost, o.ID.Host), o.Facts)
	encoded, err := encodeRecord(&apiv1.JournalRecord{Id: o.ID.String(), Record: &apiv1.JournalRecord_Outcome{Outcome: encodeOutcome(o)}})
	if err != nil {
		return err
	}
	return j.write(encoded, false)
}

func (j *journal) Call(id string) (engine.CallRecord, bool) {
	stored, ok := j.calls[id]
	return engine.CallRecord{Instance: stored.GetInstance(), Result: stored.GetResult()}, ok
}

func (j *journal) RecordCall(id string, record engine.CallRecord) error {
	j.noteCall(id)
	encoded, err := encodeCall(id, record)
	if err != nil {
		return err
	}
	return j.write(encoded, record.Result == nil)
}

func encodeCall(id string, record engine.CallRecord) ([]byte, error) {
	return encodeRecord(&apiv1.JournalRecord{Id: id, Record: &apiv1.JournalRecord_Call{Call: &apiv1.JournalCall{Instance: record.Instance, Result: record.Result}}})
}

func encodeRecord(record *apiv1.JournalRecord) ([]byte, error) {
	encoded, err := proto.Marshal(record)
	if err != nil {
		return nil, fmt.Errorf("the journal cannot hold %s: %w", record.GetId(), err)
	}
	return encoded, nil
}

func (j *journal) write(encoded []byte, wait bool) error {
	report := &apiv1.WorkerReport{Report: &apiv1.WorkerReport_Record{Record: encoded}}
	if !wait {
		return j.server.conn.Send(report)
	}
	committed, done, err := j.server.ask(report)
	defer done()
	if err == nil {
		<-committed
	}
	return err
}

// noteCall reads the host from a call's id, which begins as [engine.ID.String] does.
func (j *journal) noteCall(id string) {
	_, rest, _ := strings.Cut(id, " ")
	quoted, _ := strconv.QuotedPrefix(rest)
	if host, err := strconv.Unquote(quoted); err == nil && !j.touched(host) {
		j.called.Store(strings.Clone(host), true)
	}
}

func (j *journal) touched(host string) bool {
	_, ok := j.called.Load(host)
	return ok
}

// stopped reports whether a cancellation took the host out of the run. No name stands for a whole play.
func (j *journal) stopped(host string) bool {
	_, ok := j.halted.Load(host)
	return ok
}
