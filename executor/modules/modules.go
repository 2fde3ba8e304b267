// Package modules lists the modules that are built into the executor.
package modules

import (
	"github.com/musterfleet/muster/executor/modules/commands"
	"github.com/musterfleet/muster/executor/modules/facts"
	"github.com/musterfleet/muster/executor/modules/files"
	"github.com/musterfleet/muster/proto/module"
)

// All returns every built-in module.
func All() []module.Module {
	return []module.Module{
		commands.Command(),
		commands.Shell(),
		facts.Setup(),
		files.Copy(),
		files.File(),
		files.LineInFile(),
		files.Slurp(),
		files.Stat(),
		files.Tempfile(),
		ping(),
	}
}
