package worker

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/proto/mask"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// recorder takes records, and commits them in their order.
type recorder interface {
	report(*workerv1.Report)
	sync()
}

// journal implements [engine.Journal]. Records are committed in order, so only that of a call
// which is about to be sent has to wait for its commit: all that led to the call is then committed too.
type journal struct {
	recorder recorder
	secrets  *mask.Set

	// What follows is from earlier workers, and does not change during the run.
	outcomes     map[string][]byte
	calls        map[string]map[int]calls.Record
	knownSecrets map[string]bool
	fileContents [][]byte
	// encodedCalls holds, while the journal is being read, the calls of the attempts that have no outcome yet.
	encodedCalls map[string][][]byte
	// order holds the ids of the outcomes, for a rollback.
	order []string

	// scripts holds, by command, what inventory scripts have printed and this worker has yet to ask for.
	scriptsMu sync.Mutex
	scripts   map[string][][]byte
}

func newJournal(to recorder, secrets *mask.Set) *journal {
	return &journal{
		recorder: to, secrets: secrets,
		outcomes: map[string][]byte{}, calls: map[string]map[int]calls.Record{},
		knownSecrets: map[string]bool{}, scripts: map[string][][]byte{}, encodedCalls: map[string][][]byte{},
	}
}

func (j *journal) read(from *server) error {
	pages := must(from.client.ReadJournal(context.Background(), &workerv1.ReadJournalRequest{}))
	for reply := receive(pages); reply != nil; reply = receive(pages) {
		var page journalv1.Page
		if err := proto.Unmarshal(reply.GetPage(), &page); err != nil {
			return fmt.Errorf("the journal is damaged: %w", err)
		}
		for _, record := range page.GetRecords() {
			if err := j.load(record); err != nil {
				return err
			}
		}
	}
	return j.decodeCalls()
}

func (j *journal) decodeCalls() error {
	for attempt, all := range j.encodedCalls {
		for _, encoded := range all {
			var call journalv1.Call
			if err := proto.Unmarshal(encoded, &call); err != nil {
				return fmt.Errorf("the journal's record %s is damaged: %w", attempt, err)
			}
			j.loadCall(attempt, &call)
		}
	}
	clear(j.encodedCalls)
	return nil
}

func (j *journal) load(encoded []byte) error {
	var record journalv1.Record
	if err := proto.Unmarshal(encoded, &record); err != nil {
		return fmt.Errorf("the journal is damaged: %w", err)
	}
	for _, stored := range record.GetReplaced() {
		j.secrets.AdoptReplaced(mask.Replaced{
			File: string(stored.GetFile()), Line: string(stored.GetLine()),
			Start: int(stored.GetStart()), End: int(stored.GetEnd()),
		})
	}
	id := record.GetId()
	switch content := record.GetRecord().(type) {
	case *journalv1.Record_Outcome:
		j.outcomes[id] = content.Outcome
		j.order = append(j.order, id)
		delete(j.encodedCalls, id)
	case *journalv1.Record_Call:
		j.encodedCalls[id] = append(j.encodedCalls[id], content.Call)
	case *journalv1.Record_Secret:
		j.knownSecrets[string(content.Secret)] = true
		j.secrets.Adopt(string(content.Secret))
	case *journalv1.Record_FileContent:
		j.fileContents = append(j.fileContents, content.FileContent)
	case *journalv1.Record_ScriptOutput:
		j.scripts[id] = append(j.scripts[id], content.ScriptOutput)
	default:
		return fmt.Errorf("the journal's record %q was written by a newer release of muster", id)
	}
	return nil
}

func (j *journal) loadCall(attempt string, call *journalv1.Call) {
	if j.calls[attempt] == nil {
		j.calls[attempt] = map[int]calls.Record{}
	}
	number := int(call.GetNumber())
	record, known := j.calls[attempt][number]
	if !known {
		record = calls.Record{
			Delegate: call.GetDelegate(),
			Module:   call.GetModule(),
			Node:     call.GetNode(),
			Instance: call.GetInstance(),
		}
	}
	record.Result = call.GetResult()
	j.calls[attempt][number] = record
}

func (j *journal) write(record *journalv1.Record) error {
	encoded, err := proto.Marshal(record)
	if err != nil {
		return fmt.Errorf("the journal cannot hold %s: %w", record.GetId(), err)
	}
	j.recorder.report(&workerv1.Report{Report: &workerv1.Report_Record{Record: encoded}})
	return nil
}

func (j *journal) Outcome(id task.ID) (*task.Outcome, error) {
	if len(j.outcomes) == 0 {
		return nil, nil
	}
	encoded, recorded := j.outcomes[id.String()]
	if !recorded {
		return nil, nil
	}
	o, err := decodeOutcome(encoded)
	if err != nil {
		return nil, fmt.Errorf("the journal's record %s is damaged: %w", id, err)
	}
	o.ID = id
	return o, nil
}

func (j *journal) RecordOutcome(o *task.Outcome) error {
	for _, secret := range o.Secrets {
		if j.knownSecrets[secret] {
			continue
		}
		if err := j.write(&journalv1.Record{Record: &journalv1.Record_Secret{Secret: []byte(secret)}}); err != nil {
			return err
		}
	}
	encoded, err := encodeOutcome(o)
	if err != nil {
		return fmt.Errorf("the journal cannot hold %s: %w", o.ID, err)
	}
	record := &journalv1.Record{Id: o.ID.String(), Record: &journalv1.Record_Outcome{Outcome: encoded}}
	for _, value := range j.secrets.TakeReplaced() {
		record.Replaced = append(record.Replaced, &journalv1.Replaced{
			File: []byte(value.File), Line: []byte(value.Line), Start: uint32(value.Start), End: uint32(value.End),
		})
	}
	return j.write(record)
}

func (j *journal) Calls(attempt string) map[int]calls.Record { return j.calls[attempt] }

func encodeCall(key calls.Key, record calls.Record) *journalv1.Call {
	return &journalv1.Call{
		Number: uint32(key.Number), Delegate: record.Delegate, Module: record.Module,
		Node: record.Node, Instance: record.Instance, Result: record.Result,
	}
}

func (j *journal) RecordCall(key calls.Key, record calls.Record) error {
	encoded, err := proto.Marshal(encodeCall(key, record))
	if err != nil {
		return fmt.Errorf("the journal cannot hold %s: %w", key.Attempt, err)
	}
	err = j.write(&journalv1.Record{Id: key.Attempt, Record: &journalv1.Record_Call{Call: encoded}})
	if err == nil && record.Result == nil {
		j.recorder.sync()
	}
	return err
}

func (j *journal) RecordResult(key calls.Key, result *executorv1.Result) error {
	return j.RecordCall(key, calls.Record{Result: result})
}

func (j *journal) recordFileContent(content []byte) {
	// Only text that is not UTF-8 could fail to be encoded, and this record has none.
	_ = j.write(&journalv1.Record{Record: &journalv1.Record_FileContent{FileContent: content}})
}

// runScript has each reading of the inventory run its scripts once, however often the run is resumed.
func (j *journal) runScript(command string, run func() ([]byte, error)) ([]byte, error) {
	command = strings.ToValidUTF8(command, "\ufffd")
	j.scriptsMu.Lock()
	defer j.scriptsMu.Unlock()
	if earlier := j.scripts[command]; len(earlier) > 0 {
		j.scripts[command] = earlier[1:]
		return earlier[0], nil
	}
	output, err := run()
	if err != nil {
		return nil, err
	}
	return output, j.write(&journalv1.Record{Id: command, Record: &journalv1.Record_ScriptOutput{ScriptOutput: output}})
}

// replayInventory gives a rollback the hosts and groups that the run before it has made.
func (j *journal) replayInventory(into *inventory.Inventory, ownRun string) error {
	for _, id := range j.order {
		if strings.HasPrefix(id, ownRun+" ") {
			continue
		}
		o, err := decodeOutcome(j.outcomes[id])
		if err != nil {
			return fmt.Errorf("the journal's record %s is damaged: %w", id, err)
		}
		if !o.Failed() {
			// What the inventory refuses has stopped that run, and must not stop its rollback.
			_ = o.Effects.ChangeInventory(into, o.ID.Host)
		}
	}
	return nil
}
