package system

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type localeArgs struct {
	Name  []string `arg:"name,required" doc:"Locales, such as en_GB.UTF-8."`
	State string   `arg:"state" default:"present" choices:"absent,present" doc:"Whether they must be there."`
}

func localeGen() module.Module {
	return module.New("locale_gen", planLocales).Documented(module.Doc{
		Summary: "Generate or remove locales through /etc/locale.gen.", Examples: "- locale_gen: {name: en_GB.UTF-8}\n",
		Returns: []module.Return{returns.Text("mechanism", "Always glibc.")},
	})
}

// sameLocale allows for the spelling of `locale -a`, in which UTF-8 is utf8.
func sameLocale(name string) func(line string) bool {
	plain := func(text string) string { return strings.ToLower(strings.ReplaceAll(text, "-", "")) }
	return func(line string) bool {
		words := strings.Fields(line)
		return len(words) > 0 && plain(words[0]) == plain(name)
	}
}

func planLocales(ctx context.Context, node *module.Node, args localeArgs) (plan module.Plan, err error) {
	file, err := conffile.Edit(ctx, node, "/etc/locale.gen")
	if err != nil {
		return plan, err
	}
	if !file.Old.Exists() {
		return plan, &module.Missing{
			Err:  fmt.Errorf("%s is missing; install the package locales", file.Old.Path),
			What: "package locales",
			Then: "generate locales",
		}
	}
	out, err := runcmd.Output(ctx, node, "locale", "-a")
	if err != nil {
		return plan, err
	}
	lines := conffile.Lines(file.Text)
	stale := false
	supported := append(
		conffile.LinesOf("/usr/share/i18n/SUPPORTED"),
		conffile.LinesOf("/usr/local/share/i18n/SUPPORTED")...)
	for _, name := range args.Name {
		same := sameLocale(name)
		installed := slices.ContainsFunc(conffile.Lines(out), same)
		at := slices.IndexFunc(supported, same)
		if at < 0 && (!installed || args.State == "absent") {
			return plan, fmt.Errorf("the following locales you have entered are not available on your system: %s; "+
				"/usr/share/i18n/SUPPORTED lists those that are", name)
		}
		if installed == (args.State == "present") {
			continue
		}
		line := supported[at]
		stale = true
		if args.State == "absent" {
			line = "# " + line
		}
		lines = setLine(lines, line, func(old string) bool {
			return same(strings.TrimLeft(old, "# ")) && len(strings.Fields(strings.TrimLeft(old, "#"))) == 2
		})
	}
	plan, err = file.WriteLines(ctx, lines)
	if stale {
		plan = plan.And(module.Change("generate locales").By(runcmd.Step(node, "locale-gen")))
	}
	return plan.Returning(returns.Texts("mechanism", "glibc").Set("name", value.Texts(args.Name))), err
}
