package firewalls

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type firewalldArgs struct {
	State              string       `arg:"state,required" choices:"absent,disabled,enabled,present" doc:"enabled and disabled are for a setting of a zone, and present and absent for the zone itself or its target."`
	Zone               string       `arg:"zone" doc:"The zone, if not the default one."`
	Permanent          bool         `arg:"permanent" default:"false" doc:"Change the saved configuration, which the next reload brings into effect."`
	Immediate          bool         `arg:"immediate" default:"false" doc:"Change the running firewall. Without permanent, that is done anyway."`
	Offline            bool         `arg:"offline" default:"false" doc:"Let immediate pass if firewalld is not running. It needs permanent."`
	Timeout            int          `arg:"timeout" default:"0" doc:"The seconds after which the running firewall drops what was enabled. 0 is never."`
	ICMPBlock          *string      `arg:"icmp_block" exclusive:"setting" doc:"A type of ICMP to block."`
	ICMPBlockInversion *bool        `arg:"icmp_block_inversion" exclusive:"setting" doc:"Block the types of ICMP that are not listed. false reverses state."`
	Service            *string      `arg:"service" exclusive:"setting" doc:"A service to let in, by firewalld's name for it."`
	Protocol           *string      `arg:"protocol" exclusive:"setting" doc:"A protocol to let in."`
	Port               *string      `arg:"port" exclusive:"setting" doc:"A port or a range to let in, such as 8080/tcp or 161-162/udp."`
	PortForward        []*value.Map `arg:"port_forward" exclusive:"setting" doc:"One forwarded port, with the keys port, proto, toport and, if it goes to another host, toaddr."`
	RichRule           *string      `arg:"rich_rule" exclusive:"setting" doc:"A rule in firewalld's rich language."`
	Interface          *string      `arg:"interface" exclusive:"setting" doc:"An interface to move into the zone."`
	Forward            *bool        `arg:"forward" exclusive:"setting" doc:"Forward packets within the zone. false reverses state."`
	Masquerade         *bool        `arg:"masquerade" exclusive:"setting" doc:"Masquerade what leaves through the zone. false reverses state."`
	Source             *string      `arg:"source" exclusive:"setting" doc:"An address, network or ipset to put in the zone."`
	Target             *string      `arg:"target" exclusive:"setting" choices:"default,ACCEPT,DROP,%%REJECT%%" doc:"What becomes of packets that nothing matches. It needs permanent."`
}

func firewalld() module.Module {
	return module.New("firewalld", planFirewalld).Documented(module.Doc{
		Summary:  "Change a zone of firewalld, in the running firewall, the saved configuration or both.",
		Examples: "- firewalld: {service: https, state: enabled, permanent: true, immediate: true}\n",
		Returns:  []module.Return{returns.Text("msg", "Which configurations were looked at, and what changed.")},
	})
}

func (a firewalldArgs) check() error {
	switch {
	case a.Zone == "" && a.Interface != nil:
		return errors.New("missing parameter(s) required by 'interface': zone")
	case a.Zone == "" && a.Target != nil:
		return errors.New("missing parameter(s) required by 'target': zone")
	case a.Offline && !a.Permanent:
		return errors.New("offline cannot be enabled unless permanent changes are allowed")
	case a.Timeout < 0:
		return errors.New("timeout must be a number of seconds, or 0 for none")
	}
	return nil
}

// configurations lists those that the task is about, and says so in the words that playbooks know.
func (a firewalldArgs) configurations(daemon firewalldDaemon) ([]configuration, string, error) {
	saved := daemon.saved()
	running := daemon.running()
	immediate := a.Immediate || !a.Permanent
	switch {
	case !immediate || a.Offline && !daemon.runs:
		return []configuration{saved}, "Permanent operation", nil
	case !daemon.runs:
		return nil, "", &module.Missing{
			Err: errors.New("firewall is not currently running, unable to perform immediate actions without a " +
				"running firewall daemon; start firewalld, or set permanent and offline"),
			What: "a running firewalld",
			Then: "change the firewall",
		}
	case a.Permanent:
		return []configuration{saved, running}, "Permanent and Non-Permanent(immediate) operation", nil
	}
	return []configuration{running}, "Non-permanent operation", nil
}

func planFirewalld(ctx context.Context, node *module.Node, args firewalldArgs) (plan module.Plan, err error) {
	if err := args.check(); err != nil {
		return plan, err
	}
	if err := node.Lock(ctx, "/etc/firewalld"); err != nil {
		return plan, err
	}
	daemon, err := findFirewalld(ctx, node, args.Zone)
	if err != nil {
		return plan, err
	}
	configurations, operation, err := args.configurations(daemon)
	if err != nil {
		return plan, err
	}
	setting, err := args.setting(daemon.zone)
	if err != nil {
		return plan, err
	}
	var messages []string
	if setting == nil {
		node.Warn("state %s names no setting, so nothing was done; a zone itself is present or absent", args.State)
	} else {
		plan, err = args.planSetting(ctx, node, setting, configurations)
		if err != nil {
			return plan, err
		}
		messages = append(messages, operation)
		messages = append(messages, runcmd.Flag(plan.Changes(), setting.done)...)
	}
	if !daemon.runs {
		messages = append(messages, "(offline operation: only on-disk configs were altered)")
	}
	return plan.Returning(returns.Texts("msg", strings.Join(messages, ", "))), nil
}

func (a firewalldArgs) planSetting(
	ctx context.Context, node *module.Node, s *setting, configurations []configuration,
) (plan module.Plan, err error) {
	if s.savedOnly && !configurations[len(configurations)-1].saved {
		return plan, &module.Failure{Message: "Zone operations must be permanent. " +
			"Make sure you didn't set the 'permanent' flag to 'false' or the 'immediate' flag to 'true'."}
	}
	if a.Timeout > 0 && !s.expires {
		node.Warn("timeout has no effect on %s", s.name)
	}
	for _, c := range configurations {
		has, err := c.has(ctx, s)
		if err != nil {
			return plan, err
		}
		if has == s.wanted {
			continue
		}
		verb := "remove"
		options := []string{s.remove}
		if s.wanted {
			verb = "add"
			options = []string{s.add}
		}
		if s.wanted && s.expires && !c.saved && a.Timeout > 0 {
			options = append(options, fmt.Sprint("--timeout=", a.Timeout))
		}
		change := module.Change("%s %s in %s", verb, s.name, c.describe(s))
		plan = plan.And(change.By(runcmd.Step(node, c.command(s, options...)...)))
	}
	return plan, nil
}
