package system

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

type iptablesArgs struct {
	Table           string `arg:"table" default:"filter" choices:"filter,nat,mangle,raw,security" doc:"The table."`
	Chain           string `arg:"chain" doc:"The chain."`
	State           string `arg:"state" default:"present" choices:"absent,present" doc:"Whether the rule must be there."`
	Action          string `arg:"action" default:"append" choices:"append,insert" doc:"Whether a new rule goes last or first."`
	RuleNum         string `arg:"rule_num" doc:"With insert, the new rule's place."`
	IPVersion       string `arg:"ip_version" default:"ipv4" choices:"ipv4,ipv6,both" doc:"Whose rules these are."`
	ChainManagement bool   `arg:"chain_management" default:"false" doc:"Make a missing chain; with absent and no rule, remove it."`
	Flush           bool   `arg:"flush" default:"false" doc:"Remove all rules of the chain, or of the table."`
	Policy          string `arg:"policy" choices:"ACCEPT,DROP,QUEUE,RETURN" doc:"Set the chain's policy instead of a rule."`
	Wait            string `arg:"wait" doc:"The seconds to wait for the lock of iptables."`
	Numeric         bool   `arg:"numeric" default:"false" doc:"Has no effect: no name is ever looked up to list rules."`
	ruleArgs
}

type tcpFlags struct {
	Flags []string `arg:"flags" doc:"The flags to look at."`
	Set   []string `arg:"flags_set" doc:"Those of them that must be set."`
}

type ruleArgs struct {
	Protocol         string    `arg:"protocol" doc:"The protocol. Here and in other matches, a leading ! negates."`
	Source           string    `arg:"source" doc:"The source address or network."`
	Destination      string    `arg:"destination" doc:"The destination address or network."`
	SrcRange         string    `arg:"src_range" doc:"A range of source addresses."`
	DstRange         string    `arg:"dst_range" doc:"A range of destination addresses."`
	SourcePort       string    `arg:"source_port" doc:"The source port, or first:last."`
	DestinationPort  string    `arg:"destination_port" doc:"The destination port, or first:last."`
	DestinationPorts []string  `arg:"destination_ports" doc:"Several of those."`
	InInterface      string    `arg:"in_interface" doc:"The interface by which a packet came."`
	OutInterface     string    `arg:"out_interface" doc:"The one by which it leaves."`
	Fragment         string    `arg:"fragment" doc:"Match later fragments; with !, all other packets."`
	Match            []string  `arg:"match" doc:"Extensions to load."`
	TCPFlags         *tcpFlags `arg:"tcp_flags" doc:"Flags of TCP."`
	Syn              string    `arg:"syn" default:"ignore" choices:"ignore,match,negate" doc:"Whether a packet opens a connection."`
	Ctstate          []string  `arg:"ctstate" doc:"States of the connection, such as ESTABLISHED."`
	ICMPType         string    `arg:"icmp_type" doc:"The type of an ICMP message."`
	MatchSet         string    `arg:"match_set" doc:"An ipset."`
	MatchSetFlags    string    `arg:"match_set_flags" doc:"What to look up in it: src, dst or two of them with a comma."`
	Limit            string    `arg:"limit" doc:"The highest average rate, such as 5/minute."`
	LimitBurst       string    `arg:"limit_burst" doc:"The burst above that rate."`
	UIDOwner         string    `arg:"uid_owner" doc:"The user who sends."`
	GIDOwner         string    `arg:"gid_owner" doc:"That user's group."`
	Comment          string    `arg:"comment" doc:"A comment, which is part of the rule."`
	Jump             string    `arg:"jump" doc:"The target."`
	Goto             string    `arg:"goto" doc:"A chain to go on in, without returning."`
	Gateway          string    `arg:"gateway" doc:"For TEE, where the copy goes."`
	LogPrefix        string    `arg:"log_prefix" doc:"For LOG, the start of the message."`
	LogLevel         string    `arg:"log_level" choices:"0,1,2,3,4,5,6,7,emerg,alert,crit,error,warning,notice,info,debug" doc:"For LOG, its level."`
	RejectWith       string    `arg:"reject_with" doc:"For REJECT, the answer."`
	ToDestination    string    `arg:"to_destination" doc:"For DNAT, the new destination."`
	ToSource         string    `arg:"to_source" doc:"For SNAT, the new source."`
	ToPorts          string    `arg:"to_ports" doc:"For REDIRECT or MASQUERADE, the new ports."`
	DSCPMark         string    `arg:"set_dscp_mark" exclusive:"dscp" doc:"For DSCP, the number to set."`
	DSCPClass        string    `arg:"set_dscp_mark_class" exclusive:"dscp" doc:"For DSCP, the class to set."`
	SetCounters      string    `arg:"set_counters" doc:"The packets and bytes at which a new rule's counters start."`
}

func iptables() module.Module {
	return module.New("iptables", planIptables).Documented(module.Doc{
		Summary:  "Add or remove a rule of the running firewall. It is not saved for the next boot.",
		Examples: "- iptables: {chain: INPUT, protocol: tcp, destination_port: 22, jump: ACCEPT}\n",
		Returns: []module.Return{
			returns.Text("rule", "The rule, as options of iptables."),
			returns.Text("chain", "As given."),
			returns.Text("table", "As given."),
		},
	})
}

func (r ruleArgs) words(ipv6 bool) (words []string) {
	loaded := slices.Clone(r.Match)
	add := func(extension, option, setting string) {
		if setting == "" {
			return
		}
		if extension != "" && !slices.Contains(loaded, extension) {
			words = append(words, "-m", extension)
			loaded = append(loaded, extension)
		}
		setting, negated := strings.CutPrefix(setting, "!")
		words = append(append(words, runcmd.Flag(negated, "!")...), option, strings.TrimSpace(setting))
	}
	add("", "-p", r.Protocol)
	add("", "-s", r.Source)
	add("", "-d", r.Destination)
	add("", "-i", r.InInterface)
	add("", "-o", r.OutInterface)
	for _, extension := range r.Match {
		add("", "-m", extension)
	}
	words = slices.Concat(words, runcmd.Flag(strings.HasPrefix(r.Fragment, "!"), "!"),
		runcmd.Flag(r.Fragment != "", "-f"), runcmd.Flag(r.Syn == "negate", "!"),
		runcmd.Flag(r.Syn != "ignore", "--syn"))
	if r.TCPFlags != nil && r.TCPFlags.Flags != nil {
		words = append(words, "--tcp-flags", strings.Join(r.TCPFlags.Flags, ","),
			cmp.Or(strings.Join(r.TCPFlags.Set, ","), "NONE"))
	}
	add("", "--source-port", r.SourcePort)
	add("", "--destination-port", r.DestinationPort)
	add("", map[bool]string{false: "--icmp-type", true: "--icmpv6-type"}[ipv6], r.ICMPType)
	add("multiport", "--dports", strings.Join(r.DestinationPorts, ","))
	if slices.Contains(r.Match, "state") {
		add("state", "--state", strings.Join(r.Ctstate, ","))
	} else {
		add("conntrack", "--ctstate", strings.Join(r.Ctstate, ","))
	}
	add("iprange", "--src-range", r.SrcRange)
	add("iprange", "--dst-range", r.DstRange)
	add("set", "--match-set", r.MatchSet)
	words = append(words, runcmd.Flag(r.MatchSet != "", r.MatchSetFlags)...)
	add("limit", "--limit", r.Limit)
	add("limit", "--limit-burst", r.LimitBurst)
	add("owner", "--uid-owner", r.UIDOwner)
	add("owner", "--gid-owner", r.GIDOwner)
	implied := slices.Concat(runcmd.Flag(r.LogPrefix+r.LogLevel != "", "LOG"),
		runcmd.Flag(r.RejectWith != "", "REJECT"), runcmd.Flag(r.DSCPMark+r.DSCPClass != "", "DSCP"))
	return slices.Concat(words, runcmd.Flag(r.Comment != "" && !slices.Contains(loaded, "comment"), "-m", "comment"),
		runcmd.Option("--comment", r.Comment), runcmd.Option("-j", cmp.Or(r.Jump, cmp.Or(implied...))),
		runcmd.Option("-g", r.Goto), runcmd.Option("--gateway", r.Gateway), runcmd.Option("--log-prefix", r.LogPrefix),
		runcmd.Option("--log-level", r.LogLevel), runcmd.Option("--reject-with", r.RejectWith),
		runcmd.Option("--to-destination", r.ToDestination), runcmd.Option("--to-source", r.ToSource),
		runcmd.Option("--to-ports", r.ToPorts), runcmd.Option("--set-dscp", r.DSCPMark),
		runcmd.Option("--set-dscp-class", r.DSCPClass))
}

func planIptables(ctx context.Context, node *module.Node, args iptablesArgs) (plan module.Plan, err error) {
	switch {
	case args.Chain == "" && !args.Flush:
		return plan, errors.New("either chain or flush must be given")
	case args.Flush && args.Policy != "":
		return plan, errors.New("flush and policy are mutually exclusive")
	case args.MatchSet != "" &&
		!slices.Contains([]string{"src", "dst", "src,dst", "dst,src", "src,src", "dst,dst"}, args.MatchSetFlags):
		return plan, errors.New("match_set needs match_set_flags: src, dst or two of them with a comma")
	}
	operands := append(strings.Fields(args.SetCounters), args.Chain, args.RuleNum, args.Wait)
	if args.TCPFlags != nil {
		operands = append(operands, args.TCPFlags.Set...)
	}
	if err := cmp.Or(runcmd.Operands("a chain, a number or a flag", operands...),
		node.Lock(ctx, "/run/xtables.lock")); err != nil {
		return plan, err
	}
	for _, program := range append(runcmd.Flag(args.IPVersion != "ipv6", "iptables"),
		runcmd.Flag(args.IPVersion != "ipv4", "ip6tables")...) {
		change, err := args.plan(ctx, node, program)
		plan = plan.And(change)
		if err != nil {
			return plan, err
		}
	}
	return plan.Returning(returns.Texts("rule", strings.Join(args.words(args.IPVersion == "ipv6"), " "), "chain",
		args.Chain, "table", args.Table, "state", args.State, "ip_version",
		args.IPVersion).Set("flush", value.Bool(args.Flush)).
		Set("chain_management", value.Bool(args.ChainManagement))), nil
}

// listingMakesTable reports whether the kernel would set up a table only to list it, as it does for legacy iptables.
func listingMakesTable(node *module.Node, program, table string) bool {
	path, _ := node.LookPath(program) // Running it will tell if it is missing.
	path, _ = filepath.EvalSymlinks(path)
	names := "/proc/net/" + strings.TrimSuffix(program, "tables") + "_tables_names"
	return !strings.Contains(filepath.Base(path), "nft") && !slices.Contains(conffile.LinesOf(names), table)
}

func (a iptablesArgs) plan(ctx context.Context, node *module.Node, program string) (plan module.Plan, err error) {
	if listingMakesTable(node, program, a.Table) {
		if err := module.Act(node); err != nil {
			return plan, err
		}
	}
	base := slices.Concat([]string{program, "-t", a.Table, "-w"}, runcmd.Flag(a.Wait != "", a.Wait))
	chain := runcmd.Flag(a.Chain != "", a.Chain)
	rule := a.words(program == "ip6tables")
	present := a.State == "present"
	change := func(option string, words ...string) module.Plan {
		words = slices.Concat([]string{option}, chain, words)
		return module.Change("run %s %s", program, shellwords.Join(words)).
			By(runcmd.Step(node, slices.Concat(base, words)...))
	}
	listed, err := runcmd.Try(ctx, node, slices.Concat(base, []string{"-S"}, chain)...)
	exists := listed.Code == 0
	switch {
	case err != nil:
		return plan, err
	case listed.Code > 1:
		return plan, listed.Err()
	case !exists && !present:
		return plan, nil
	case !exists && (!a.ChainManagement || a.Flush || a.Policy != ""):
		return plan, &module.Missing{
			Err:       listed.Err(),
			What:      "chain " + a.Chain,
			Then:      "change chain " + a.Chain,
			Tolerated: true,
		}
	case !exists:
		plan = change("-N")
	case a.Flush && strings.Contains(listed.Stdout, "\n-A "):
		return change("-F"), nil
	case a.Policy != "" && !slices.Contains(conffile.Lines(listed.Stdout), "-P "+a.Chain+" "+a.Policy):
		return change("-P", a.Policy), nil
	case rule == nil && !present && a.ChainManagement:
		return change("-X"), nil
	}
	if rule == nil || a.Flush || a.Policy != "" {
		return plan, nil
	}
	checked, err := runcmd.Try(ctx, node, slices.Concat(base, []string{"-C", a.Chain}, rule)...)
	counted := slices.Concat(rule, runcmd.Flag(a.SetCounters != "", "-c"), strings.Fields(a.SetCounters))
	switch {
	case err != nil || (checked.Code == 0) == present:
		return plan, err
	case !present:
		return change("-D", rule...), nil
	case a.Action == "insert":
		return plan.And(change("-I", append(runcmd.Flag(a.RuleNum != "", a.RuleNum), counted...)...)), nil
	}
	return plan.And(change("-A", counted...)), nil
}
