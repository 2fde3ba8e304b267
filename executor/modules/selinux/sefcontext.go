package selinux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type sefcontextArgs struct {
	Target             string `arg:"target,required" alias:"path" doc:"The paths, as a regular expression. With substitute it is one path."`
	FType              string `arg:"ftype" exclusive:"ftype" default:"a" choices:"a,b,c,d,f,l,p,s" doc:"The kind of file, by the letters of find -type. a is all kinds."`
	SEType             string `arg:"setype" exclusive:"setype" doc:"The type that they get."`
	SEUser             string `arg:"seuser" exclusive:"seuser" doc:"The user that they get. A new rule has system_u."`
	SELevel            string `arg:"selevel" alias:"serange" exclusive:"selevel" doc:"The level that they get. A new rule has s0."`
	Substitute         string `arg:"substitute" alias:"equal" exclusive:"ftype,setype,seuser,selevel" doc:"Label target and all beneath it as this path would be."`
	State              string `arg:"state" default:"present" choices:"absent,present" doc:"Whether the rule must be there."`
	Reload             bool   `arg:"reload" default:"true" doc:"Reload the policy after a change."`
	IgnoreSELinuxState bool   `arg:"ignore_selinux_state" default:"false" doc:"Go on where SELinux is not running, as in a chroot."`
}

func sefcontext() module.Module {
	return module.New("sefcontext", planFileContext).Documented(module.Doc{
		Summary:  "Keep a rule for the SELinux labels of paths. Files that exist keep their labels until restorecon is run.",
		Examples: "- sefcontext: {target: '/srv/site(/.*)?', setype: httpd_sys_content_t}\n",
		Returns: []module.Return{
			returns.Text("target", "As given, with ftype, setype, substitute and state beside it."),
			returns.Text("seuser", "The user of a rule that is present."),
			returns.Text("serange", "Its level."),
		},
	})
}

// label is what a rule gives to files. The zero label stands for no rule.
type label struct{ user, kind, level string }

// unlabelled is the type of a rule that leaves labels alone.
const unlabelled = "<<none>>"

func (l label) String() string {
	if l.kind == unlabelled {
		return unlabelled
	}
	return l.user + ":object_r:" + l.kind + ":" + l.level
}

// findRule reads the lines of a file_contexts, in which the last rule counts.
func findRule(lines []string, target, fileType string) (found label) {
	flag := "-" + fileType
	if fileType == "f" {
		flag = "--"
	}
	for _, line := range lines {
		fields := strings.Fields(line)
		forAll := len(fields) == 2 && fileType == "a"
		forKind := len(fields) == 3 && fields[1] == flag
		if !forAll && !forKind || fields[0] != target {
			continue
		}
		parts := append(strings.SplitN(fields[len(fields)-1], ":", 4), "")
		found = label{kind: unlabelled}
		if len(parts) >= 4 {
			found = label{user: parts[0], kind: parts[2], level: parts[3]}
		}
	}
	return found
}

// contextTask is one call of the module sefcontext.
type contextTask struct {
	sefcontextArgs
	semanage semanage
	// local and shipped are the rules for the target: that of the node's administrator, and that of the policy.
	local, shipped                     label
	localSubstitute, shippedSubstitute string
	// summary is the diff in the form that results hold.
	summary string
}

func planFileContext(ctx context.Context, node *module.Node, args sefcontextArgs) (plan module.Plan, err error) {
	if args.State == "present" && args.SEType+args.Substitute == "" {
		return plan, errors.New("state is present but any of the following are missing: setype, substitute")
	}
	err = cmp.Or(
		runcmd.Operands("a path or a label", args.Target, args.Substitute, args.SEType, args.SEUser, args.SELevel),
		requireEnabled(args.IgnoreSELinuxState),
	)
	if err != nil {
		return plan, err
	}
	if err := node.Lock(ctx, configDir); err != nil {
		return plan, err
	}
	contexts := configDir + systemPolicy() + "/contexts/files/file_contexts"
	if !conffile.Exists(contexts) {
		return plan, &module.Missing{
			Err:  fmt.Errorf("there is no %s; install the package that holds SELinux's policy", contexts),
			What: "a policy for SELinux",
			Then: "change the rule for " + args.Target,
		}
	}
	shipped := append(conffile.LinesOf(contexts), conffile.LinesOf(contexts+".homedirs")...)
	t := &contextTask{
		sefcontextArgs:    args,
		semanage:          semanage{node: node, target: args.Target, fileType: args.FType, reload: args.Reload},
		local:             findRule(conffile.LinesOf(contexts+".local"), args.Target, args.FType),
		shipped:           findRule(shipped, args.Target, args.FType),
		localSubstitute:   readPairs(contexts + ".subs")[args.Target],
		shippedSubstitute: readPairs(contexts + ".subs_dist")[args.Target],
	}
	values := returns.Texts("target", args.Target, "ftype", args.FType, "state", args.State)
	values.Set("setype", textOrNull(args.SEType))
	values.Set("substitute", textOrNull(args.Substitute))
	switch {
	case args.State == "absent":
		plan, err = t.planRemoval()
	case args.Substitute != "":
		plan = t.planSubstitute()
		values.Set("seuser", value.Null{})
		values.Set("serange", value.Null{})
	default:
		plan = t.planRule()
	}
	return plan.Returning(values).ReturningDiff(func(asked bool, _ value.List) value.Value {
		if !asked || t.summary == "" {
			return nil
		}
		return returns.Texts("prepared", t.summary)
	}), err
}

func textOrNull(text string) value.Value {
	if text == "" {
		return value.Null{}
	}
	return value.Text(text)
}

// show adds a diff of one line, which either side may lack.
func (t *contextTask) show(plan module.Plan, subject, before, after string) module.Plan {
	kind := "Change"
	if before == "" {
		kind = "Addition"
	} else if after == "" {
		kind = "Deletion"
	}
	t.summary += "# " + kind + " to semanage file context " + subject + "\n"
	if before != "" {
		t.summary += "-" + before
	}
	if after != "" {
		t.summary += "+" + after
	}
	return plan.Showing(conffile.Diff("file context "+subject, before, after))
}

func (t *contextTask) showRule(plan module.Plan, before, after label) module.Plan {
	line := func(l label) string {
		if l == (label{}) {
			return ""
		}
		return fmt.Sprintf("%s      %s      %s\n", t.Target, t.FType, l)
	}
	return t.show(plan, "mappings", line(before), line(after))
}

func (t *contextTask) showSubstitute(plan module.Plan, before, after string) module.Plan {
	line := func(path string) string {
		if path == "" {
			return ""
		}
		return t.Target + " = " + path + "\n"
	}
	return t.show(plan, "path substitutions", line(before), line(after))
}

func (t *contextTask) planRule() module.Plan {
	current := cmp.Or(t.local, t.shipped)
	wanted := label{
		user:  cmp.Or(t.SEUser, current.user, "system_u"),
		kind:  t.SEType,
		level: cmp.Or(t.SELevel, current.level, "s0"),
	}
	values := returns.Texts("seuser", wanted.user, "serange", wanted.level)
	if wanted.String() == current.String() {
		return module.Plan{}.Returning(values)
	}
	plan := module.Change("label %s as %s", t.Target, wanted).By(t.semanage.setRule(wanted, current != label{}))
	return t.showRule(plan, current, wanted).Returning(values)
}

func (t *contextTask) planSubstitute() module.Plan {
	current := cmp.Or(t.localSubstitute, t.shippedSubstitute)
	if current == t.Substitute {
		return module.Plan{}
	}
	plan := module.Change("label %s like %s", t.Target, t.Substitute).
		By(t.semanage.setSubstitute(t.Substitute, t.localSubstitute != ""))
	return t.showSubstitute(plan, current, t.Substitute)
}

func (t *contextTask) planRemoval() (plan module.Plan, err error) {
	meansRule := func(l label) bool { return l != label{} && t.Substitute == "" }
	meansSubstitute := func(path string) bool {
		return path != "" && t.SEType == "" && (t.Substitute == "" || t.Substitute == path)
	}
	if meansSubstitute(t.localSubstitute) {
		plan = module.Change("stop labelling %s like %s", t.Target, t.localSubstitute).By(t.semanage.remove())
		plan = t.showSubstitute(plan, t.localSubstitute, "")
	}
	if meansRule(t.local) {
		removal := module.Change("remove the rule for %s", t.Target).By(t.semanage.remove())
		if t.localSubstitute != "" && !plan.Changes() {
			removal = removal.By(t.semanage.removeRuleBehind(t.localSubstitute))
		}
		plan = plan.And(t.showRule(removal, t.local, label{}))
	}
	// A task that names another type than the policy's only undoes a local rule.
	shippedRule := meansRule(t.shipped) && (t.SEType == "" || t.SEType == t.shipped.kind)
	if !plan.Changes() && (shippedRule || meansSubstitute(t.shippedSubstitute)) {
		return plan, fmt.Errorf("the file context for %s is defined in policy, cannot be deleted", t.Target)
	}
	return plan, nil
}
