package task

import (
	"fmt"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/proto/action"
)

// Observing says on which hosts coming tasks are observed ahead.
type Observing string

// The choices. The zero value is [ObserveRemote].
const (
	// ObserveRemote leaves out the hosts on this machine, where a round trip costs less than a guess.
	ObserveRemote Observing = "remote"
	ObserveAlways Observing = "always"
	ObserveNever  Observing = "never"
)

// Set implements the value of a flag.
func (o *Observing) Set(text string) error {
	switch choice := Observing(text); choice {
	case ObserveRemote, ObserveAlways, ObserveNever:
		*o = choice
		return nil
	}
	return fmt.Errorf("it must be remote, always or never, not %q", text)
}

// Ahead is [calls.Ahead] for an attempt. CallsAgain is set if the attempt has more calls of its own to make.
type Ahead struct {
	Outlook *calls.Outlook
	Foresee func(r *calls.Rehearsal, callsAgain bool)
	Most    int
}

// prepareAhead says how a request takes part in observing ahead. It refuses one that a rehearsal must not note.
func (c *caller) prepareAhead(request *calls.Request, entry *catalog.Entry, asked action.Call) error {
	request.Observable = isObservable(entry, request.Call) && c.polled == nil
	runs := alwaysRuns(entry, request.Call, asked.Args.Has("creates") || asked.Args.Has("removes"))
	if rehearsal := c.site.Rehearsal; rehearsal != nil {
		request.Observable = request.Observable && !runs
		return rehearsal.admitCall(request.Call, asked, c.notes.noLog)
	}
	if request.Target.Kind == transport.Local && c.env.Options.Observing != ObserveAlways {
		return nil
	}
	ahead := c.attempt.input.Ahead
	request.Ahead = calls.Ahead{Outlook: ahead.Outlook, Most: ahead.Most}
	// A command may end the connection, as by a reboot, so its result must not wait for observations.
	if ahead.Foresee != nil && (!runs || c.decision.task.NeverChanges()) {
		request.Ahead.Foresee = func(r *calls.Rehearsal) { ahead.Foresee(r, c.manyCalls) }
	}
	return nil
}
