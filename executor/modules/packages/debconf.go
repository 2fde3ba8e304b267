package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type debconfArgs struct {
	Name     string      `arg:"name,required" alias:"pkg" doc:"The package."`
	Question string      `arg:"question" alias:"selection,setting" doc:"The question to answer. Without one, the present answers are only returned."`
	Type     string      `arg:"vtype" choices:"boolean,error,multiselect,note,password,seen,select,string,text,title" doc:"The type of the question. The answer to a password is a secret."`
	Value    value.Value `arg:"value" alias:"answer" secretif:"vtype=password" doc:"The answer; a list for multiselect."`
	Unseen   bool        `arg:"unseen" default:"false" doc:"Do not mark the question as seen."`
}

func debconf() module.Module {
	return module.New("debconf", planDebconf).Documented(module.Doc{
		Summary:  "Answer a question that a Debian package asks when it is configured.",
		Examples: "- debconf: {name: postfix, question: postfix/mailname, vtype: string, value: example.org}\n",
		Returns: []module.Return{
			returns.Doc("current", value.TypeMap, "The answers."),
			returns.Doc("previous", value.TypeMap, "The answer that was replaced."),
		},
	})
}

func (a debconfArgs) answer() string {
	if list, isList := a.Value.(value.List); isList && a.Type == "multiselect" {
		var choices []string
		for _, choice := range list {
			choices = append(choices, value.String(choice))
		}
		return strings.Join(slices.Sorted(slices.Values(choices)), ", ")
	}
	if a.Type == "boolean" || a.Type == "seen" {
		return strings.ToLower(value.String(a.Value))
	}
	return value.String(a.Value)
}

func planDebconf(ctx context.Context, node *module.Node, args debconfArgs) (plan module.Plan, err error) {
	if err := cmp.Or(runcmd.Operands("name", args.Name), runcmd.OneLine("question", args.Question)); err != nil {
		return plan, err
	}
	if strings.ContainsAny(args.Name+args.Question, " \t") {
		return plan, errors.New("name and question must be single words")
	}
	shown, err := runcmd.Output(ctx, node, "debconf-show", args.Name)
	answers := &value.Map{}
	for _, line := range conffile.Lines(shown) {
		question, answer, _ := strings.Cut(strings.TrimLeft(line, "* "), ":")
		answers.Set(question, value.Text(strings.TrimSpace(answer)))
	}
	plan = plan.Returning(value.NewMap(1).Set("current", answers))
	if err != nil || args.Question == "" {
		return plan, err
	}
	if args.Type == "" || args.Value == nil {
		return plan, errors.New("when supplying a question you must supply a valid vtype and value")
	}
	old := answers.Text(args.Question)
	answer := args.answer()
	if err := runcmd.OneLine("value", answer); err != nil {
		return plan, err
	}
	same := old == strings.TrimSpace(answer)
	switch args.Type {
	case "multiselect":
		same = slices.Equal(slices.Sorted(strings.SplitSeq(old, ", ")), slices.Sorted(strings.SplitSeq(answer, ", ")))
	case "seen":
		same = strings.Contains(shown, "* "+args.Question+":") == (answer == "true")
	case "password":
		if err := module.Act(node); err != nil { // It opens the databases for writing, and may create one.
			return plan, err
		}
		stored, err := runcmd.Exec(ctx, node, module.Command{
			Argv:  []string{"debconf-communicate"},
			Stdin: strings.NewReader("GET " + args.Question + "\n"),
		})
		if err != nil {
			return plan, err
		}
		same = strings.TrimSpace(stored.Stdout) == strings.TrimSpace("0 "+answer)
	}
	if same && answers.Has(args.Question) {
		return plan, nil
	}
	line := strings.Join([]string{args.Name, args.Question, args.Type, answer}, " ") + "\n"
	return module.Change("answer %s", args.Question).
			By(runcmd.Feed(node, line,
				append([]string{"debconf-set-selections"}, runcmd.Flag(args.Unseen, "-u")...)...)).
			Showing(conffile.Diff(args.Question, old+"\n", answer+"\n")).
			Returning(value.NewMap(2).Set("current", returns.Texts(args.Question, answer)).
				Set("previous", returns.Texts(args.Question, old))),
		nil
}

type selectionArgs struct {
	Name      string `arg:"name,required" doc:"A package that dpkg knows."`
	Selection string `arg:"selection,required" choices:"install,hold,deinstall,purge" doc:"What dpkg is to do with it."`
}

func dpkgSelections() module.Module {
	return module.New("dpkg_selections", planSelection).Documented(module.Doc{
		Summary:  "Hold or release a Debian package.",
		Examples: "- dpkg_selections: {name: nginx, selection: hold}\n",
		Returns:  []module.Return{returns.Text("before", "The old selection."), returns.Text("after", "The new one.")},
	})
}

func planSelection(ctx context.Context, node *module.Node, args selectionArgs) (plan module.Plan, err error) {
	if err := node.Lock(ctx, dpkgDirectory); err != nil {
		return plan, err
	}
	db, err := readDatabase(dpkgDirectory + "/status")
	if err != nil {
		return plan, err
	}
	old, _, known := strings.Cut(db.find(args.Name).field("Status"), " ")
	if old != args.Selection {
		plan = running(
			module.Change("select %s for %s", args.Selection, args.Name),
			func(ctx context.Context) (runcmd.Result, error) {
				const patience = 60
				return patiently(ctx, node, patience, module.Command{
					Argv:  []string{"dpkg", "--set-selections"},
					Stdin: strings.NewReader(args.Name + " " + args.Selection + "\n"),
				})
			},
		).Showing(conffile.Diff(args.Name, old+"\n", args.Selection+"\n"))
	}
	if !known {
		return plan, plan.FailsWithout(module.Missing{
			What: "package " + args.Name,
			Err: &module.Failure{
				Message: fmt.Sprintf("Failed to find package '%s' to perform selection '%s'.", args.Name,
					args.Selection),
			},
		})
	}
	return plan.Returning(returns.Texts("before", old, "after", args.Selection)), nil
}
