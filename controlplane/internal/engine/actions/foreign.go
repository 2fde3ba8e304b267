package actions

import (
	"context"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/action"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// Foreign is what an action that was written for Ansible needs beyond [Engine]. Such an action sees the diffs,
// warnings and facts of its calls, and the task has only those that the action hands on.
type Foreign interface {
	Engine
	// Circumstances describes the task.
	Circumstances() (Circumstances, error)
	RunAside(ctx context.Context, call Aside) (action.Result, Remarks, error)
	// Remark adds to what the task reports.
	Remark(remarks Remarks)
	// GiveUp returns the error with which the action is to end. Values join the result of the task.
	GiveUp(message string, values *value.Map, unreachable bool) error
	// Unpredictable reports whether this is a why-run, and then notes that it has not seen the real result.
	Unpredictable() bool
	// ResetConnection has the next call log in afresh.
	ResetConnection() error
}

// Circumstances are a task's keywords, rendered.
type Circumstances struct {
	Task  *playbook.Task
	Name  string
	Route Route
	// Address is the ansible_host of the host that the calls go to, if it has one.
	Address string
	// Delegate is that host, if the task names one, and DelegateScope holds its variables.
	Delegate      string
	DelegateScope jinja.Scope
	Environment   *value.Map
	NoLog         bool
	// Async and Poll are in seconds.
	Async, Poll float64
}

// Aside is a call that may differ from its task.
type Aside struct {
	Entry *catalog.Entry
	Call  action.Call
	// Scope, if set, replaces the task's variables.
	Scope jinja.Scope
	// Environment replaces that of the task's keywords.
	Environment *value.Map
	Check, Diff bool
	// Become is unset for a call that runs as the login user, whatever the task says.
	Become bool
	// Background lets the call be the job of a task with poll: 0.
	Background bool
	// Unnoted keeps plumbing, such as a temporary file, out of the changes that the task lists.
	Unnoted bool
}

// Remarks are what a result holds beside its values.
type Remarks struct {
	Diffs    []*executorv1.Diff
	Warnings []string
	Facts    *value.Map
}
