package packages

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/facts"
	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type packageFactsArgs struct {
	Manager  []string `arg:"manager" default:"auto" choices:"auto,apt,rpm,dnf,dnf5,yum,zypper,apk,pacman" doc:"The package managers to ask."`
	Strategy string   `arg:"strategy" default:"first" choices:"first,all" doc:"Whether to stop at the first that has packages."`
}

func packageFacts() module.Module {
	return module.New("package_facts", planPackageFacts).Documented(module.Doc{
		Summary:  "List the installed packages as the fact packages.",
		Examples: "- package_facts:\n",
		ReadOnly: true,
		Returns: []module.Return{
			returns.Doc("ansible_facts.packages", value.TypeMap, "For each name, a list of its installed versions."),
		},
	})
}

func planPackageFacts(ctx context.Context, node *module.Node, args packageFactsArgs) (module.Plan, error) {
	managers := args.Manager
	if slices.Contains(managers, "auto") {
		managers = append(managers, facts.PackageManager(), "apt", "rpm", "apk", "pacman")
	}
	found := &value.Map{}
	asked := map[string]bool{"auto": true}
	for _, manager := range managers {
		if slices.Contains([]string{"dnf", "dnf5", "yum", "zypper"}, manager) {
			manager = "rpm"
		}
		if asked[manager] || found.Len() > 0 && args.Strategy == "first" {
			continue
		}
		asked[manager] = true
		list, err := listPackages(ctx, node, manager)
		_, missing := errors.AsType[*module.Missing](err)
		if err != nil && !missing && !errors.Is(err, os.ErrNotExist) {
			return module.Plan{}, err
		}
		for _, entry := range list {
			known, _ := found.Get(entry.Text("name"))
			versions, _ := known.(value.List)
			found.Set(entry.Text("name"), append(versions, entry.Set("source", value.Text(manager))))
		}
	}
	if found.Len() == 0 {
		return module.Plan{}, errors.New(
			"no package manager that has packages was found; package_facts knows apt, rpm, apk and pacman")
	}
	return module.Plan{}.WithFacts(value.NewMap(1).Set("packages", found)), nil
}

func listPackages(ctx context.Context, node *module.Node, manager string) (list []*value.Map, err error) {
	switch manager {
	case "apt":
		db, err := readDatabase(dpkgDirectory + "/status")
		for _, name := range slices.Sorted(maps.Keys(db)) {
			for _, s := range db[name] {
				if s.installed() {
					list = append(list, returns.Texts("name", name, "version", s.field("Version"), "arch",
						s.field("Architecture"), "category", s.field("Section"), "origin", ""))
				}
			}
		}
		return list, err
	case "apk":
		data, err := os.ReadFile("/lib/apk/db/installed")
		for text := range strings.SplitSeq(strings.TrimSpace(string(data)), "\n\n") {
			if version, release, found := strings.Cut(stanza(text).field("V"), "-"); found {
				list = append(list,
					returns.Texts("name", stanza(text).field("P"), "version", version, "release", release))
			}
		}
		return list, err
	case "pacman":
		out, err := runcmd.Output(ctx, node, "pacman", "--query")
		for _, line := range conffile.Lines(out) {
			name, version, _ := strings.Cut(line, " ")
			list = append(list, returns.Texts("name", name, "version", version))
		}
		return list, err
	case "rpm":
		out, err := runcmd.Output(ctx, node, "rpm", "--query", "--all", "--queryformat",
			`%{NAME} %{VERSION} %{RELEASE} %{ARCH} %{EPOCH}\n`)
		for _, line := range conffile.Lines(out) {
			if f := strings.Fields(line); len(f) == 5 {
				entry := returns.Texts("name", f[0], "version", f[1], "release", f[2], "arch", f[3]).
					Set("epoch", value.Null{})
				if epoch, given := value.Convert(value.Text(f[4]), value.TypeInt); given {
					entry.Set("epoch", epoch)
				}
				list = append(list, entry)
			}
		}
		return list, err
	}
	return nil, nil
}
