package firewalls

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

type ufwArgs struct {
	State            string `arg:"state" choices:"enabled,disabled,reloaded,reset" doc:"Whether the firewall must be on, now and at boot. reset turns it off and drops every rule."`
	Default          string `arg:"default" alias:"policy" choices:"allow,deny,reject" doc:"What becomes of packets that no rule matches."`
	Logging          string `arg:"logging" exclusive:"subject" choices:"full,high,low,medium,off,on" doc:"How much is logged."`
	Direction        string `arg:"direction" exclusive:"in,out" choices:"in,incoming,out,outgoing,routed" doc:"in or out for a rule, and incoming, outgoing or routed for a default."`
	Rule             string `arg:"rule" choices:"allow,deny,limit,reject" doc:"What a rule does with the packets that it matches."`
	Delete           bool   `arg:"delete" default:"false" doc:"Remove the rule."`
	Route            bool   `arg:"route" default:"false" doc:"The rule is for forwarded packets."`
	Insert           *int   `arg:"insert" doc:"The number that a new rule gets. Left out, it comes last."`
	InsertRelativeTo string `arg:"insert_relative_to" default:"zero" choices:"zero,first-ipv4,last-ipv4,first-ipv6,last-ipv6" doc:"The rule from which insert counts."`
	Interface        string `arg:"interface" alias:"if" doc:"The interface to match. It needs direction."`
	InterfaceIn      string `arg:"interface_in" alias:"if_in" exclusive:"in" doc:"The interface by which packets come."`
	InterfaceOut     string `arg:"interface_out" alias:"if_out" exclusive:"out" doc:"The interface by which they leave."`
	Log              bool   `arg:"log" default:"false" doc:"Log new connections that match."`
	FromIP           string `arg:"from_ip" alias:"from,src" default:"any" doc:"The source address or network."`
	FromPort         string `arg:"from_port" doc:"The source port."`
	ToIP             string `arg:"to_ip" alias:"dest,to" default:"any" doc:"The destination address or network."`
	ToPort           string `arg:"to_port" alias:"port" doc:"The destination port, or a range such as 60000:61000."`
	Proto            string `arg:"proto" alias:"protocol" exclusive:"subject" choices:"ah,any,esp,ipv6,tcp,udp,gre,igmp,vrrp" doc:"The protocol."`
	Name             string `arg:"name" alias:"app" exclusive:"subject" doc:"A profile from /etc/ufw/applications.d, in place of ports."`
	Comment          string `arg:"comment" doc:"A comment to keep with the rule."`
}

func ufw() module.Module {
	return module.New("ufw", planUFW).Documented(module.Doc{
		Summary:  "Change the rules, defaults and state of ufw.",
		Examples: "- ufw: {rule: limit, port: ssh, proto: tcp}\n- ufw: {state: enabled, default: deny}\n",
		Returns: []module.Return{
			returns.Doc("commands", value.TypeList, "The commands that changed the firewall."),
			returns.Text("msg", "What `ufw status verbose` prints afterwards."),
		},
	})
}

func (a ufwArgs) check() error {
	ofRule := a.Direction == "in" || a.Direction == "out"
	var message string
	switch {
	case a.State+a.Default+a.Rule+a.Logging == "":
		message = "one of the following is required: state, default, rule, logging"
	case a.Interface != "" && a.Direction == "":
		message = "missing parameter(s) required by 'interface': direction"
	case a.Default != "" && ofRule:
		message = `For default, direction must be one of "outgoing", "incoming" and "routed", ` +
			"or direction must not be specified."
	case a.Rule != "" && a.Direction != "" && !ofRule:
		message = `For rules, direction must be one of "in" and "out", or direction must not be specified.`
	case a.Rule != "" && !a.Route && a.InterfaceIn != "" && a.InterfaceOut != "":
		message = "Only route rules can combine interface_in and interface_out"
	default:
		return runcmd.Operands("an interface, address, port or name",
			a.Interface, a.InterfaceIn, a.InterfaceOut, strings.TrimSpace(a.FromIP), strings.TrimSpace(a.FromPort),
			strings.TrimSpace(a.ToIP), strings.TrimSpace(a.ToPort), a.Name)
	}
	return errors.New(message)
}

// ufwTask is one call of the module.
type ufwTask struct {
	ufwArgs
	node     *module.Node
	commands []string
}

func planUFW(ctx context.Context, node *module.Node, args ufwArgs) (plan module.Plan, err error) {
	if err := args.check(); err != nil {
		return plan, err
	}
	if err := node.Lock(ctx, "/etc/ufw"); err != nil {
		return plan, err
	}
	t := &ufwTask{ufwArgs: args, node: node}
	active := false
	if args.Rule == "" || args.State+args.Default != "" { // A rule alone is spared one start of Python.
		status, err := runcmd.Output(ctx, node, "ufw", "status")
		if err != nil {
			return plan, err
		}
		active = strings.Contains(status, "Status: active")
	}
	rule, err := t.planRule(ctx)
	if err != nil {
		return plan, err
	}
	plan = t.planState(active).And(t.planDefault(ctx, active), rule, t.planLogging())
	return plan.Reporting(func(applied bool) (*value.Map, error) {
		values := value.NewMap(2).Set("commands", value.Texts(t.commands))
		if !applied {
			return values, nil
		}
		status, err := runcmd.Output(ctx, node, "ufw", "status", "verbose")
		return values.Set("msg", value.Text(strings.TrimSpace(status))), err
	}), nil
}

func (t *ufwTask) run(ctx context.Context, words ...string) error {
	argv := append([]string{"ufw"}, words...)
	t.commands = append(t.commands, shellwords.Join(argv))
	return runcmd.Step(t.node, argv...)(ctx)
}

func (t *ufwTask) change(words ...string) module.Plan {
	return module.Change("run ufw %s", shellwords.Join(words)).
		By(func(ctx context.Context) error { return t.run(ctx, words...) })
}

// ufwSetting reads a variable from one of ufw's two files of settings, in small letters.
func ufwSetting(path, name string) (setting string) {
	for _, line := range conffile.LinesOf(path) {
		if text, found := strings.CutPrefix(strings.TrimSpace(line), name+"="); found {
			setting = strings.ToLower(strings.Trim(text, `"'`))
		}
	}
	return setting
}

const ufwConf, ufwDefaults = "/etc/ufw/ufw.conf", "/etc/default/ufw"

func (t *ufwTask) planState(active bool) module.Plan {
	atBoot := ufwSetting(ufwConf, "ENABLED") == "yes"
	switch {
	case t.State == "enabled" && (!active || !atBoot):
		return t.change("-f", "enable")
	case t.State == "disabled" && (active || atBoot):
		return t.change("-f", "disable")
	case t.State == "reloaded":
		return t.change("-f", "reload")
	case t.State == "reset":
		return t.change("-f", "reset")
	}
	return module.Plan{}
}

func (t *ufwTask) planDefault(ctx context.Context, active bool) module.Plan {
	if t.Default == "" {
		return module.Plan{}
	}
	chains := map[string]string{"incoming": "INPUT", "outgoing": "OUTPUT", "routed": "FORWARD"}
	policies := map[string]string{"allow": "accept", "deny": "drop", "reject": "reject"}
	chain := chains[cmp.Or(t.Direction, "incoming")]
	saved := ufwSetting(ufwDefaults, "DEFAULT_"+chain+"_POLICY") == policies[t.Default]
	if saved && t.State != "reset" && (!active || t.kernelAgrees(ctx, chain)) {
		return module.Plan{}
	}
	return t.change(slices.Concat([]string{"default", t.Default}, strings.Fields(t.Direction))...)
}

// kernelAgrees finds a default that was written to the file but never loaded, which ufw's status does not show.
func (t *ufwTask) kernelAgrees(ctx context.Context, chain string) bool {
	rules, err := runcmd.Output(ctx, t.node, "iptables", "-S", chain)
	return err != nil || strings.Contains(rules, "-P "+chain+" ACCEPT") == (t.Default == "allow")
}

func (t *ufwTask) planLogging() module.Plan {
	level := cmp.Or(ufwSetting(ufwConf, "LOGLEVEL"), "off")
	agrees := t.Logging == level || t.Logging == "on" && level != "off"
	if t.Logging == "" || agrees && t.State != "reset" {
		return module.Plan{}
	}
	return t.change("logging", t.Logging)
}
