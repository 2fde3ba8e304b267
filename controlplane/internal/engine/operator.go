package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
)

// ErrQuit ends a run that the operator has left.
var ErrQuit = errors.New("the run was ended from the debugger")

// operator is the person at the terminal, if there is one.
type operator struct {
	run  *run
	sink *serialSink
	// stepping is set for as long as --step asks before each task.
	stepping atomic.Bool
	// talking keeps one conversation from cutting into another.
	talking sync.Mutex
}

func newOperator(r *run, sink *serialSink) *operator {
	o := &operator{run: r, sink: sink}
	o.stepping.Store(r.engine.Options.Step)
	return o
}

// ask masks the question, which is shown outside the events, and holds those back meanwhile.
func (o *operator) ask(ctx context.Context, question string, private bool) (answer string, answered bool, err error) {
	if o.run.engine.Ask == nil {
		return "", false, nil
	}
	defer o.run.env.Calls.Void()
	o.sink.mu.Lock()
	defer o.sink.mu.Unlock()
	return o.run.engine.Ask(ctx, o.run.env.Secrets.Hide(question), private)
}

// confirmStep asks, under --step, whether to run a task.
func (o *operator) confirmStep(j *taskRun, first *playHost) bool {
	if !o.stepping.Load() || j.silent || first.caller != nil {
		return true
	}
	o.talking.Lock()
	defer o.talking.Unlock()
	answer, _, err := o.ask(j.frame.ctx, "Perform task: TASK: "+j.task.Title()+" (N)o/(y)es/(c)ontinue: ", false)
	if err != nil && j.frame.ctx.Err() == nil {
		o.run.abort(err)
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer == "c" || answer == "continue" {
		o.stepping.Store(false)
	}
	return slices.Contains([]string{"y", "yes", "c", "continue"}, answer)
}

// wantsDebugger leaves out a run that keeps a journal, where nobody is there to answer.
func (ps *pass) wantsDebugger(j *taskRun, m *playHost, o *task.Outcome) bool {
	if j.task.Debugger == "" || o.Again || j.isUnannounced(m) || ps.run.engine.Journal != nil {
		return false
	}
	switch j.task.Debugger {
	case playbook.DebugFailed:
		return o.Status == event.Failed && !o.Ignored
	case playbook.DebugUnreachable:
		return o.Status == event.Unreachable
	case playbook.DebugSkipped:
		return o.Status == event.Skipped
	}
	return j.task.Debugger == playbook.DebugAlways
}

// debug talks to the operator about one attempt, and reports whether to redo the task.
func (o *operator) debug(j *taskRun, m *playHost, debugger task.Debugger) (redo bool) {
	o.talking.Lock()
	defer o.talking.Unlock()
	for !o.run.over(j.frame.ctx) {
		line, answered, err := o.ask(j.frame.ctx, "["+m.host.name+"] TASK: "+j.task.Title()+" (debug)> ", false)
		line = strings.TrimSpace(line)
		command, expression, _ := strings.Cut(line, " ")
		switch {
		case err != nil || command == "q" || command == "quit":
			o.run.abort(ErrQuit)
		case !answered:
			o.run.env.Say(event.Warning, "%s: there is no terminal for the debugger, so the run goes on", j.task.Pos)
			return false
		case command == "r" || command == "redo":
			return true
		case command == "c" || command == "continue":
			return false
		case command == "p" || command == "pprint":
			debugger.Print(expression)
		case !slices.Contains([]string{"", "u", "update_task"}, command):
			debugger.Edit(line)
		}
	}
	return false
}
