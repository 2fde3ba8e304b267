package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/executor/modules/internal/web"
	"github.com/musterfleet/muster/proto/module"
)

// aptGet runs apt-get for one task.
type aptGet struct {
	aptArgs
	node   *module.Node
	db     database
	wanted []request
	// stale says that a real run would have renewed the lists by now.
	stale bool
}

type retryArgs struct {
	Retries  int `arg:"update_cache_retries" default:"5" doc:"How often to try to renew the lists."`
	MaxDelay int `arg:"update_cache_retry_max_delay" default:"12" doc:"The most seconds between those tries."`
}

func aptCommand(words ...string) module.Command {
	return module.Command{Argv: append([]string{"apt-get", "-q"}, words...), Live: true,
		Env: []string{"DEBIAN_FRONTEND=noninteractive", "DEBIAN_PRIORITY=critical", "LC_ALL=C.UTF-8"}}
}

func (r retryArgs) update(ctx context.Context, node *module.Node, lockTimeout int) error {
	if err := module.Act(node); err != nil {
		return err
	}
	for try, delay := 1, 1; ; try, delay = try+1, min(2*delay, r.MaxDelay) {
		result, err := patiently(ctx, node, lockTimeout, aptCommand("-o", "APT::Update::Error-Mode=any", "update"))
		if err != nil || result.Code == 0 {
			return err
		}
		if try >= r.Retries || lockedOut(result.Stderr) {
			return &module.Failure{
				Message: "Failed to update apt cache: " + strings.TrimSpace(result.Stderr),
				Values:  result.Values(),
			}
		}
		if err := pause(ctx, time.Duration(delay)*time.Second); err != nil {
			return err
		}
	}
}

func listsRenewed() time.Time {
	for _, path := range []string{"/var/lib/apt/periodic/update-success-stamp", aptLists} {
		if info, err := os.Stat(path); err == nil {
			return info.ModTime()
		}
	}
	return time.Unix(0, 0)
}

// renewLists acts at once, since all that follows is planned from the lists.
func (a *aptGet) renewLists(ctx context.Context) (module.Plan, error) {
	before := listsRenewed()
	if !a.UpdateCache && a.CacheValidTime == 0 || time.Since(before) < time.Duration(a.CacheValidTime)*time.Second {
		return module.Plan{}, nil
	}
	a.stale = module.Predicting(a.node)
	if !a.stale {
		if err := a.update(ctx, a.node, a.LockTimeout); err != nil || listsRenewed().Equal(before) {
			return module.Plan{}, err
		}
	}
	return module.Change("renew the lists of packages"), nil
}

func (a *aptGet) options(verb string) []string {
	options := []string{
		"-y",
		"-o",
		"APT::Cmd::Pattern-Only=true",
	} // Or else a name with a dot or a plus is a regular expression.
	for _, option := range trimmed(strings.Split(a.DpkgOptions, ",")) {
		options = append(options, "-o", "Dpkg::Options::=--"+option)
	}
	if a.InstallRecommends != nil {
		options = append(options, "-o", fmt.Sprint("APT::Install-Recommends=", *a.InstallRecommends))
	}
	removing := verb == "remove" || verb == "autoremove"
	return slices.Concat(options, runcmd.Option("-t", a.DefaultRelease), runcmd.Flag(a.Force, "--force-yes"),
		runcmd.Flag(a.Purge && removing, "--purge"), runcmd.Flag(a.Autoremove, "--auto-remove"),
		runcmd.Flag(a.FailOnAutoremove && !removing, "--no-remove"),
		runcmd.Flag(a.OnlyUpgrade && verb == "install", "--only-upgrade"),
		runcmd.Flag(a.AllowUnauthenticated, "--allow-unauthenticated"),
		runcmd.Flag(a.AllowDowngrade, "--allow-downgrades"),
		runcmd.Flag(a.AllowChangeHeld, "--allow-change-held-packages"), []string{verb})
}

var (
	simulatedStep = regexp.MustCompile(`(?m)^(Inst|Remv|Purg|Conf) (\S+)(?: \[(\S+)\])?(?: \((\S+))?`)
	unknownName   = regexp.MustCompile(
		`Unable to locate package (\S+)|Package '(\S+)' has no installation candidate|Version '\S+' for '(\S+)' was not found`)
)

// transaction asks apt-get what it would do, and plans that.
func (a *aptGet) transaction(ctx context.Context, verb string, operands ...string) (module.Plan, error) {
	if err := module.Act(a.node); err != nil { // Even a simulation writes apt's caches and its log.
		return module.Plan{}, err
	}
	words := append(a.options(verb), operands...)
	simulation := aptCommand(append([]string{"--simulate"}, words...)...)
	simulation.Live = false
	result, err := runcmd.Exec(ctx, a.node, simulation)
	if unknown := unknownName.FindStringSubmatch(result.Stderr); unknown != nil {
		name := cmp.Or(unknown[1:]...)
		if a.stale {
			return module.Change("install %s", name), nil
		}
		return module.Plan{}, unavailable(
			&module.Failure{
				Message: fmt.Sprintf("No package matching '%s' is available", name),
				Values:  result.Values(),
			},
			[]string{name},
		)
	}
	if err := cmp.Or(err, result.Err()); err != nil {
		return module.Plan{}, err
	}
	var before, after []string
	affected := map[string][]string{}
	versions := map[string]string{}
	for _, step := range simulatedStep.FindAllStringSubmatch(result.Stdout, -1) {
		action := step[1]
		name := step[2]
		old := step[3]
		version := step[4]
		if _, seen := versions[name]; seen {
			continue
		}
		action = map[string]string{"Inst": "install", "Conf": "configure", "Remv": "remove", "Purg": "purge"}[action]
		affected[action] = append(affected[action], name)
		versions[name] = version
		before = append(before, runcmd.Flag(old != "", name+" "+old)...)
		after = append(after, runcmd.Flag(version != "", name+" "+version)...)
	}
	for _, r := range a.wanted {
		version := cmp.Or(versions[r.name], a.db.find(r.name).field("Version"))
		if r.relation == ">=" && version != "" && !r.accepts(version) && !a.stale {
			return module.Plan{}, fmt.Errorf("no available installation candidate for %s>=%s; the newest is %s", r.name,
				r.version, version)
		}
	}
	var parts []string
	for _, action := range []string{"install", "configure", "remove", "purge"} {
		parts = append(parts, runcmd.Flag(affected[action] != nil, action+" "+strings.Join(affected[action], ", "))...)
	}
	if parts == nil {
		return module.Plan{}.Returning(result.Values()), nil
	}
	plan := module.Change("%s", strings.Join(parts, " and ")).
		Showing(conffile.Diff("packages", conffile.Join(before), conffile.Join(after)))
	return running(plan, func(ctx context.Context) (runcmd.Result, error) { return a.run(ctx, words...) }), nil
}

func (a *aptGet) run(ctx context.Context, words ...string) (result runcmd.Result, err error) {
	if a.PolicyRcD != nil {
		policy, fault := conffile.Read(a.node, "/usr/sbin/policy-rc.d")
		if fault != nil {
			return result, fault
		}
		plan, fault := policy.Write(ctx, fmt.Sprintf("#!/bin/sh\nexit %d\n", *a.PolicyRcD), conffile.Mode(0o755))
		if fault == nil {
			fault = module.Apply(ctx, plan)
		}
		if fault != nil {
			return result, fault
		}
		defer func() { err = errors.Join(err, policy.Restore(context.WithoutCancel(ctx))) }()
	}
	return patiently(ctx, a.node, a.LockTimeout, aptCommand(words...))
}

func (a *aptGet) planCleaning(ctx context.Context) (module.Plan, error) {
	downloads, _ := filepath.Glob("/var/cache/apt/archives/*.deb")
	if downloads == nil || !a.Clean && !a.Autoclean {
		return module.Plan{}, nil
	}
	verb := "clean"
	if !a.Clean {
		verb = "autoclean"
		if err := module.Act(a.node); err != nil {
			return module.Plan{}, err
		}
		out, err := runcmd.Output(ctx, a.node, "apt-get", "--simulate", verb)
		if err != nil || !strings.Contains(out, "\nDel ") {
			return module.Plan{}, err
		}
	}
	return running(module.Change("delete downloaded packages"),
		func(ctx context.Context) (runcmd.Result, error) { return a.run(ctx, verb) }), nil
}

func (a *aptGet) planDeb(ctx context.Context) (plan module.Plan, err error) {
	if a.State != "present" {
		return plan, errors.New("deb only supports state=present")
	}
	if !strings.Contains(a.Deb, "://") {
		return a.planDebFile(ctx, a.Deb)
	}
	file, err := os.CreateTemp("", "muster-*.deb")
	if err != nil {
		return plan, err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(web.NewRequest(a.Deb, true).CopyTo(ctx, a.node, file), file.Close()); err != nil {
		return plan, err
	}
	plan, err = a.planDebFile(ctx, file.Name())
	if err != nil || !plan.Changes() {
		return plan, err
	}
	if !module.Predicting(a.node) {
		err = module.Apply(ctx, plan) // The download does not outlive this function.
	}
	return plan.By(nil), err
}

func (a *aptGet) planDebFile(ctx context.Context, path string) (plan module.Plan, err error) {
	path, err = filepath.Abs(path)
	if err != nil {
		return plan, err
	}
	if _, err := os.Stat(path); err != nil {
		return plan, &module.Missing{Err: err, Path: path, What: "file " + path, Then: "install " + path}
	}
	control, err := runcmd.Output(ctx, a.node, "dpkg-deb", "--field", path)
	if err != nil {
		return plan, err
	}
	offered := stanza(control)
	if have := a.db.find(offered.field("Package") + ":" + offered.field("Architecture")); have.installed() {
		switch order := compareVersions(offered.field("Version"), have.field("Version")); {
		case order == 0:
			return plan, nil
		case order < 0 && !a.Force && !a.AllowDowngrade:
			//nolint:staticcheck // Playbooks match on it.
			return plan, errors.New(
				"A later version is already installed; set allow_downgrade to replace it")
		}
	}
	return a.transaction(ctx, "install", path)
}
