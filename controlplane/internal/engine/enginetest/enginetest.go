// Package enginetest runs playbooks on nodes that exist only in memory, for the tests of the engine's packages.
package enginetest

import (
	"context"
	"crypto/sha1"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// noteArgs are those of the one module that the nodes have, beside setup and fetch.
type noteArgs struct {
	Text string `arg:"text,freeform"`
	Fail bool   `arg:"fail"`
}

// setupArgs may hold, under report, facts to give beside the host's name.
type setupArgs struct {
	Rest *value.Map `arg:",rest"`
}

// Rig is a compiled project. Its module `note` reports a change, and returns its text as stdout.
type Rig struct {
	Engine engine.Engine
	Plan   *playbook.Plan
	Dir    string
	// Away reports whether a call to a node finds it unreachable. It may be nil.
	Away func(host string, impatient bool) bool

	mu       sync.Mutex
	notes    []string
	said     []string
	messages []string
	plays    int
}

// New compiles the file site.yml among files, for the hosts a to d. One host works at a time, so that notes have one
// order.
func New(t *testing.T, files map[string]string) *Rig {
	t.Helper()
	r := &Rig{Dir: t.TempDir()}
	for name, content := range files {
		path := filepath.Join(r.Dir, name)
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
		if err != nil {
			t.Fatal(err)
		}
	}
	setup := module.New[setupArgs]("setup", nil)
	setup.Doc.ReadOnly = true
	request := runner.Request{
		Playbooks:   []string{filepath.Join(r.Dir, "site.yml")},
		Inventories: []string{"a,b,c,d"},
		Secrets:     mask.NewSet(),
		Sink:        r,
	}
	request.Forks = 1
	modules := []module.Module{module.New[noteArgs]("note", nil), setup, module.New[setupArgs]("fetch", nil)}
	session, err := runner.Open(runner.Linked{Modules: modules}, request)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(session.Close)
	if err := session.LoadInventory(t.Context()); err != nil {
		t.Fatal(err)
	}
	r.Plan, err = session.Compile()
	if err != nil {
		t.Fatal(err)
	}
	r.Engine = session.Engine()
	r.Engine.Nodes = r
	return r
}

// Notes returns what has run on the nodes, as "host:text" with spaces between.
func (r *Rig) Notes() string { return strings.Join(r.notes, " ") }

// Failures returns the messages of the tasks that have failed.
func (r *Rig) Failures() string { return strings.Join(r.said, "\n") }

// Messages returns the notices and warnings.
func (r *Rig) Messages() string { return strings.Join(r.messages, "\n") }

// Plays returns how often a play has been announced.
func (r *Rig) Plays() int { return r.plays }

// Emit implements [event.Sink].
func (r *Rig) Emit(e event.Event) {
	if _, ok := e.(event.PlayStart); ok {
		r.plays++
	}
	if message, ok := e.(event.Message); ok {
		r.messages = append(r.messages, message.Text.String())
	}
	if result, ok := e.(*event.Result); ok && result.Status >= event.Failed {
		values, _ := result.Values.Get().(*value.Map)
		r.said = append(r.said, fmt.Sprintf("%s: %s", result.Host, values.Text("msg")))
	}
}

// Greet implements [calls.Nodes].
func (*Rig) Greet(context.Context, transport.Target) (*executorv1.Hello, error) {
	return &executorv1.Hello{}, nil
}

// Reset implements [calls.Nodes].
func (*Rig) Reset(transport.Target) {}

// Deliver implements [calls.Nodes].
func (r *Rig) Deliver(_ context.Context, delivery calls.Delivery) (calls.Answer, error) {
	host := delivery.Target.Address
	if r.Away != nil && r.Away(host, delivery.Impatient) {
		return calls.Answer{}, &calls.UnsentError{Err: &transport.UnreachableError{Err: errors.New("it is away")}}
	}
	args := value.MapFromProto(delivery.Call.GetArguments())
	text := args.Text("text")
	result := &executorv1.Result{Changed: true, Failed: args.Bool("fail")}
	result.Data = value.MapToProto(value.NewMap(1).Set("stdout", value.Text(text)))
	if delivery.Call.GetModule() == "setup" {
		text = "setup"
		facts := value.NewMap(2).Set("module_setup", value.Bool(true)).Set("ansible_hostname", value.Text(host))
		result = &executorv1.Result{Facts: value.MapToProto(facts.Update(args.Map("report")))}
	}
	if delivery.Call.GetModule() == "fetch" { // Of an empty file.
		text = "fetch"
		empty := value.NewMap(2).
			Set("checksum", value.Text(fmt.Sprintf("%x", sha1.Sum(nil)))).
			Set("data", value.Bytes{})
		result = &executorv1.Result{Data: value.MapToProto(empty)}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notes = append(r.notes, host+":"+text)
	return calls.Answer{Result: result, Acknowledge: func() {}}, nil
}
