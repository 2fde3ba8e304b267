// Package sdktest tests a plugin's features in the test's own process.
//
// Variables, templates and files are served by muster's real engine. Calls are
// recorded, and answered from a script or by a real executor on this machine.
//
//	host := sdktest.NewHost(t, sdktest.Vars{"port": 80}, sdktest.Files{"app.j2": "{{ port }}"})
//	host.Run(sdk.NewAction("deploy", deploy), sdk.Args{"template": "app.j2"})
//	host.WantCall("copy", sdk.Args{"content": "80", "dest": "/etc/app.conf"})
package sdktest

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/musterfleet/muster/controlplane/testhost"
	"github.com/musterfleet/muster/plugins/internal/feature"
	"github.com/musterfleet/muster/plugins/internal/govalue"
	"github.com/musterfleet/muster/plugins/sdk"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

// Host is one host of a pretend inventory. It runs one thing at a time.
type Host struct {
	t        testing.TB
	task     testhost.Task
	siblings []sdk.Feature

	mu             sync.Mutex
	handlers       map[string]Handler
	calls          []recorded
	logs, warnings []string
}

type recorded struct {
	name string
	args *value.Map
}

// NewHost makes a host called localhost, or what the variable inventory_hostname says.
func NewHost(t testing.TB, options ...Option) *Host {
	t.Helper()
	h := &Host{
		t:        t,
		handlers: map[string]Handler{},
		task:     testhost.Task{Dir: t.TempDir(), Vars: &value.Map{}, Secrets: mask.NewSet()},
	}
	for _, option := range options {
		h.must(option.apply(h))
	}
	h.task.Host = cmp.Or(h.task.Vars.Text("inventory_hostname"), "localhost")
	return h
}

func (h *Host) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatalf("sdktest: %v", err)
	}
}

// Dir is the playbook's directory, which holds the [Files] and is removed after the test.
func (h *Host) Dir() string { return h.task.Dir }

// Run runs an action, or a module on this machine, and ends the test if it fails.
// The facts that it sets are variables from then on.
func (h *Host) Run(f sdk.Feature, args sdk.Args) sdk.Result {
	h.t.Helper()
	result, err := h.Try(h.t.Context(), f, args)
	if err != nil {
		h.t.Fatalf("the task failed: %v", err)
	}
	return result
}

// Try is [Host.Run] for a task that may fail, in which case the error is an
// [*sdk.Failure]. Cancelling ctx interrupts the task as Ctrl-C would.
func (h *Host) Try(ctx context.Context, f sdk.Feature, args sdk.Args) (sdk.Result, error) {
	h.t.Helper()
	own := feature.Assemble("", f).Describe().Offers[0]
	if own.Kind != action.KindAction && own.Kind != action.KindModule {
		h.t.Fatalf("sdktest: %s is a %s; use Host.Apply", own.Name, own.Kind)
	}
	var result action.Result
	call := action.Call{Name: own.Name, Args: h.convert(args), Module: own.Kind == action.KindModule}
	h.within(f, func(r *relay) { result, _ = r.runOwn(ctx, call) })
	h.task.Vars = h.task.Vars.Clone().Update(result.Facts)
	return fromAction(result)
}

// Apply runs a filter or a test on its input, or a lookup on a slice of terms.
// The result is plain data, as in [sdk.Values].
func (h *Host) Apply(f sdk.Feature, input any, args sdk.Args) (result any, err error) {
	h.t.Helper()
	functions := feature.Assemble("", f).Functions
	if len(functions) == 0 {
		h.t.Fatal("sdktest: Apply takes a filter, a test or a lookup; use Host.Run")
	}
	operand, err := govalue.From(input)
	h.must(err)
	named := h.convert(args)
	h.within(f, func(r *relay) {
		var v value.Value
		r.registerSecrets(functions[0].Schema, named)
		v, err = functions[0].Run(h.t.Context(), r, operand, named)
		result = govalue.Plain(v)
	})
	return result, err
}

// within calls work on the test's own goroutine, so that it may call t.Fatal, while the engine waits in a task.
func (h *Host) within(f sdk.Feature, work func(*relay)) {
	h.t.Helper()
	plugin := feature.Assemble("", append([]sdk.Feature{f}, h.siblings...)...)
	relays := make(chan *relay)
	finished := make(chan struct{})
	ended := make(chan error, 1)
	go func() {
		ended <- h.task.Run(context.Background(), func(engine action.Host, invocation action.Invocation) {
			relays <- &relay{Host: engine, test: h, plugin: plugin, invocation: invocation}
			<-finished
		})
	}()
	select {
	case err := <-ended:
		h.must(err)
	case r := <-relays:
		defer func() {
			close(finished)
			if err := <-ended; err != nil {
				h.t.Errorf("sdktest: %v", err)
			}
		}()
		work(r)
	}
}

func (h *Host) convert(args sdk.Args) *value.Map {
	h.t.Helper()
	converted, err := govalue.FromMap(args)
	h.must(err)
	return converted
}

// Handler answers a call. An error is the call's failure.
type Handler func(ctx context.Context, args sdk.Args) (sdk.Result, error)

// Handle has handler answer the calls of a module or an action. Without one, a
// call succeeds and changes nothing, unless there is a [LocalExecutor].
func (h *Host) Handle(name string, handler Handler) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.handlers[ansiblename.Short(name)] = handler
}

// Answer is [Host.Handle] for calls that all succeed with one result.
func (h *Host) Answer(name string, result sdk.Result) {
	h.Handle(name, func(context.Context, sdk.Args) (sdk.Result, error) { return result, nil })
}

// Call is one call that an action made.
type Call struct {
	// Name lacks any ansible.builtin. prefix.
	Name string
	// Args are plain data, as in [sdk.Values].
	Args sdk.Args
}

// Calls lists the calls so far, in order.
func (h *Host) Calls() (calls []Call) {
	for _, call := range snapshot(h, &h.calls) {
		calls = append(calls, Call{call.name, govalue.PlainMap(call.args)})
	}
	return calls
}

// WantCall fails the test unless there was a call with exactly these arguments.
func (h *Host) WantCall(name string, args sdk.Args) {
	h.t.Helper()
	want := recorded{ansiblename.Short(name), h.convert(args)}
	calls := snapshot(h, &h.calls)
	if !slices.ContainsFunc(calls,
		func(call recorded) bool { return call.name == want.name && value.Equal(call.args, want.args) }) {
		h.t.Errorf("want the call:%s\ngot:%s", list(want), list(calls...))
	}
}

// WantNoCall fails the test if there was any call of this name.
func (h *Host) WantNoCall(name string) {
	h.t.Helper()
	calls := snapshot(h, &h.calls)
	if slices.ContainsFunc(calls, func(call recorded) bool { return call.name == ansiblename.Short(name) }) {
		h.t.Errorf("want no call of %s, got:%s", name, list(calls...))
	}
}

func list(calls ...recorded) string {
	var text strings.Builder
	for _, call := range calls {
		text.WriteString("\n\t" + call.name + " " + value.Repr(call.args))
	}
	return cmp.Or(text.String(), " no calls")
}

// Logs lists the messages so far, masked.
func (h *Host) Logs() []string { return snapshot(h, &h.logs) }

// Warnings lists the warnings so far, masked.
func (h *Host) Warnings() []string { return snapshot(h, &h.warnings) }

// Mask returns text as muster would show it, with the secrets registered so far.
func (h *Host) Mask(text string) string { return h.task.Secrets.Hide(text) }

func snapshot[T any](h *Host, items *[]T) []T {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(*items)
}
