package module

import (
	"errors"
	"slices"

	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// errNotObserved fails a call that was only to be observed. Its task then takes the usual way.
var errNotObserved = errors.New("the call cannot be answered by observing alone")

// Observable marks a module that may be planned ahead of its task's turn, and again in it. Its plan has no effect that
// [NotAhead] or [Act] does not hold back, waits for nothing, and reports no facts. This is no part of the SDK.
func Observable(m Module) Module {
	m.observable = true
	return m
}

// IsObservable reports whether a module has been marked by [Observable].
func IsObservable(m Module) bool { return m.observable }

// NotAhead must precede whatever a plan does that others could notice, such as a download.
func NotAhead(n *Node) error {
	if n != nil && n.call.GetObserve() {
		return errNotObserved
	}
	return nil
}

// Act is [NotAhead] for an effect on the node itself. What was observed before it is void, though no change is reported.
func Act(n *Node) error {
	if err := NotAhead(n); err != nil {
		return err
	}
	n.result.Acted = true
	return nil
}

// CheckObservable refuses a call that is only to be observed, and would have an effect all the same.
func CheckObservable(m Module, call *executorv1.Call) error {
	if !call.GetObserve() {
		return nil
	}
	startsMore := call.GetProgram() != nil || call.GetJob() != nil || call.GetPolledJob() != nil
	if !m.observable || startsMore || call.GetEndsJobsOf() != "" || HasShellGuard(call) {
		return errNotObserved
	}
	return nil
}

// HasShellGuard reports whether one of a call's guards runs a command, which must not happen ahead of its turn.
func HasShellGuard(call *executorv1.Call) bool {
	runsCommand := func(guard *executorv1.Guard) bool { return guard.GetCommand() != nil }
	return slices.ContainsFunc(call.GetGuards(), runsCommand)
}
