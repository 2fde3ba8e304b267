package packages

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type apkArgs struct {
	Name        []string `arg:"name" doc:"Packages, as name or name=version."`
	State       string   `arg:"state" default:"present" choices:"present,absent,latest,installed,removed" doc:"What they must be."`
	UpdateCache bool     `arg:"update_cache" default:"false" doc:"Renew the indexes first."`
	Upgrade     bool     `arg:"upgrade" default:"false" doc:"Upgrade everything."`
	Available   bool     `arg:"available" default:"false" doc:"With upgrade, also replace versions that no repository has."`
	NoCache     bool     `arg:"no_cache" default:"false" doc:"Keep no indexes on the node."`
	Repository  []string `arg:"repository" doc:"Repositories to use instead of the node's."`
	World       string   `arg:"world" default:"/etc/apk/world" doc:"The file that lists what was asked for."`
}

func apk() module.Module {
	return module.New("apk", planApk).Documented(module.Doc{
		Summary:  "Install, upgrade or remove Alpine packages.",
		Examples: "- apk: {name: [nginx], update_cache: true}\n",
		Returns:  outputReturns(returns.Doc("packages", value.TypeList, "The packages that changed.")),
	})
}

var apkStep = regexp.MustCompile(`(?m)^\( *\d+/\d+\) \S+ (\S+)`)

func (a apkArgs) command(words ...string) module.Command {
	argv := slices.Concat([]string{"apk", "--wait", "60"}, runcmd.Flag(a.NoCache, "--no-cache"),
		runcmd.Flag(len(a.Repository) > 0, "--repositories-file", "/dev/null"))
	for _, repository := range a.Repository {
		argv = append(argv, "--repository", repository)
	}
	return module.Command{Argv: append(argv, words...)}
}

// pending returns the names that the world file does not have as wanted.
func (a apkArgs) pending(names []string, removing bool) []string {
	world := strings.Fields(conffile.Join(conffile.LinesOf(a.World)))
	return slices.DeleteFunc(names, func(name string) bool {
		listed := slices.ContainsFunc(world, func(entry string) bool {
			rest, found := strings.CutPrefix(entry, name)
			return found && (rest == "" || strings.ContainsAny(rest[:1], "@=<>~"))
		})
		return listed != removing
	})
}

func planApk(ctx context.Context, node *module.Node, args apkArgs) (plan module.Plan, err error) {
	names := trimmed(args.Name)
	if args.Upgrade && names != nil || names == nil && !args.Upgrade && !args.UpdateCache && args.Name == nil {
		return plan, errors.New("give either name or upgrade, or update_cache alone")
	}
	if err := cmp.Or(runcmd.Operands("name", names...), node.Lock(ctx, args.World)); err != nil {
		return plan, err
	}
	if args.UpdateCache && !module.Predicting(node) {
		if err := runcmd.Step(node, args.command("update").Argv...)(ctx); err != nil {
			return plan, err
		}
	}
	words := []string{"add"}
	switch {
	case args.Upgrade:
		words = append([]string{"upgrade"}, runcmd.Flag(args.Available, "--available")...)
	case names == nil && args.UpdateCache:
		return module.Change("renew the indexes"), nil
	case args.State == "absent" || args.State == "removed":
		words = []string{"del", "--purge"}
		names = args.pending(names, true)
	case args.State == "latest":
		words = append(words, "--upgrade")
	default:
		names = args.pending(names, false)
	}
	if len(names) == 0 && !args.Upgrade {
		return plan, nil
	}
	words = append(words, names...)
	asked, err := runcmd.Exec(ctx, node, args.command(append(words, "--simulate")...))
	if err == nil && strings.Contains(asked.Stderr, "no such package") {
		return plan, unavailable(asked.Err(), names)
	}
	var affected []string
	for _, step := range apkStep.FindAllStringSubmatch(asked.Stdout, -1) {
		affected = append(affected, step[1])
	}
	if err := cmp.Or(err, asked.Err()); err != nil ||
		affected == nil && len(args.pending(slices.Clone(names), words[0] == "del")) == 0 {
		return plan, err
	}
	plan = module.Change("run apk %s", strings.Join(words, " ")).Showing(conffile.Diff("packages", "", asked.Stdout))
	return running(plan, func(ctx context.Context) (runcmd.Result, error) {
		return runcmd.Exec(ctx, node, args.command(words...))
	}).
		Returning(value.NewMap(1).Set("packages", value.Texts(affected))), nil
}
