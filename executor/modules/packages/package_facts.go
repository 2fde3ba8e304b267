package packages

import (
	"context"
	"errors"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/facts"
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
			node.Warn("the packages of %s were left out: %s", manager, err)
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
		return listDebs(ctx, node)
	case "apk":
		data, err := os.ReadFile(apkDatabase)
		for text := range strings.SplitSeq(strings.TrimSpace(string(data)), "\n\n") {
			if name := stanza(text).field("P"); name != "" {
				version, release, _ := strings.Cut(stanza(text).field("V"), "-")
				list = append(list, returns.Texts("name", name, "version", version, "release", release))
			}
		}
		return list, err
	case "pacman":
		return listPacman(ctx, node)
	case "rpm":
		lines, err := rpmDatabase{node, "/"}.query(ctx, "%{NAME} %{VERSION} %{RELEASE} %{ARCH} %{EPOCH}", "--all")
		for _, line := range lines {
			// Ansible spells a missing epoch or architecture as Python does.
			if f := strings.Fields(strings.ReplaceAll(line, "(none)", "None")); len(f) == 5 {
				entry := returns.Texts("name", f[0], "version", f[1], "release", f[2], "arch", f[3], "epoch", f[4])
				list = append(list, entry)
			}
		}
		return list, err
	}
	return nil, nil
}

func listDebs(ctx context.Context, node *module.Node) (list []*value.Map, err error) {
	db, err := readDatabase(dpkgDirectory + "/status")
	var names []string
	for _, name := range slices.Sorted(maps.Keys(db)) {
		for _, s := range db[name] {
			if !s.installed() {
				continue
			}
			architecture := s.field("Architecture")
			full := either(s == db.find(name), name, name+":"+architecture)
			names = append(names, full)
			list = append(list, returns.Texts("name", full, "version", s.field("Version"), "arch", architecture,
				"category", s.field("Section")))
		}
	}
	origins := debOrigins(ctx, node, names)
	for _, entry := range list {
		entry.Set("origin", value.Text(origins[entry.Text("name")]))
	}
	return list, err
}

var (
	originOfSource  = regexp.MustCompile(`(?m)^ *-?\d+ (.+)\n +release (?:.*,)?o=([^,\n]*)`)
	sourceOfPackage = regexp.MustCompile(`(?m)^(\S+):\n(?: .*\n)*? \*\*\* .*\n +-?\d+ (.+)`)
)

// debOrigins names the publisher of each package whose installed version some source still offers.
func debOrigins(ctx context.Context, node *module.Node, names []string) map[string]string {
	if names == nil {
		return nil
	}
	// Where apt cannot read its lists, the packages are known all the same.
	sources, _ := runcmd.Output(ctx, node, "apt-cache", "policy")
	packages, _ := runcmd.Output(ctx, node, append([]string{"apt-cache", "policy"}, names...)...)
	bySource := map[string]string{}
	for _, match := range originOfSource.FindAllStringSubmatch(sources, -1) {
		bySource[match[1]] = match[2]
	}
	origins := map[string]string{}
	for _, match := range sourceOfPackage.FindAllStringSubmatch(packages, -1) {
		origins[match[1]] = bySource[match[2]]
	}
	return origins
}

var pacmanField = regexp.MustCompile(`(?m)^(Name|Version|Architecture|Provides) +: (.*(?:\n +.*)*)`)

func listPacman(ctx context.Context, node *module.Node) (list []*value.Map, err error) {
	out, err := runcmd.Output(ctx, node, "pacman", "--query", "--info")
	for text := range strings.SplitSeq(out, "\n\n") {
		fields := map[string]string{}
		for _, match := range pacmanField.FindAllStringSubmatch(text, -1) {
			fields[match[1]] = match[2]
		}
		if fields["Name"] == "" {
			continue
		}
		var provides value.Value = value.Null{}
		if fields["Provides"] != "None" {
			names := strings.Fields(fields["Provides"])
			for i := range names {
				names[i], _, _ = strings.Cut(names[i], "=")
			}
			provides = value.Texts(names)
		}
		entry := returns.Texts("name", fields["Name"], "version", fields["Version"], "arch", fields["Architecture"])
		list = append(list, entry.Set("provides", provides))
	}
	return list, err
}
