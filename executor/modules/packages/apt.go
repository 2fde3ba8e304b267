package packages

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type aptArgs struct {
	Name                 []string `arg:"name" alias:"package,pkg" exclusive:"what" doc:"Packages, as name, name=version or name>=version. A * matches anything."`
	Deb                  string   `arg:"deb,path" exclusive:"what" doc:"The path or URL of a .deb file to install with what it depends on."`
	State                string   `arg:"state" default:"present" choices:"absent,build-dep,latest,present,fixed" doc:"What the packages must be. fixed mends broken dependencies."`
	Upgrade              string   `arg:"upgrade" default:"no" choices:"dist,full,no,safe,yes" doc:"Upgrade everything. Only dist and full may remove packages."`
	UpdateCache          bool     `arg:"update_cache" alias:"update-cache" doc:"Renew the lists of packages first."`
	CacheValidTime       int      `arg:"cache_valid_time" default:"0" doc:"Renew the lists only if they are older than this many seconds."`
	Purge                bool     `arg:"purge" default:"false" doc:"Remove configuration files too."`
	DefaultRelease       string   `arg:"default_release" alias:"default-release" doc:"The release to prefer."`
	InstallRecommends    *bool    `arg:"install_recommends" alias:"install-recommends" doc:"Install recommended packages too. Left out, apt's settings decide."`
	Force                bool     `arg:"force" default:"false" doc:"Turn off apt's checks of signatures, downgrades and holds."`
	AllowUnauthenticated bool     `arg:"allow_unauthenticated" alias:"allow-unauthenticated" default:"false" doc:"Accept unsigned packages."`
	AllowDowngrade       bool     `arg:"allow_downgrade" alias:"allow-downgrade,allow_downgrades,allow-downgrades" default:"false" doc:"Replace a newer version with the one named."`
	AllowChangeHeld      bool     `arg:"allow_change_held_packages" default:"false" doc:"Change packages that are on hold."`
	Autoremove           bool     `arg:"autoremove" default:"false" doc:"Remove dependencies that nothing needs."`
	Autoclean            bool     `arg:"autoclean" default:"false" doc:"Delete downloads that no source offers any more."`
	Clean                bool     `arg:"clean" default:"false" doc:"Delete all downloads."`
	DpkgOptions          string   `arg:"dpkg_options" default:"force-confdef,force-confold" doc:"Long options for dpkg, without dashes and joined by commas."`
	FailOnAutoremove     bool     `arg:"fail_on_autoremove" default:"false" doc:"Fail rather than remove any package."`
	OnlyUpgrade          bool     `arg:"only_upgrade" default:"false" doc:"Leave out packages that are not installed."`
	PolicyRcD            *int     `arg:"policy_rc_d" doc:"The exit status of policy-rc.d during the task. 101 keeps services from starting."`
	LockTimeout          int      `arg:"lock_timeout" default:"60" doc:"The seconds to wait for another process to release the package lock."`
	ForceAptGet          bool     `arg:"force_apt_get" default:"false" doc:"Has no effect: apt-get is always used."`
	AutoInstallDeps      bool     `arg:"auto_install_module_deps" default:"true" doc:"Has no effect: no Python is needed."`
	retryArgs
}

func apt() module.Module {
	return module.New("apt", planApt).Documented(module.Doc{
		Summary:  "Install, upgrade or remove Debian packages.",
		Examples: "- apt: {name: [nginx, logrotate], update_cache: true, cache_valid_time: 3600}\n",
		Returns: outputReturns(returns.Doc("cache_updated", value.TypeBool, "Whether the lists were renewed."),
			returns.Doc("cache_update_time", value.TypeInt, "When they last were, in seconds since 1970.")),
	})
}

func planApt(ctx context.Context, node *module.Node, args aptArgs) (plan module.Plan, err error) {
	a := &aptGet{aptArgs: args, node: node}
	a.Name = trimmed(a.Name)
	if a.Upgrade != "no" && (a.Name != nil || a.Deb != "") {
		return plan, errors.New("upgrade concerns all packages, so it cannot go with name or deb")
	}
	wanted, err := parseRequests(a.Name)
	if err != nil {
		return plan, err
	}
	if err := node.Lock(ctx, dpkgDirectory); err != nil {
		return plan, err
	}
	renewal, err := a.renewLists(ctx)
	if err != nil {
		return plan, err
	}
	a.db, err = readDatabase(dpkgDirectory + "/status")
	if err != nil {
		return plan, fmt.Errorf("apt needs a Debian system: %w", err)
	}
	switch everything := slices.Equal(a.Name, []string{"*"}) && a.State == "latest"; {
	case a.Upgrade == "dist" || a.Upgrade == "full":
		plan, err = a.transaction(ctx, "dist-upgrade")
	case a.Upgrade != "no" || everything:
		plan, err = a.transaction(ctx, "upgrade", "--with-new-pkgs")
	case a.Deb != "":
		plan, err = a.planDeb(ctx)
	case a.State == "fixed":
		plan, err = a.transaction(ctx, "install", append([]string{"--fix-broken"}, a.Name...)...)
	case wanted == nil && a.Autoremove:
		plan, err = a.transaction(ctx, "autoremove")
	case wanted == nil && !a.Autoclean:
		plan = renewal // Beside other work, new lists do not count as a change.
	case a.State == "absent":
		plan, err = a.planRemoval(ctx, wanted)
	case a.State == "build-dep":
		plan, err = a.transaction(ctx, "build-dep", a.Name...)
	default:
		plan, err = a.planInstall(ctx, wanted)
	}
	if err != nil {
		return plan, err
	}
	cleaning, err := a.planCleaning(ctx)
	return cleaning.And(plan).Returning(value.NewMap(2).Set("cache_updated", value.Bool(renewal.Changes())).
		Set("cache_update_time", value.Int(listsRenewed().Unix()))), err
}

// request is one package of a task.
type request struct{ name, relation, version string }

// To apt-get, a dash at either end of a name or a leading ? or ~ is an instruction.
var requestForm = regexp.MustCompile(`^([\w*[](?:[\w+.*?[\]:-]*[\w+.*?\]])?)(?:(>?=)([\w+.~:*?-]+))?$`)

func parseRequests(names []string) (requests []request, err error) {
	for _, name := range names {
		parts := requestForm.FindStringSubmatch(name)
		if parts == nil {
			return nil, fmt.Errorf("invalid package spec: %q; write name, name=version or name>=version", name)
		}
		requests = append(requests, request{parts[1], parts[2], parts[3]})
	}
	return requests, nil
}

func (r request) accepts(version string) bool {
	if r.relation == ">=" {
		return compareVersions(version, r.version) >= 0
	}
	matches, _ := path.Match(r.version, version)
	return r.relation == "" || matches
}

func (a *aptGet) planInstall(ctx context.Context, wanted []request) (plan module.Plan, err error) {
	var operands, satisfied []string
	keepVersions := a.State == "present"
	for _, r := range wanted {
		have := a.db.find(r.name)
		switch {
		case have.installed() && r.accepts(have.field("Version")):
			if r.relation != "=" {
				satisfied = append(satisfied, r.name)
			}
		case !have.installed() && a.OnlyUpgrade && !strings.ContainsAny(r.name, "*?["):
		case r.relation == "=":
			operands = append(operands, r.name+"="+r.version)
			keepVersions = false
		default:
			operands = append(operands, r.name)
			keepVersions = keepVersions && r.relation == ""
		}
	}
	if a.State == "latest" && satisfied != nil && !a.db.newest(satisfied) {
		operands = append(operands, satisfied...)
	}
	a.wanted = wanted
	if operands != nil {
		plan, err = a.transaction(ctx, "install", append(runcmd.Flag(keepVersions, "--no-upgrade"), operands...)...)
	}
	if err == nil && !module.Predicting(a.node) {
		err = a.markManual(ctx, wanted)
	}
	return plan, err
}

// markManual keeps autoremove from taking a requested package that first came as a dependency.
func (a *aptGet) markManual(ctx context.Context, wanted []request) error {
	marks, _ := readDatabase("/var/lib/apt/extended_states") // It is absent until a dependency is installed.
	var names []string
	for _, r := range wanted {
		if len(marks[r.name]) == 1 && marks[r.name][0].field("Auto-Installed") == "1" && a.db.find(r.name).installed() {
			names = append(names, r.name)
		}
	}
	if names == nil {
		return nil
	}
	if err := module.Act(a.node); err != nil {
		return err
	}
	return runcmd.Step(a.node, append([]string{"apt-mark", "manual"}, names...)...)(ctx)
}

func (a *aptGet) planRemoval(ctx context.Context, wanted []request) (module.Plan, error) {
	var operands []string
	for _, r := range wanted {
		names := []string{r.name}
		if strings.ContainsAny(r.name, "*?[") {
			names = slices.DeleteFunc(slices.Sorted(maps.Keys(a.db)), func(name string) bool {
				matches, _ := path.Match(r.name, name)
				return !matches
			})
		}
		for _, name := range names {
			have := a.db.find(name)
			gone := have == "" || have.state() == "not-installed" || have.state() == "config-files" && !a.Purge
			if !gone && r.accepts(have.field("Version")) {
				operands = append(operands, name)
			}
		}
	}
	if operands == nil {
		return module.Plan{}, nil
	}
	return a.transaction(ctx, "remove", operands...)
}
