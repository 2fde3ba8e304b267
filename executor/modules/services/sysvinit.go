package services

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

type scriptArgs struct {
	Arguments string `arg:"arguments" alias:"args" doc:"More words for an init script."`
	Pattern   string `arg:"pattern" doc:"Text in the command line of the running service, for an init script that has no status."`
	Sleep     int    `arg:"sleep" default:"1" doc:"The seconds between stop and start when an init script restarts."`
}

type sysvinitArgs struct {
	Name string `arg:"name,required" alias:"service" doc:"The script in /etc/init.d."`
	stateArgs
	scriptArgs
	Runlevels []string `arg:"runlevels" doc:"The runlevels that enabled concerns, instead of the script's own."`
	Daemonize bool     `arg:"daemonize" default:"false" doc:"Has no effect: a script always runs in a session of its own."`
}

func sysvinit() module.Module {
	return module.New("sysvinit", planSysvinit).Documented(module.Doc{
		Summary:  "Start, stop or enable a service that has a System V init script.",
		Examples: "- sysvinit: {name: cron, state: started, enabled: true}\n",
		Returns:  serviceReturns(),
	})
}

func (a sysvinitArgs) script() string { return "/etc/init.d/" + a.Name }

func (a sysvinitArgs) check() error {
	if a.State == "" && a.Enabled == nil {
		return errors.New("one of the following is required: state, enabled")
	}
	err := cmp.Or(runcmd.FileName("name", a.Name), runcmd.Operands("runlevels", a.Runlevels...))
	if err == nil && !conffile.Exists(a.script()) {
		return unknownService(a.Name)
	}
	return err
}

func planSysvinit(ctx context.Context, node *module.Node, args sysvinitArgs) (plan module.Plan, err error) {
	if err := args.check(); err != nil {
		return plan, err
	}
	if args.Enabled != nil && !args.bootsAsWanted() {
		verb := either(*args.Enabled, "enable", "disable")
		plan = module.Change("%s %s", verb, args.Name).By(func(ctx context.Context) error {
			if !runcmd.Has(node, "update-rc.d") {
				return runcmd.Step(
					node,
					slices.Concat([]string{"chkconfig"}, runcmd.Option("--level", strings.Join(args.Runlevels, "")),
						[]string{args.Name, either(*args.Enabled, "on", "off")})...)(ctx)
			}
			if err := runcmd.Step(node, "update-rc.d", args.Name, "defaults")(ctx); err != nil {
				return err
			}
			return runcmd.Step(node, append([]string{"update-rc.d", args.Name, verb}, args.Runlevels...)...)(ctx)
		})
	}
	return args.planState(ctx, node, plan)
}

func (a sysvinitArgs) bootsAsWanted() bool {
	differs := func(level string) bool {
		links, _ := filepath.Glob("/etc/rc" + level + ".d/S[0-9][0-9]" + a.Name)
		return (links != nil) != *a.Enabled
	}
	return !slices.ContainsFunc(a.Runlevels, differs) && (len(a.Runlevels) > 0 || !differs("?"))
}

// stepValues is what status says of enabling, or of the change of state, before a program has run for it.
func stepValues(changed bool) *value.Map {
	return value.NewMap(4).Set("changed", value.Bool(changed)).
		Set("rc", value.Null{}).Set("stdout", value.Null{}).Set("stderr", value.Null{})
}

// planState adds to plan what the script must do.
func (a sysvinitArgs) planState(ctx context.Context, node *module.Node, plan module.Plan) (module.Plan, error) {
	extra, err := shellwords.Split(a.Arguments)
	status := value.NewMap(2).Set("enabled", stepValues(plan.Changes()))
	plan = plan.Returning(a.values(a.Name, status))
	if err != nil || a.State == "" {
		return plan, err
	}
	running, err := a.running(ctx, node)
	verb := a.verb(running)
	outcome := stepValues(verb != "")
	status.Set(a.State, outcome)
	if err != nil || verb == "" {
		return plan, err
	}
	run := func(ctx context.Context, verb string) error {
		result, err := runcmd.Exec(ctx, node,
			module.Command{Argv: append([]string{a.script(), verb}, extra...), Dir: "/"})
		outcome.Update(result.Values())
		return cmp.Or(err, result.Err())
	}
	return plan.And(module.Change("%s %s", verb, a.Name).By(func(ctx context.Context) error {
		if verb != "restart" {
			return run(ctx, verb)
		}
		if err := run(ctx, "stop"); err != nil { // Not every script knows restart.
			return err
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Duration(a.Sleep) * time.Second):
		}
		return run(ctx, "start")
	})), nil
}

func (a sysvinitArgs) patternRuns() bool {
	processes, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	return slices.ContainsFunc(processes, func(path string) bool {
		line, _ := os.ReadFile(path) // The process may have ended.
		return bytes.Contains(bytes.ReplaceAll(line, []byte{0}, []byte{' '}), []byte(a.Pattern))
	})
}

func (a sysvinitArgs) running(ctx context.Context, node *module.Node) (bool, error) {
	if a.Pattern != "" {
		return a.patternRuns(), nil
	}
	if err := module.Act(node); err != nil { // A script may do anything, such as remove a stale pid file.
		return false, err
	}
	result, err := runcmd.Try(ctx, node, a.script(), "status")
	said := strings.ToLower(strings.ReplaceAll(result.Stdout, a.Name, ""))
	denies := strings.Count(said, "\n") <= 1 &&
		(strings.Contains(said, "not running") || strings.Contains(said, "stopped"))
	return result.Code == 0 && !denies, err
}
