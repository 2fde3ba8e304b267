package firewalls

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
)

// Exit statuses of firewall-cmd.
const (
	answerIsNo  = 1
	noBus       = 36
	invalidZone = 112
	notRunning  = 252
)

const (
	onlineProgram  = "firewall-cmd"
	offlineProgram = "firewall-offline-cmd"
)

// firewalldDaemon is firewalld as a task found it.
type firewalldDaemon struct {
	node *module.Node
	runs bool
	// zone is the one that the task is about.
	zone string
}

func findFirewalld(ctx context.Context, node *module.Node, zone string) (firewalldDaemon, error) {
	daemon := firewalldDaemon{node: node, zone: zone}
	// Each call starts Python, so this one also tells whether the daemon runs.
	answer, err := runcmd.Try(ctx, node, onlineProgram, "--get-default-zone")
	if err != nil {
		return daemon, err
	}
	daemon.runs = answer.Code != notRunning && answer.Code != noBus
	if !daemon.runs && zone != "" {
		return daemon, nil
	}
	if !daemon.runs {
		answer, err = runcmd.Try(ctx, node, offlineProgram, "--get-default-zone")
	}
	daemon.zone = cmp.Or(zone, strings.TrimSpace(answer.Stdout))
	return daemon, cmp.Or(err, answer.Err())
}

// configuration is the running firewall, or the one that is saved.
type configuration struct {
	firewalldDaemon
	saved bool
}

func (d firewalldDaemon) running() configuration { return configuration{firewalldDaemon: d} }

func (d firewalldDaemon) saved() configuration { return configuration{firewalldDaemon: d, saved: true} }

func (c configuration) describe(s *setting) string {
	kind := "running"
	if c.saved {
		kind = "saved"
	}
	if s.isZone {
		return "the " + kind + " firewall"
	}
	return "the " + kind + " zone " + c.zone
}

func (c configuration) command(s *setting, options ...string) []string {
	zone := runcmd.Flag(!s.isZone, "--zone="+c.zone)
	if c.runs {
		return slices.Concat([]string{onlineProgram}, runcmd.Flag(c.saved, "--permanent"), zone, options)
	}
	argv := slices.Concat([]string{offlineProgram}, zone)
	for _, option := range options {
		// This program keeps the shorter name for an option of lokkit's, which knows no zones.
		if service, found := strings.CutPrefix(option, "--remove-service="); found {
			option = "--remove-service-from-zone=" + service
		}
		argv = append(argv, option)
	}
	return argv
}

func (c configuration) has(ctx context.Context, s *setting) (bool, error) {
	answer, err := runcmd.Try(ctx, c.node, c.command(s, s.ask)...)
	switch {
	case err != nil:
		return false, err
	case answer.Code == invalidZone:
		return false, &module.Missing{Err: answer.Err(), What: "zone " + c.zone, Then: "change " + s.name}
	case s.listed != nil:
		return slices.ContainsFunc(strings.Fields(answer.Stdout), s.listed), answer.Err()
	case answer.Code == answerIsNo && strings.TrimSpace(answer.Stdout) == "no":
		return false, nil
	}
	return true, answer.Err()
}
