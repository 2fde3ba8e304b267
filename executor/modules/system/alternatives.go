package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
)

type subcommand struct {
	Name string `arg:"name,required" doc:"Its generic name."`
	Path string `arg:"path,required,path" doc:"The real file."`
	Link string `arg:"link,required,path" doc:"The link to it."`
}

type alternativesArgs struct {
	Name        string       `arg:"name,required" doc:"The generic name, such as editor."`
	Path        string       `arg:"path,path" doc:"The real program."`
	Family      string       `arg:"family" doc:"On Red Hat systems, the family of the alternative."`
	Link        string       `arg:"link,path" doc:"The link that users run. It is needed for a new name."`
	Priority    *int         `arg:"priority" doc:"Its rank in automatic mode; 50 for a new alternative."`
	State       string       `arg:"state" default:"selected" choices:"present,selected,auto,absent" doc:"selected also chooses it, and auto lets the ranks choose."`
	Subcommands []subcommand `arg:"subcommands" alias:"slaves" doc:"Links that change along with it."`
}

func alternatives() module.Module {
	return module.New("alternatives", planAlternatives).Documented(module.Doc{
		Summary:  "Choose which program a generic name stands for.",
		Examples: "- alternatives: {name: editor, path: /usr/bin/vim.basic}\n",
		Returns:  []module.Return{returns.Text("name", "As given.")},
	})
}

var (
	alternativeMode   = regexp.MustCompile(`(?m)^\S+ - (?:status is )?(auto|manual)`)
	alternativeTarget = regexp.MustCompile(`(?m)^\s*link currently points to (.+)$`)
	alternativeLink   = regexp.MustCompile(`(?m)^\s*link \S+ is (/.+)$`)
	alternativeChoice = regexp.MustCompile(`(?m)^(/.*) - (?:family (\S+) )?priority (-?\d+)((?:\n\s+(?:slave|follower) .*)*)`)
	alternativeFellow = regexp.MustCompile(`(?:slave|follower) (\S+): (/.*)`)
)

func captured(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

func planAlternatives(ctx context.Context, node *module.Node, args alternativesArgs) (plan module.Plan, err error) {
	const program = "update-alternatives"
	if args.Path == "" && args.Family == "" {
		return plan, errors.New("one of the following is required: path, family")
	}
	if err := cmp.Or(runcmd.FileName("name", args.Name), runcmd.Operands("path and family", args.Path, args.Family),
		node.Lock(ctx, "/etc/alternatives")); err != nil {
		return plan, err
	}
	shown, err := runcmd.Try(ctx, node, program, "--display", args.Name)
	if err != nil {
		return plan, err
	}
	priority := ""
	fellows := map[string]string{}
	wanted := map[string]string{}
	for _, choice := range alternativeChoice.FindAllStringSubmatch(shown.Stdout, -1) {
		if choice[1] == args.Path || args.Path == "" && choice[2] == args.Family {
			args.Path = choice[1]
			priority = choice[3]
			for _, fellow := range alternativeFellow.FindAllStringSubmatch(choice[4], -1) {
				fellows[fellow[1]] = fellow[2]
			}
		}
	}
	change := func(verb, option string, operands ...string) module.Plan {
		return module.Change("%s %s for %s", verb, args.Path, args.Name).
			By(runcmd.Step(node, append([]string{program, option}, operands...)...))
	}
	plan = plan.Returning(returns.Texts("name", args.Name))
	if args.State == "absent" {
		if priority != "" {
			plan = plan.And(change("remove", "--remove", args.Name, args.Path))
		}
		return plan, nil
	}
	link := cmp.Or(args.Link, captured(alternativeLink, shown.Stdout))
	rank := cmp.Or(priority, "50")
	if args.Priority != nil {
		rank = strconv.Itoa(*args.Priority)
	}
	operands := append([]string{link, args.Name, args.Path, rank}, runcmd.Option("--family", args.Family)...)
	for _, s := range args.Subcommands {
		operands = append(operands, "--slave", s.Link, s.Name, s.Path)
		wanted[s.Name] = s.Path
	}
	if rank != priority || args.Subcommands != nil && !maps.Equal(fellows, wanted) {
		plan = plan.And(change("install", "--install", operands...))
		if link == "" {
			return plan, errors.New("link is needed to install this alternative")
		}
	}
	switch {
	case args.State == "selected" && captured(alternativeTarget, shown.Stdout) != args.Path:
		plan = plan.And(change("select", "--set", args.Name, args.Path))
	case args.State == "auto" && captured(alternativeMode, shown.Stdout) == "manual":
		plan = plan.And(
			module.Change("choose %s automatically", args.Name).By(runcmd.Step(node, program, "--auto", args.Name)))
	}
	if !conffile.Exists(args.Path) {
		return plan, plan.FailsWithout(module.Missing{
			Err:  fmt.Errorf("the path %q does not exist", args.Path),
			Path: args.Path,
			What: "file " + args.Path,
		})
	}
	return plan, nil
}
