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

const apkDatabase = "/lib/apk/db/installed"

var (
	apkStep = regexp.MustCompile(`(?m)^\( *\d+/\d+\) \S+ (\S+)`)
	// apkClosing is all that follows the first paragraph.
	apkClosing = regexp.MustCompile(`(?s)\n\n.*`)
)

func (a apkArgs) command(words ...string) module.Command {
	argv := slices.Concat([]string{"apk", "--wait", "60"}, runcmd.Flag(a.NoCache, "--no-cache"),
		runcmd.Flag(len(a.Repository) > 0, "--repositories-file", "/dev/null"))
	for _, repository := range a.Repository {
		argv = append(argv, "--repository", repository)
	}
	return module.Command{Argv: append(argv, words...)}
}

// notInWorld returns the names that were never asked for.
func (a apkArgs) notInWorld(names []string) []string {
	world := strings.Fields(conffile.Join(conffile.LinesOf(a.World)))
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return slices.ContainsFunc(world, func(entry string) bool {
			rest, found := strings.CutPrefix(entry, name)
			return found && (rest == "" || strings.ContainsAny(rest[:1], "@=<>~"))
		})
	})
}

// installed returns the names that are on the node, whether asked for or as dependencies.
func (a apkArgs) installed(ctx context.Context, node *module.Node, names []string) (found []string, err error) {
	for _, name := range names {
		result, err := runcmd.Exec(ctx, node, a.command("info", "--installed", name))
		if err != nil {
			return nil, err
		}
		found = append(found, runcmd.Flag(result.Code == 0, name)...)
	}
	return found, nil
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
	switch {
	case args.Upgrade:
		verb := append([]string{"upgrade"}, runcmd.Flag(args.Available, "--available")...)
		return args.transaction(ctx, node, verb, nil)
	case names == nil && args.UpdateCache:
		return module.Change("renew the indexes"), nil
	}
	verb := []string{"add"}
	switch args.State {
	case "absent", "removed":
		verb = []string{"del", "--purge"}
		names, err = args.installed(ctx, node, names)
	case "latest":
		verb = append(verb, "--upgrade")
	default:
		names = args.notInWorld(names)
	}
	if err != nil || len(names) == 0 {
		return plan, err
	}
	return args.transaction(ctx, node, verb, names)
}

// transaction asks apk what it would do, and plans that.
func (a apkArgs) transaction(
	ctx context.Context, node *module.Node, verb, names []string,
) (plan module.Plan, err error) {
	words := slices.Concat(verb, names)
	asked, err := runcmd.Exec(ctx, node, a.command(append(words, "--simulate")...))
	if err == nil && strings.Contains(asked.Stderr, "no such package") {
		return plan, unavailable(asked.Err(), names)
	}
	if err := cmp.Or(err, asked.Err()); err != nil {
		return plan, err
	}
	var affected []string
	for _, step := range apkStep.FindAllStringSubmatch(asked.Stdout, -1) {
		affected = append(affected, step[1])
	}
	// apk succeeds even then, having only struck the name from the world.
	if _, kept, found := strings.Cut(asked.Stdout, "not removed due to:"); found {
		kept = apkClosing.ReplaceAllString(kept, "")
		return plan, &module.Failure{
			Message: "apk cannot remove what other packages need; remove those too:" + kept,
			Values:  asked.Values(),
		}
	}
	if affected == nil && (verb[0] != "add" || len(a.notInWorld(names)) == 0) {
		return plan, nil
	}
	plan = module.Change("run apk %s", strings.Join(words, " ")).Showing(conffile.Diff("packages", "", asked.Stdout))
	plan = running(plan, func(ctx context.Context) (runcmd.Result, error) {
		return runcmd.Exec(ctx, node, a.command(words...))
	})
	return plan.Returning(value.NewMap(1).Set("packages", value.Texts(affected))), nil
}
