// Package services holds the modules that manage daemons and scheduled jobs.
package services

import (
	"context"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/executor/modules/facts"
	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// All returns the modules of this family.
func All() []module.Module {
	return []module.Module{service(), systemd(), sysvinit(), serviceFacts(), cron()}
}

type serviceArgs struct {
	systemdArgs
	scriptArgs
	Runlevel  string   `arg:"runlevel" default:"default" doc:"The OpenRC runlevel that enabled concerns."`
	Runlevels []string `arg:"runlevels" doc:"The runlevels that enabled concerns, if they are several or those of System V."`
	Use       string   `arg:"use" default:"auto" doc:"The service manager: systemd, sysvinit or openrc."`
	managerDefaults
}

func service() module.Module {
	return module.New("service", planService).Documented(module.Doc{
		Summary:  "Start, stop or enable a service with the node's own service manager.",
		Examples: "- service: {name: nginx, state: started, enabled: true}\n",
		Returns:  serviceReturns(),
	})
}

func serviceReturns() []module.Return {
	return []module.Return{
		returns.Text("name", "The service."),
		returns.Text("state", "Whether it is started or stopped, if that was asked for."),
		returns.Doc("enabled", value.TypeBool, "Whether it starts at boot, if that was asked for."),
		returns.Doc("status", value.TypeMap, "What its manager said of it before."),
	}
}

func manager(use string) string {
	use = use[strings.LastIndex(use, ".")+1:]
	if use != "auto" && use != "service" {
		return strings.TrimSuffix(use, "_service")
	}
	switch found := facts.ServiceManager(); {
	case found == "systemd" || conffile.Exists("/run/systemd/system"):
		return "systemd"
	case conffile.Exists("/sbin/openrc"):
		return "openrc"
	}
	return "sysvinit"
}

func planService(ctx context.Context, node *module.Node, args serviceArgs) (module.Plan, error) {
	use := manager(args.Use)
	if merged := args.under(node, use); merged != nil {
		return module.Delegate(ctx, node, service(), merged)
	}
	if use == "systemd" {
		if args.Pattern != "" || args.Arguments != "" {
			node.Warn("systemd has no use for pattern and arguments")
		}
		return planSystemd(ctx, node, args.systemdArgs)
	}
	if args.Masked != nil || args.DaemonReload || args.DaemonReexec || args.Force || args.NoBlock ||
		args.Scope != "system" {
		return module.Plan{}, fmt.Errorf(
			"masked, scope, force, no_block, daemon_reload and daemon_reexec need systemd, and this node's services are run by %s",
			use)
	}
	script := sysvinitArgs{
		Name:       args.Name,
		stateArgs:  args.stateArgs,
		scriptArgs: args.scriptArgs,
		Runlevels:  args.Runlevels,
	}
	switch use {
	case "sysvinit":
		return planSysvinit(ctx, node, script)
	case "openrc":
		return planOpenRC(ctx, node, script, args.Runlevel)
	}
	return module.Plan{}, fmt.Errorf("use must be auto, systemd, sysvinit or openrc, not %q", args.Use)
}

type stateArgs struct {
	State   string `arg:"state" choices:"reloaded,restarted,started,stopped" doc:"What the service must be. restarted and reloaded always act, and start one that is stopped."`
	Enabled *bool  `arg:"enabled" doc:"Whether it starts at boot."`
}

// verb returns what brings a service to the state, or "".
func (a stateArgs) verb(running bool) string {
	switch {
	case a.State == "" || a.State == "started" && running || a.State == "stopped" && !running:
		return ""
	case a.State == "stopped":
		return "stop"
	case !running:
		return "start"
	}
	return strings.TrimSuffix(a.State, "ed")
}

func (a stateArgs) values(name string, status *value.Map) *value.Map {
	values := returns.Texts("name", name).Set("status", status)
	if a.Enabled != nil {
		values.Set("enabled", value.Bool(*a.Enabled))
	}
	if a.State == "stopped" {
		values.Set("state", value.Text("stopped"))
	} else if a.State != "" {
		values.Set("state", value.Text("started"))
	}
	return values
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func unknownService(name string) error {
	return &module.Missing{
		Err:  &module.Failure{Message: "Could not find the requested service " + name + ": host"},
		What: "service " + name,
		Then: "set up " + name,
	}
}
