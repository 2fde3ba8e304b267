package pluginhost

import (
	"context"
	"errors"
	"fmt"

	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

const (
	// PythonCommand is the argument that makes muster serve as the host of Python plugins. The interpreter follows it.
	PythonCommand = "internal-python"
	// PythonName is that plugin's name, and PythonFunction the one function that it offers.
	PythonName     = "muster.python"
	PythonFunction = "run"
)

// PythonJob has the host of Python plugins do one job. Scope answers its questions, and is an [action.Querier].
type PythonJob func(ctx context.Context, scope action.Scope, job value.Value) (value.Value, error)

// Python starts nothing. The host's process gets the whole environment, as Ansible's plugins expect, and settings.
func (h *Host) Python(interpreter string, settings []string) PythonJob {
	host := program{
		plugin:      PythonName,
		argv:        []string{h.config.Self, PythonCommand, interpreter},
		environment: []string{"*"},
		settings:    settings,
	}
	return func(ctx context.Context, scope action.Scope, job value.Value) (result value.Value, err error) {
		work := func(on *process) error {
			result, err = on.client.Apply(ctx, action.KindLookup, PythonFunction, scope, job, nil)
			return err
		}
		err = h.processes.useLive(ctx, host, work)
		if fault, ok := errors.AsType[*action.Fault](err); ok {
			return nil, fmt.Errorf("the host of Python plugins %s", fault.What)
		}
		return result, err
	}
}
