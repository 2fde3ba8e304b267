package firewalls

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/shellwords"
)

// ruleWords spells the rule for ufw. An empty position puts it last.
func (a ufwArgs) ruleWords(position string) []string {
	option := func(name, setting string) []string { return runcmd.Option(name, strings.TrimSpace(setting)) }
	return slices.Concat(
		runcmd.Flag(a.Route, "route"),
		runcmd.Flag(a.Delete, "delete"),
		option("insert", position),
		[]string{a.Rule},
		strings.Fields(a.Direction),
		option("on", a.Interface),
		runcmd.Flag(a.InterfaceIn != "", "in", "on", a.InterfaceIn),
		runcmd.Flag(a.InterfaceOut != "", "out", "on", a.InterfaceOut),
		runcmd.Flag(a.Log, "log"),
		option("from", a.FromIP),
		option("port", a.FromPort),
		option("to", a.ToIP),
		option("port", a.ToPort),
		option("proto", a.Proto),
		runcmd.Option("app", a.Name),
		runcmd.Option("comment", a.Comment),
	)
}

func (t *ufwTask) position(ctx context.Context) (string, error) {
	if t.Insert == nil || t.Delete {
		return "", nil
	}
	if t.InsertRelativeTo == "zero" {
		return strconv.Itoa(*t.Insert), nil
	}
	status, err := runcmd.Output(ctx, t.node, "ufw", "status", "numbered")
	return relativePosition(status, t.InsertRelativeTo, *t.Insert), err
}

var numberedRule = regexp.MustCompile(`(?m)^\[ *\d+\] .*`)

// relativePosition counts from a rule of `ufw status numbered`, which lists those for IPv4 first.
func relativePosition(status, anchor string, offset int) string {
	rules := numberedRule.FindAllString(status, -1)
	ipv4 := 0
	for i, rule := range rules {
		if !strings.Contains(rule, "(v6)") {
			ipv4 = i + 1
		}
	}
	anchors := map[string]int{
		"first-ipv4": 1,
		"last-ipv4":  max(ipv4, 1),
		"first-ipv6": ipv4 + 1,
		"last-ipv6":  max(len(rules), ipv4+1),
	}
	position := anchors[anchor] + offset
	if position > len(rules) {
		return ""
	}
	return strconv.Itoa(position)
}

func (t *ufwTask) planRule(ctx context.Context) (module.Plan, error) {
	if t.Rule == "" {
		return module.Plan{}, nil
	}
	// The position is found again, since the steps before this one may number the rules anew.
	plan := module.Change("run ufw %s", shellwords.Join(t.ruleWords(""))).By(func(ctx context.Context) error {
		position, err := t.position(ctx)
		if err != nil {
			return err
		}
		return t.run(ctx, t.ruleWords(position)...)
	})
	position, err := t.position(ctx)
	if err != nil {
		return plan, err
	}
	tried, err := runcmd.Try(ctx, t.node, append([]string{"ufw", "--dry-run"}, t.ruleWords(position)...)...)
	switch {
	case err != nil:
		return plan, err
	case strings.Contains(tried.Stderr, "Could not find a profile"):
		return plan, plan.FailsWithout(module.Missing{Err: tried.Err(), What: "profile " + t.Name})
	case tried.Err() != nil || t.State == "reset" || rulesDiffer(tried.Stdout, savedRules):
		return plan, tried.Err()
	}
	return module.Plan{}, nil
}

// savedRules reads user.rules or user6.rules, from wherever this release of ufw keeps it.
func savedRules(name string) []string {
	for _, dir := range []string{"/etc/ufw/", "/lib/ufw/", "/var/lib/ufw/"} {
		if conffile.Exists(dir + name) {
			return conffile.LinesOf(dir + name)
		}
	}
	return nil
}

// rulesDiffer reads a dry run, which prints each file of rules that ufw would write.
func rulesDiffer(dryRun string, saved func(name string) []string) bool {
	for _, file := range strings.Split(dryRun, "*filter\n")[1:] {
		name := "user.rules"
		if strings.HasPrefix(file, ":ufw6-") {
			name = "user6.rules"
		}
		if !slices.Equal(tuples(conffile.Lines(file)), tuples(saved(name))) {
			return true
		}
	}
	return false
}

// tuples keeps the lines in which ufw records its rules. The rest of a file is made from them.
func tuples(lines []string) []string {
	return slices.DeleteFunc(lines, func(line string) bool { return !strings.HasPrefix(line, "### tuple ###") })
}
