package services

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type systemdArgs struct {
	Name string `arg:"name" alias:"service,unit" doc:"The service, or any unit of systemd."`
	stateArgs
	Masked       *bool  `arg:"masked" doc:"Whether systemd must refuse to start it."`
	DaemonReload bool   `arg:"daemon_reload" alias:"daemon-reload" default:"false" doc:"Make systemd read its units again first. That is not a change."`
	DaemonReexec bool   `arg:"daemon_reexec" alias:"daemon-reexec" default:"false" doc:"Make systemd replace itself first."`
	Force        bool   `arg:"force" doc:"Replace links that are in the way."`
	NoBlock      bool   `arg:"no_block" default:"false" doc:"Do not wait for systemd to finish."`
	Scope        string `arg:"scope" default:"system" choices:"system,user,global" doc:"Whose units: the system's, this user's or every user's."`
}

func systemd() module.Module {
	return module.New("systemd_service", planSystemd).Documented(module.Doc{
		Summary:  "Start, stop, enable or mask a unit of systemd.",
		Examples: "- systemd_service: {name: app, state: restarted, daemon_reload: true}\n",
		Returns:  serviceReturns(),
	})
}

type systemctl struct {
	systemdArgs
	node *module.Node
}

func (s systemctl) run(ctx context.Context, words ...string) (runcmd.Result, error) {
	_, hasRuntime := s.node.LookupEnv("XDG_RUNTIME_DIR")
	return runcmd.Exec(ctx, s.node, module.Command{
		Argv: slices.Concat([]string{"systemctl"}, runcmd.Flag(s.Scope != "system", "--"+s.Scope),
			runcmd.Flag(s.NoBlock, "--no-block"), runcmd.Flag(s.Force, "--force"), words),
		Env: runcmd.Flag(!hasRuntime, fmt.Sprint("XDG_RUNTIME_DIR=/run/user/", os.Geteuid())),
	})
}

func (s systemctl) change(verb string) module.Plan {
	return module.Change("%s %s", verb, s.Name).By(func(ctx context.Context) error {
		result, err := s.run(ctx, verb, s.Name)
		if err == nil && result.Code != 0 {
			return &module.Failure{
				Message: fmt.Sprintf("Unable to %s service %s: %s", verb, s.Name, result.Stderr),
				Values:  result.Values(),
			}
		}
		return err
	})
}

func (s systemctl) reload(ctx context.Context) error {
	for _, verb := range append(runcmd.Flag(s.DaemonReload, "daemon-reload"),
		runcmd.Flag(s.DaemonReexec, "daemon-reexec")...) {
		if err := module.Act(s.node); err != nil {
			return err
		}
		if result, err := s.run(ctx, verb); err != nil || result.Code != 0 {
			return errors.Join(err, result.Err())
		}
	}
	return nil
}

// bootState is what is-enabled says of a unit.
type bootState struct {
	word string
	// linked is whether it lists links that disabling would remove.
	linked bool
}

func (s systemctl) bootState(ctx context.Context) (bootState, error) {
	result, err := s.run(ctx, "is-enabled", "--full", s.Name)
	word, links, _ := strings.Cut(strings.TrimSpace(result.Stdout), "\n")
	return bootState{word, links != ""}, err
}

func (b bootState) differs(enabled bool) bool {
	switch b.word {
	case "static", "generated", "transient": // It can be neither enabled nor disabled.
		return false
	case "indirect": // Enabling it enables other units, such as its socket.
		return enabled != b.linked
	case "alias":
		return !enabled
	}
	return enabled != (b.word == "enabled")
}

func unknownState(shown runcmd.Result) error {
	return &module.Failure{
		Message: "Service is in unknown state: " + strings.TrimSpace(shown.Stderr),
		Values:  shown.Values(),
	}
}

func planSystemd(ctx context.Context, node *module.Node, args systemdArgs) (plan module.Plan, err error) {
	s := systemctl{args, node}
	asksOfUnit := args.State != "" || args.Enabled != nil || args.Masked != nil
	switch {
	case !asksOfUnit && !args.DaemonReload && !args.DaemonReexec && args.Name == "":
		return plan, errors.New(
			"one of the following is required: state, enabled, masked, daemon_reload, daemon_reexec")
	case asksOfUnit && args.Name == "":
		return plan, errors.New("state, enabled and masked need the name of a unit")
	case strings.ContainsAny(args.Name, "*?["):
		return plan, fmt.Errorf("name must be one unit, not the pattern %q; use a loop", args.Name)
	}
	if err = runcmd.Operands("name", args.Name); err == nil && !module.Predicting(node) {
		err = s.reload(ctx) // What is observed next depends on it.
	}
	if err != nil || args.Name == "" {
		return plan, err
	}
	shown, err := s.run(ctx, "show", args.Name)
	if err != nil {
		return plan, err
	}
	status := &value.Map{}
	for _, line := range conffile.Lines(shown.Stdout) {
		if name, setting, found := strings.Cut(line, "="); found && !strings.Contains(name, " ") {
			status.Set(name, value.Text(setting))
		}
	}
	if shown.Code != 0 && args.Scope == "user" && args.State != "" {
		return plan, unknownState(shown) // Without the user's manager, its units cannot even be looked for.
	}
	var boot bootState
	found := status.Text("LoadState") != "not-found"
	if args.Enabled != nil || args.Masked != nil || !status.Has("LoadState") {
		boot, err = s.bootState(ctx)
		if err != nil {
			return plan, err
		}
		found = boot.word != "" && boot.word != "not-found" || found && status.Has("LoadState")
	}
	masked := strings.HasPrefix(boot.word, "masked")
	if args.Masked != nil && *args.Masked != masked {
		plan = s.change(either(masked, "unmask", "mask"))
	}
	if !found && (args.State != "" || args.Enabled != nil) {
		return plan, unknownService(args.Name)
	}
	if args.Enabled != nil {
		target := s
		if boot.word == "alias" && status.Has("Id") { // systemctl enables a unit only by its own name.
			target.Name = status.Text("Id")
			boot, err = target.bootState(ctx)
			if err != nil {
				return plan, err
			}
		}
		// A mask hides whether the unit beneath it is enabled.
		if unmasking := masked && args.Masked != nil && !*args.Masked; unmasking || boot.differs(*args.Enabled) {
			plan = plan.And(target.change(either(*args.Enabled, "enable", "disable")))
		}
	}
	switch active := status.Text("ActiveState"); {
	case args.State == "":
	case active == "" && (strings.Contains(shown.Stderr+shown.Stdout, "chroot") || shown.Code == 0):
		node.Warn("systemd is not running here, so %s is not %s", args.Name, args.State)
	case active == "":
		return plan, unknownState(shown)
	default:
		running := active == "active" || active == "activating" || active == "reloading" ||
			active == "deactivating" && args.State == "stopped"
		if verb := args.verb(running); verb != "" {
			plan = plan.And(s.change(verb))
		}
	}
	return plan.Returning(args.values(args.Name, status)), nil
}
