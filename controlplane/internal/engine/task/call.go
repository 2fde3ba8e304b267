package task

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/action"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// caller runs the module or the action that has been decided on.
type caller struct {
	attempt  *Attempt
	env      *Env
	site     *Site
	decision *decision
	notes    *notes
	// connection is rendered at the first module call.
	connection func() (*connection, error)
	// background is set for a task with poll: 0.
	background *executorv1.Job
	// polled is set for any other task with async.
	polled *polling
	// scope, if set, replaces the task's variables for an action that another one calls.
	scope jinja.Scope
	// muted keeps the output of its calls from being shown while it is written.
	muted bool

	// mu guards what follows: a plugin may make calls from several goroutines.
	mu sync.Mutex
	// guards are those that no call has carried yet.
	guards *guards
	// slot is dropped by an action that makes several calls.
	slot       *calls.Slot
	manyCalls  bool
	tempDir    string
	removeTemp func()
}

func newCaller(a *Attempt) *caller {
	return &caller{
		attempt: a, env: a.env, site: a.site, decision: &a.decision, notes: a.notes, slot: a.input.Slot,
		connection: sync.OnceValues(a.connection),
	}
}

func (c *caller) removeTempDir() {
	if c.removeTemp != nil {
		c.removeTemp()
	}
}

// EndsWithItsCall reports whether a task, as a rule, makes one call and waits for nothing after it.
func EndsWithItsCall(task *playbook.Task) bool {
	if task.Entry == nil || task.Kind != playbook.Ordinary || task.Async != nil {
		return false
	}
	return task.Entry.Action == nil || task.Entry.OneCall
}

func carriesGuards(task *playbook.Task) bool {
	if task.Entry == nil || task.Kind != playbook.Ordinary {
		return false
	}
	return task.Entry.Action == nil || task.Entry.CarriesGuards
}

// readTimeLimit reads timeout, async and poll, and returns the task's limit in
// seconds. The call of a task that is polled stays open while its job runs, under
// the limit of async. One with poll: 0 leaves its job behind. OfRun is set if the
// run's limit holds instead.
func (c *caller) readTimeLimit() (limit float64, ofRun bool, err error) {
	r := c.attempt.render
	task := c.decision.task
	timeout, timeoutErr := r.Number(task.Timeout, 0)
	async, asyncErr := r.Number(task.Async, 0)
	poll, pollErr := r.Number(task.Poll, 1)
	if err := cmp.Or(timeoutErr, asyncErr, pollErr); err != nil {
		return 0, false, err
	}
	entry := task.Entry
	// A setting of ansible.cfg has no position, and gives way to the run's.
	written := task.Timeout != nil && task.Timeout.Pos != source.Pos{}
	if c.attempt.env.Options.Timeout > 0 && async <= 0 && !written && entry != nil && !entry.Waits {
		return 0, true, nil
	}
	if async <= 0 {
		return timeout, false, nil
	}
	if task.Kind != playbook.Ordinary || entry.Action != nil && !entry.Detachable || entry.Program != nil {
		wrong := source.Errorf(task.Async.Pos, "%s does not run on the node alone, so it cannot be async", task.Action)
		message := "This action (" + task.Action + ") does not support async."
		return 0, false, verbatim{message, wrong.WithHint("bound it with timeout")}
	}
	dir, err := actions.JobDirectory(r.ctx, &actionHost{caller: c, entry: entry})
	if poll > 0 || c.decision.mode == executorv1.Mode_MODE_WHY_RUN {
		c.polled = &polling{limit: async, directory: dir}
		if timeout > 0 {
			return min(timeout, async), false, err
		}
		return async, false, err
	}
	c.background = &executorv1.Job{Directory: []byte(dir), TimeoutMs: uint64(seconds(async).Milliseconds())}
	return timeout, false, err
}

// run reports whether there is a result to judge.
func (c *caller) run(ctx context.Context, args *value.Map) (ran bool, err error) {
	task := c.decision.task
	var result action.Result
	if task.Kind == playbook.CustomResource {
		result, err = c.attempt.runResource(ctx, args)
	} else {
		result, err = c.invoke(ctx, task.Entry, action.Call{Args: args, Forwarded: true}, 0)
	}
	// An action that made no call, or failed before one, has yet to hear its guards.
	if guardErr := c.passGuards(ctx); guardErr != nil {
		return false, guardErr
	}
	if err == nil {
		c.notes.record(result, c.env.Rule)
		return true, nil
	}
	// As in Ansible, failed_when cannot overrule a core action that gave up. Nor is a plugin's fault retried.
	_, fault := errors.AsType[*action.Fault](err)
	return task.Entry.Plugin != "" && !fault, err
}

// passGuards has the guards answered by themselves, if no call has carried them.
func (c *caller) passGuards(ctx context.Context) error {
	c.mu.Lock()
	pending := c.guards
	c.mu.Unlock()
	if pending == nil {
		return nil
	}
	needsNode := func(test *executorv1.Guard) bool {
		_, constant := test.GetTest().(*executorv1.Guard_Constant)
		return !constant
	}
	if slices.ContainsFunc(pending.tests, needsNode) {
		result, err := c.callModule(ctx, &catalog.Entry{}, action.Call{Forwarded: true})
		if err == nil && result.Failed {
			return errors.New(result.Message)
		}
		return err
	}
	c.guards = nil
	for _, test := range pending.tests {
		if test.GetConstant() == test.GetSkipWhen() {
			c.notes.outcome.SkippedBy = test.GetKeyword()
			return errGuarded
		}
	}
	return nil
}

// callModule makes one round trip to the task's node.
func (c *caller) callModule(ctx context.Context, entry *catalog.Entry, request action.Call) (action.Result, error) {
	result, err := c.roundTrip(ctx, entry, request)
	if err != nil {
		c.notes.mu.Lock()
		defer c.notes.mu.Unlock()
		c.notes.refused = true
		return action.Result{}, err
	}
	return c.notes.absorb(result, c.decision.task, c.env.Secrets)
}

func (c *caller) roundTrip(ctx context.Context, entry *catalog.Entry, request action.Call) (*executorv1.Result, error) {
	conn, err := c.connection()
	if err != nil {
		return nil, err
	}
	call := c.newCall(ctx, entry, request, conn)
	sending := c.newRequest(call, conn)
	call.Content, sending.Offers, err = c.env.Calls.Offer(request.Content)
	if err != nil {
		return nil, err
	}
	c.hideSplitSecrets(entry, request.Args)
	call.Secrets = secretsIn(c.env.Secrets, call, request)
	// A password that this task would replace stays in its file, where the diff of a later task may come upon it.
	if !call.GetDiff() && call.GetMode() != executorv1.Mode_MODE_UNSPECIFIED {
		call.UnshownDiff = len(call.GetSecrets()) > 0 || holdsUnlistedSecret(c.env.Secrets, call, request)
	}
	sending.Program = entry.Program
	sending.Followable = request.Forwarded
	if call.GetStreamOutput() && c.site.Rehearsal == nil {
		show, end := c.liveOutput()
		defer end()
		sending.Output = show
	}
	if err := c.prepareAhead(&sending, entry, request); err != nil {
		return nil, err
	}
	if conn.target.Kind.SharesFiles() && !entry.Doc.ReadOnly && c.site.Rehearsal == nil {
		c.attempt.render.mayHaveWritten.Store(true)
	}

	began := time.Now()
	result, err := c.send(ctx, sending)
	if err == nil && entry.Name != "" {
		c.env.Sink.Emit(event.Call{Name: c.env.Secrets.Name(entry.Name), Duration: time.Since(began)})
	}
	return result, err
}

func (c *caller) newRequest(call *executorv1.Call, conn *connection) calls.Request {
	c.mu.Lock()
	defer c.mu.Unlock()
	return calls.Request{
		Call: call, Target: conn.target, Delegate: c.decision.delegate,
		Slot: c.slot, Last: EndsWithItsCall(c.decision.task), Impatient: c.site.Early,
	}
}

func (c *caller) newCall(
	ctx context.Context, entry *catalog.Entry, request action.Call, conn *connection,
) *executorv1.Call {
	task := c.decision.task
	options := &c.env.Options
	noLog := c.notes.noLog
	call := &executorv1.Call{
		Module:        entry.Module,
		Arguments:     value.MapToProto(request.Args),
		Environment:   conn.environment,
		Become:        conn.become,
		Mode:          c.decision.mode,
		Diff:          c.decision.diff && !noLog,
		Job:           c.background,
		StrictSecrets: options.StrictSecrets,
		FailureData:   c.site.Rescuable,
		// Output that is about to become a secret cannot be shown while it is written.
		StreamOutput: options.Stream && !noLog && !c.muted && task.SecretResults == nil && task.Projections == nil,
	}
	shown := options.WantValues || options.Verbosity > 0 || task.FailedWhen != nil || task.Until != nil
	switch {
	case !request.Forwarded || usesResult(task):
		call.Reply = executorv1.Reply_REPLY_DATA
	case task.SecretResults != nil || shown && !noLog:
		call.Reply = executorv1.Reply_REPLY_DISPLAY
	}
	for _, path := range task.SecretResults {
		call.SecretResults = append(call.SecretResults, strings.TrimSuffix(path, "_lines"))
	}
	if deadline, ok := ctx.Deadline(); ok {
		call.TimeoutMs = uint64(max(1, time.Until(deadline).Milliseconds()))
	}
	if options.WhyRun || c.site.Probing {
		call.Assume = c.site.Prediction.anything
		call.ExpectedPaths = c.site.Prediction.paths
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.guards != nil {
		call.Guards = c.guards.tests
		call.GuardDirectory = []byte(c.guards.directory)
		c.guards = nil
	}
	return call
}

// usesResult reports whether the play reads the task's return values.
func usesResult(task *playbook.Task) bool {
	if task.Register != "" || task.Projections != nil {
		return true
	}
	readsTask := func(e *jinja.Expr) bool { return strings.Contains(e.Source(), "_task") }
	return slices.ContainsFunc(slices.Concat(task.ChangedWhen, task.FailedWhen, task.Until), readsTask)
}

func (c *caller) liveOutput() (show func(*executorv1.Output), end func()) {
	secrets := c.env.Secrets
	task := c.site.Walk.Announce()
	host := secrets.Host(c.site.Host)
	show = func(output *executorv1.Output) {
		stderr := output.GetChannel() == executorv1.Channel_CHANNEL_STDERR
		c.env.Sink.Emit(
			event.Output{Task: task, Host: host, Text: secrets.Text(string(output.GetText())), Stderr: stderr})
	}
	end = func() { c.env.Sink.Emit(event.Output{Task: task, Host: host, Last: true}) }
	return show, end
}
