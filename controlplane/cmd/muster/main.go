// Command muster runs Ansible playbooks. It can also start itself as an
// executor, as the bundled plugin, as the host of Python plugins, as a run's keeper, and as ssh's password helper.
package main

//go:generate sh -c "go run . doc --list --markdown >../../../docs/reference.md"
//go:generate go run . doc --list --fill ../../../docs/compatibility.md,../../../docs/migrating.md

import (
	"fmt"
	"os"

	"github.com/musterfleet/muster/controlplane/internal/cli"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/pythonhost"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/sandbox"
	"github.com/musterfleet/muster/executor"
	"github.com/musterfleet/muster/executor/modules"
	"github.com/musterfleet/muster/plugins/std"
)

func main() {
	args := os.Args[1:]
	if len(args) > 0 && args[0] == pluginhost.BundledCommand {
		std.Serve()
		return
	}
	if len(args) > 1 && args[0] == pluginhost.PythonCommand {
		pythonhost.Serve(args[1])
		return
	}
	if len(args) == 1 && args[0] == sandbox.Command {
		exitOn(sandbox.Keep())
		return
	}
	for _, role := range []func([]string) (bool, error){executor.Main, transport.Askpass} {
		if handled, err := role(args); handled {
			exitOn(err)
			return
		}
	}
	self, err := os.Executable()
	exitOn(err)
	endProfile := executor.Profile()
	code := cli.Main(runner.Linked{Self: self, Modules: modules.All(), Bundled: std.Plugin()}, os.Args)
	endProfile()
	os.Exit(code)
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "muster:", err)
		os.Exit(1)
	}
}
