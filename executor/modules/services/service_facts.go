package services

import (
	"context"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type noArgs struct{}

func serviceFacts() module.Module {
	return module.New("service_facts", planServiceFacts).Documented(module.Doc{
		Summary:  "List the services and their states as the fact services.",
		Examples: "- service_facts:\n",
		ReadOnly: true,
		Returns: []module.Return{
			returns.Doc("ansible_facts.services", value.TypeMap,
				"For each service, its name, source, state and status."),
		},
	})
}

func planServiceFacts(ctx context.Context, node *module.Node, _ noArgs) (module.Plan, error) {
	found := &value.Map{}
	// A listing fails when any one service does, and is good all the same.
	rows := func(columns int, argv ...string) (rows [][]string) {
		result, _ := runcmd.Try(ctx, node, argv...)
		if argv[0] == "systemctl" && result.Code != 0 { // A busy systemd lets a listing time out.
			node.Warn("some of systemd's services may be missing: %v", result.Err())
		}
		for _, line := range conffile.Lines(result.Stdout) {
			rows = append(rows, strings.Fields(line))
		}
		return slices.DeleteFunc(rows, func(row []string) bool { return len(row) < columns })
	}
	switch {
	case runcmd.Has(node, "chkconfig"): // Red Hat's `service --status-all` prints whatever each script likes.
		for _, row := range rows(8, "chkconfig", "--list") {
			if !strings.HasPrefix(row[1], "0:") {
				continue
			}
			status, err := runcmd.Try(ctx, node, "/etc/init.d/"+row[0], "status")
			state := either(err == nil && status.Code == 0, "running", "stopped")
			boot := either(slices.Contains(row, "3:on"), "enabled", "disabled")
			found.Set(row[0], returns.Texts("name", row[0], "state", state, "status", boot, "source", "sysv"))
		}
	case runcmd.Has(node, "rc-status"):
		for _, row := range rows(3, "rc-status", "--servicelist", "--nocolor") {
			if row[1] == "[" {
				service := returns.Texts("name", row[0], "state", row[2], "source", "openrc")
				found.Set(row[0], service.Set("runlevels", runlevelsOf(row[0])))
			}
		}
	default:
		for _, row := range rows(4, "service", "--status-all") {
			if row[0] == "[" && (row[1] == "+" || row[1] == "-") {
				state := either(row[1] == "+", "running", "stopped")
				found.Set(row[3], returns.Texts("name", row[3], "state", state, "source", "sysv"))
			}
		}
	}
	if manager("auto") == "systemd" {
		for _, row := range rows(4, "systemctl", "list-units", "--type=service", "--all", "--plain", "--no-legend") {
			status := either(row[1] == "loaded", row[2], row[1])
			found.Set(row[0], returns.Texts("name", row[0], "state", either(row[3] == "running", "running", "stopped"),
				"status", status, "source", "systemd"))
		}
		for _, row := range rows(2, "systemctl", "list-unit-files", "--type=service", "--all", "--no-legend") {
			if !found.Has(row[0]) {
				state := either(strings.Contains(row[0], "@."), "unknown", "inactive")
				if row[1] == "alias" && state == "inactive" { // The unit was listed above, under its own name only.
					for _, shown := range rows(1, "systemctl", "show", "--property=ActiveState", "--", row[0]) {
						state = strings.TrimPrefix(shown[0], "ActiveState=")
					}
				}
				found.Set(row[0], returns.Texts("name", row[0], "state", state, "source", "systemd"))
			}
			if unit := found.Map(row[0]); unit.Text("status") != "failed" {
				unit.Set("status", value.Text(row[1]))
			}
		}
	}
	return module.Plan{}.WithFacts(value.NewMap(1).Set("services", found)), context.Cause(ctx)
}
