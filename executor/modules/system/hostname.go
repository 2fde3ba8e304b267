// Package system holds the modules that set up the kernel and the base system.
package system

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// All returns the modules of this family.
func All() []module.Module {
	return []module.Module{
		hostname(),
		timezone(),
		localeGen(),
		sysctl(),
		modprobe(),
		mount(),
		alternatives(),
		iptables(),
		dpkgDivert(),
		pamLimits(),
	}
}

type hostnameArgs struct {
	Name string `arg:"name,required" doc:"The host name."`
	Use  string `arg:"use" choices:"alpine,debian,generic,openrc,redhat,sles,systemd" doc:"Where the name is kept. Left out, that is found out."`
}

func hostname() module.Module {
	return module.New("hostname", planHostname).Documented(module.Doc{
		Summary:  "Set the node's host name, now and for the next boot. /etc/hosts is left alone.",
		Examples: "- hostname: {name: web1}\n",
		Returns:  []module.Return{returns.Text("name", "As given.")},
	})
}

func systemdRuns() bool { return conffile.Exists("/run/systemd/system") }

func planHostname(ctx context.Context, node *module.Node, args hostnameArgs) (plan module.Plan, err error) {
	if args.Name == "" || len(args.Name) > 64 || strings.ContainsAny(args.Name, " \t\"'$`\\/;") ||
		runcmd.Operands("name", args.Name) != nil {
		return plan, fmt.Errorf("%q is not a host name of at most 64 characters", args.Name)
	}
	path := "/etc/hostname"
	prefix := ""
	line := args.Name
	switch args.Use {
	case "openrc":
		path = "/etc/conf.d/hostname"
		prefix = "hostname="
		line = `hostname="` + args.Name + `"`
	case "redhat":
		path = "/etc/sysconfig/network"
		prefix = "HOSTNAME="
		line = "HOSTNAME=" + args.Name
	}
	file, err := conffile.Edit(ctx, node, path)
	if err != nil {
		return plan, err
	}
	lines := setLine(conffile.Lines(file.Text), line,
		func(old string) bool { return old != "" && old[0] != '#' && strings.HasPrefix(old, prefix) })
	plan, err = file.WriteLines(ctx, lines)
	if err != nil {
		return plan, err
	}
	current, err := os.Hostname()
	if current != args.Name {
		argv := []string{"hostname", args.Name}
		if !runcmd.Has(node, "hostname") {
			argv = []string{"hostnamectl", "set-hostname", args.Name}
		}
		plan = module.Change("change the host name to %s", args.Name).By(runcmd.Step(node, argv...)).And(plan)
	}
	short, domain, _ := strings.Cut(args.Name, ".")
	return plan.Returning(returns.Texts("name", args.Name)).
			WithFacts(returns.Texts("ansible_hostname", short, "ansible_nodename", args.Name, "ansible_fqdn", args.Name,
				"ansible_domain", domain)),
		err
}

// setLine puts line in place of the first that matches, or at the end, and drops the other matches.
func setLine(lines []string, line string, matches func(string) bool) []string {
	at := slices.IndexFunc(lines, matches)
	if at < 0 {
		return append(lines, line)
	}
	return slices.Insert(slices.DeleteFunc(lines, matches), at, line)
}

type timezoneArgs struct {
	Name    string `arg:"name" doc:"The zone, such as Europe/Oslo."`
	HWClock string `arg:"hwclock" alias:"rtc" choices:"local,UTC" doc:"The time that the hardware clock keeps."`
}

func timezone() module.Module {
	return module.New("timezone", planTimezone).Documented(module.Doc{
		Summary:  "Set the node's time zone.",
		Examples: "- timezone: {name: Etc/UTC}\n",
		Returns:  []module.Return{returns.Text("name", "As given.")},
	})
}

const localtime, zones = "/etc/localtime", "/usr/share/zoneinfo/"

// currentZone names the node's zone, given the text of /etc/timezone. It is n/a if the files do not agree on one.
func currentZone(written string) string {
	const unknown = "n/a"
	name := strings.TrimSpace(written)
	if name == "" && conffile.Exists("/etc/debian_version") {
		return unknown
	}
	if target, err := os.Readlink(localtime); err == nil {
		_, name, _ = strings.Cut(target, "/zoneinfo/")
	}
	inUse, inUseErr := os.ReadFile(localtime)
	named, namedErr := os.ReadFile(zones + name)
	if inUseErr != nil || namedErr != nil || !bytes.Equal(inUse, named) {
		return unknown
	}
	return name
}

func zoneDiff(before, after string) func(bool, value.List) value.Value {
	return func(bool, value.List) value.Value {
		return value.NewMap(2).Set("before", returns.Texts("name", before)).Set("after", returns.Texts("name", after))
	}
}

func planTimezone(ctx context.Context, node *module.Node, args timezoneArgs) (plan module.Plan, err error) {
	if args.Name == "" && args.HWClock == "" {
		return plan, errors.New("one of the following is required: name, hwclock")
	}
	if err := node.Lock(ctx, localtime); err != nil {
		return plan, err
	}
	if args.Name != "" {
		zone := zones + args.Name
		if info, err := os.Stat(zone); err != nil || info.IsDir() || !filepath.IsLocal(args.Name) {
			return plan, &module.Missing{
				Err:  fmt.Errorf("given timezone %q is not available; is tzdata installed?", args.Name),
				What: "zone " + args.Name,
				Then: "set the time zone to " + args.Name,
			}
		}
		if old, _ := os.Readlink(localtime); !strings.HasSuffix(old, "/zoneinfo/"+args.Name) {
			plan = module.Change("set the time zone to %s", args.Name).
				On(localtime).
				Showing(conffile.Diff(localtime, old+"\n", zone+"\n")).
				By(func(ctx context.Context) error {
					const staged = "/etc/.muster-localtime"
					_ = os.Remove(staged) // A killed run may have left it.
					if err := os.Symlink(zone, staged); err != nil {
						return err
					}
					if err := os.Rename(staged, localtime); err != nil {
						return err
					}
					return fsattr.RestoreLabel(ctx, node, localtime)
				})
		}
		file, err := conffile.Read(node, "/etc/timezone")
		if err == nil {
			plan = plan.ReturningDiff(zoneDiff(currentZone(file.Text), args.Name))
		}
		if err == nil && (file.Old.Exists() || conffile.Exists("/etc/debian_version")) {
			var write module.Plan
			write, err = file.WriteLines(ctx, []string{args.Name})
			plan = plan.And(write)
		}
		if err != nil {
			return plan, err
		}
	}
	local := slices.Contains(conffile.LinesOf("/etc/adjtime"), "LOCAL")
	if args.HWClock != "" && local != (args.HWClock == "local") {
		argv := slices.Concat([]string{"hwclock", "--systohc"}, runcmd.Flag(local, "--utc"),
			runcmd.Flag(!local, "--localtime"))
		if systemdRuns() {
			argv = []string{"timedatectl", "set-local-rtc", fmt.Sprint(!local)}
		}
		plan = plan.And(
			module.Change("keep the hardware clock in %s time", args.HWClock).By(runcmd.Step(node, argv...)))
	}
	return plan.Returning(returns.Texts("name", args.Name)), nil
}
