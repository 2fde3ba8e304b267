package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

// bootID is the default of boot_time_command.
const bootID = "cat /proc/sys/kernel/random/boot_id"

type rebootArgs struct {
	RebootCommand   string   `arg:"reboot_command" doc:"The command to use instead of shutdown. With it, msg and pre_reboot_delay have no effect."`
	SearchPaths     []string `arg:"search_paths" default:"/sbin,/bin,/usr/sbin,/usr/bin,/usr/local/sbin" doc:"Where that command is looked for, instead of PATH."`
	Message         string   `arg:"msg" default:"Reboot initiated by Ansible" doc:"What to tell the users who are logged in."`
	PreRebootDelay  int      `arg:"pre_reboot_delay" alias:"pre_reboot_delay_sec" default:"0" doc:"Seconds of notice, rounded down to minutes."`
	PostRebootDelay int      `arg:"post_reboot_delay" alias:"post_reboot_delay_sec" default:"0" doc:"Seconds to wait after the command, before looking for the node."`
	RebootTimeout   int      `arg:"reboot_timeout" alias:"reboot_timeout_sec" default:"600" doc:"Seconds to wait for the new boot, and again for test_command."`
	ConnectTimeout  int      `arg:"connect_timeout" alias:"connect_timeout_sec" default:"10" doc:"Seconds after which a connection that does not answer is given up for a new one."`
	BootTimeCommand string   `arg:"boot_time_command" default:"cat /proc/sys/kernel/random/boot_id" doc:"A command that prints something else after each boot."`
	TestCommand     string   `arg:"test_command" default:"whoami" doc:"A command that succeeds once the node is ready."`
}

func rebootEntry() catalog.Entry {
	doc := module.Doc{
		Summary:  "Restart the node, and wait until it is back.",
		Examples: "- reboot: {reboot_timeout: 900}\n  only_if: {exists: /var/run/reboot-required}\n",
		Returns: []module.Return{
			{Name: "rebooted", Type: value.TypeBool, Doc: "Whether the node was told to restart."},
			{Name: "elapsed", Type: value.TypeInt, Doc: "The seconds that it took."},
		},
	}
	return entry("reboot", doc, catalog.Traits{}, reboot)
}

func reboot(ctx context.Context, engine Engine, invocation action.Invocation, args rebootArgs) (action.Result, error) {
	switch route, err := engine.Route(); {
	case err != nil:
		return action.Result{}, err
	case route.Runner.Kind.SharesFiles():
		const refusal = "Running reboot with %s connection would reboot the control node."
		return notRebooted(fmt.Sprintf(refusal, route.Runner.Kind)), nil
	case route.Runner.Kind.IsContainer() && args.BootTimeCommand == bootID:
		return notRebooted("A container has the boot id of its host, so its restart would not be noticed. " +
			"Restart it from outside and use wait_for_connection, or set boot_time_command."), nil
	case invocation.Check:
		return action.Result{
			Changed: true,
			Values:  value.NewMap(2).Set("rebooted", value.Bool(true)).Set("elapsed", value.Int(0)),
		}, nil
	}
	run := func(ctx context.Context, line string, patience time.Duration) (action.Result, error) {
		return engine.Probe(ctx, "shell", value.NewMap(1).Set("cmd", value.Text(line)), patience)
	}
	boot, err := run(ctx, args.BootTimeCommand, 0)
	if err != nil || boot.Failed {
		return notRebooted("failed to get host boot time info: " + failureText(boot)), err
	}
	began := time.Now()
	// The node may well take the stream, the executor or the command with it.
	order, err := run(ctx, args.line(), seconds(args.RebootTimeout))
	if rc, _ := order.Values.Get("rc"); err == nil && order.Failed && !diedOfSignal(rc) && order.Values.Has("rc") {
		return notRebooted("Reboot command failed. Error was: " + failureText(order)), nil
	}
	if err := Sleep(ctx, seconds(args.PostRebootDelay)); err != nil {
		return action.Result{}, err
	}
	awaited := "last boot time check"
	err = poll(ctx, seconds(args.RebootTimeout), time.Second, func(ctx context.Context) error {
		now, err := run(ctx, args.BootTimeCommand, seconds(args.ConnectTimeout))
		said := now.Values.Text("stdout")
		if err == nil && !now.Failed && (said == "" || said == boot.Values.Text("stdout")) {
			return errors.New("boot time has not changed")
		}
		return succeeded(now, err)
	})
	if err == nil {
		awaited = "post-reboot test command"
		err = poll(ctx, seconds(args.RebootTimeout), time.Second,
			func(ctx context.Context) error { return succeeded(run(ctx, args.TestCommand, 0)) })
	}
	result, err := waited(ctx, began, fmt.Sprintf("Timed out waiting for %s (timeout=%d)", awaited, args.RebootTimeout),
		err)
	result.Changed = true
	result.Values.Set("rebooted", value.Bool(true))
	return result, err
}

// diedOfSignal reads both the executor's way of saying so and a shell's.
func diedOfSignal(rc value.Value) bool {
	code, _ := rc.(value.Int)
	return code < 0 || code > 128 && code <= 128+64
}

func failureText(result action.Result) string {
	return cmp.Or(strings.TrimSpace(result.Values.Text("stdout")+" "+result.Values.Text("stderr")), result.Message)
}

func notRebooted(message string) action.Result {
	return action.Result{
		Failed:  true,
		Message: message,
		Values:  value.NewMap(2).Set("rebooted", value.Bool(false)).Set("elapsed", value.Int(0)),
	}
}

// line is the shell script that restarts the node. BusyBox has no shutdown.
func (a rebootArgs) line() string {
	// Even a delay of 0 has logind schedule the reboot, which Debian's policy for SELinux denies it.
	when := "now"
	if minutes := a.PreRebootDelay / 60; minutes > 0 {
		when = fmt.Sprint(minutes)
	}
	commands := []string{
		fmt.Sprintf("shutdown -r %s %s", when, shellwords.Quote(a.Message)),
		"reboot",
	}
	if own := strings.TrimSpace(a.RebootCommand); strings.HasPrefix(own, "/") {
		return own
	} else if own != "" {
		commands = []string{own}
	}
	var script strings.Builder
	for _, command := range commands {
		fmt.Fprintf(&script, "for dir in %s; do if [ -x \"$dir\"/%s ]; then\n\"$dir\"/%s\nexit; fi; done\n",
			shellwords.Join(a.SearchPaths), shellwords.Quote(strings.Fields(command)[0]), command)
	}
	missing := fmt.Sprintf("Unable to find command %q in search paths: %s", strings.Fields(commands[0])[0],
		strings.Join(a.SearchPaths, ", "))
	return script.String() + "echo " + shellwords.Quote(missing) + " >&2; exit 127"
}
