package services

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

const openRCLevels = "/etc/runlevels"

func planOpenRC(ctx context.Context, node *module.Node, args sysvinitArgs, level string) (plan module.Plan, err error) {
	levels := args.Runlevels
	if len(levels) == 0 {
		levels = []string{level}
	}
	if err := args.check(); err != nil {
		return plan, err
	}
	for _, level := range levels {
		if err := runcmd.FileName("runlevel", level); err != nil {
			return plan, err
		}
		enabled := conffile.Exists(filepath.Join(openRCLevels, level, args.Name))
		if args.Enabled != nil && *args.Enabled != enabled {
			verb := either(enabled, "disable", "enable")
			plan = plan.And(module.Change("%s %s in the runlevel %s", verb, args.Name, level).
				By(runcmd.Step(node, "rc-update", either(enabled, "delete", "add"), args.Name, level)))
		}
	}
	plan = plan.Returning(args.values(args.Name, &value.Map{}))
	if args.State == "" {
		return plan, nil
	}
	change, err := planOpenRCState(ctx, node, args)
	return plan.And(change), err
}

func planOpenRCState(ctx context.Context, node *module.Node, args sysvinitArgs) (plan module.Plan, err error) {
	extra, err := shellwords.Split(args.Arguments)
	if err != nil {
		return plan, err
	}
	if err := module.Act(node); err != nil { // The service's own script gives its status, and may do anything.
		return plan, err
	}
	status, err := runcmd.Try(ctx, node, "rc-service", args.Name, "status")
	if err != nil {
		return plan, err
	}
	said := strings.ReplaceAll(status.Stdout+status.Stderr, args.Name, "")
	running := status.Code == 0 && !strings.Contains(said, "status: stopped")
	if args.Pattern != "" {
		running = args.patternRuns()
	}
	verb := args.verb(running)
	if args.State == "restarted" {
		verb = "restart" // A stop takes down all that need the service, and only a restart brings them back.
	}
	if verb == "" {
		return plan, nil
	}
	return module.Change("%s %s", verb, args.Name).By(func(ctx context.Context) error {
		if verb == "start" && strings.Contains(said, "status: crashed") { // Until it is reset, it counts as started.
			if err := runcmd.Step(node, "rc-service", args.Name, "zap")(ctx); err != nil {
				return err
			}
		}
		argv := slices.Concat([]string{"rc-service", args.Name, verb}, extra)
		result, err := runcmd.Exec(ctx, node, module.Command{Argv: argv, Dir: "/"})
		return cmp.Or(err, result.Err())
	}), nil
}

// runlevelsOf is null for a service that is in none.
func runlevelsOf(name string) value.Value {
	var levels []string
	directories, _ := filepath.Glob(openRCLevels + "/*")
	for _, directory := range directories {
		if conffile.Exists(filepath.Join(directory, name)) {
			levels = append(levels, filepath.Base(directory))
		}
	}
	if levels == nil {
		return value.Null{}
	}
	return value.Texts(levels)
}
