package engine

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/catalog"
	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/link"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// nextCallID numbers the turn's calls, which a resumed turn makes in the same order.
func (t *turn) nextCallID() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.calls++
	return t.id.String() + "#" + strconv.Itoa(t.calls)
}

// callModule makes one round trip to the task's node.
func (t *turn) callModule(ctx context.Context, entry *catalog.Entry, request action.Call) (action.Result, error) {
	result, err := t.roundTrip(ctx, entry, request)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.detail.refused = t.detail.refused || err != nil || result.GetRefused(); err != nil {
		return action.Result{}, err
	}
	return t.absorbResult(result)
}

func (t *turn) roundTrip(ctx context.Context, entry *catalog.Entry, request action.Call) (*executorv1.Result, error) {
	conn, err := t.connection()
	if err != nil {
		return nil, err
	}
	call := t.newCall(ctx, entry, request, conn)
	offers := &offers{files: t.Compiler.Files}
	if call.Content, err = offers.add(request.Content); err != nil {
		return nil, err
	}
	t.hideSplitSecrets(entry, request.Args)
	call.Secrets = t.secretsIn(call, request)

	began := time.Now()
	result, err := t.exchange(ctx, conn, entry, request, call, offers)
	if err == nil && entry.Name != "" {
		t.emit(event.Call{Name: t.Secrets.Text(entry.Name), Duration: time.Since(began)})
	}
	return result, err
}

func (t *turn) newCall(ctx context.Context, entry *catalog.Entry, request action.Call, conn *connection) *executorv1.Call {
	task := t.task
	call := &executorv1.Call{
		Id: t.nextCallID(), Module: entry.Module, Arguments: value.MapToProto(request.Args),
		Environment: conn.environment, Become: conn.become, Mode: t.mode, Diff: t.diff && !t.noLog,
		Job: t.background, StrictSecrets: t.StrictSecrets, FailureData: t.job.frame.rescuable,
		// Output that is about to become a secret cannot be shown while it is written.
		StreamOutput: t.Stream && !t.noLog && task.SecretResults == nil && task.Projections == nil,
	}
	switch {
	case !request.Forwarded || usesResult(task):
		call.Reply = executorv1.Reply_REPLY_DATA
	case task.SecretResults != nil || !t.noLog && (t.WantValues || t.Verbosity > 0 || task.FailedWhen != nil || task.Until != nil):
		call.Reply = executorv1.Reply_REPLY_DISPLAY
	}
	for _, path := range task.SecretResults {
		call.SecretResults = append(call.SecretResults, strings.TrimSuffix(path, "_lines"))
	}
	if deadline, ok := ctx.Deadline(); ok {
		call.TimeoutMs = uint64(max(1, time.Until(deadline).Milliseconds()))
	}
	if t.WhyRun || t.job.frame.probing {
		call.Assume, call.ExpectedPaths = t.member.prediction.anything, t.member.prediction.paths
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.guards != nil {
		call.Guards, call.GuardDirectory, t.guards = t.guards.tests, []byte(t.guards.directory), nil
	}
	return call
}

func (t *turn) hooks(call *executorv1.Call, offers *offers) (hooks link.Hooks, end func()) {
	if offers.pending() {
		hooks.Read = offers.read
	}
	if !call.GetStreamOutput() {
		return hooks, func() {}
	}
	task, host := t.announce(), t.Secrets.Text(t.member.name)
	hooks.Output = func(output *executorv1.Output) {
		t.emit(event.Output{Task: task, Host: host, Text: t.Secrets.Text(string(output.GetText())), Stderr: output.GetChannel() == executorv1.Channel_CHANNEL_STDERR})
	}
	return hooks, func() { t.emit(event.Output{Task: task, Host: host, Last: true}) }
}

// absorbResult keeps for the task what a call reported, and returns what the caller sees.
func (t *turn) absorbResult(result *executorv1.Result) (action.Result, error) {
	o, d := t.outcome, &t.detail
	d.changed, d.timedOut = d.changed || result.GetChanged(), d.timedOut || result.GetTimedOut()
	d.warnings, d.changes = append(d.warnings, result.GetWarnings()...), append(d.changes, result.GetChanges()...)
	for _, missing := range slices.Compact(result.GetAssumptions()) {
		d.assumptions = append(d.assumptions, "assuming that an earlier task would have made "+missing)
	}
	d.diffs, d.guards = append(d.diffs, result.GetDiffs()...), append(d.guards, result.GetGuards()...)
	o.Blind = o.Blind || result.GetBlind()
	for _, path := range result.GetPaths() {
		o.Paths = append(o.Paths, string(path))
	}
	if result.GetSkippedBy() != "" && t.task.Guards != nil {
		o.SkippedBy = result.GetSkippedBy()
		return action.Result{}, errGuarded
	}
	values := result.GetData()
	if values == nil {
		values = result.GetDisplay()
	}
	out := action.Result{Changed: result.GetChanged(), Failed: result.GetFailed(), Skipped: result.GetSkipped(), Values: value.MapFromProto(values)}
	out.Message = out.Values.Text("msg")
	// The verdict is the result's own fields; a return value must not pass for it.
	for _, name := range []string{"changed", "failed", "skipped", "unreachable", "ansible_facts"} {
		out.Values.Delete(name)
	}
	if result.GetFacts() != nil {
		facts := value.MapFromProto(result.GetFacts())
		o.Facts = o.Facts.Clone().Update(facts)
		out.Values.Set("ansible_facts", facts)
	}
	return out, nil
}
