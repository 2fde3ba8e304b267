package packages

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

func (d dnfTask) planTransaction(t transaction) module.Plan {
	if len(t.Added)+len(t.Removed) == 0 && t.summary == "" {
		return module.Plan{}.Returning(dnfValues("Nothing to do", noPackageLines(t.Unavailable)))
	}
	verb := "install"
	if d.DownloadOnly {
		verb = "download"
		t.Removed = nil
	}
	plan := planPackages(verb, t.Added, t.Removed)
	if !plan.Changes() {
		plan = module.Change("%s", t.summary)
	}
	rpm := rpmDatabase{d.node, d.InstallRoot}
	plan = running(plan, func(ctx context.Context) (runcmd.Result, error) {
		if d.DownloadOnly {
			return t.commit(ctx)
		}
		if os.Geteuid() != 0 {
			return runcmd.Result{}, dnfFailure("This command has to be run under the root user.")
		}
		before, err := rpm.installed(ctx)
		if err != nil {
			return runcmd.Result{}, err
		}
		result, err := t.commit(ctx)
		after, unread := rpm.installed(ctx)
		t.Added = without(after, before)
		t.Removed = without(before, after)
		return result, cmp.Or(err, unread)
	})
	return plan.Reporting(func(applied bool) (*value.Map, error) {
		label := "Installed: "
		if d.DownloadOnly {
			label = "Downloaded: "
		}
		message := ""
		if !applied {
			message = "Check mode: No changes made, but would have if not in check mode"
		}
		results := noPackageLines(t.Unavailable)
		results = slices.Concat(results, prefixed(label, t.Added), prefixed("Removed: ", t.Removed))
		return dnfValues(message, results), nil
	})
}

func dnfValues(message string, results []string) *value.Map {
	return returns.Texts("msg", message).Set("results", value.Texts(results)).Set("rc", value.Int(0))
}

// dnfFailure has the values that playbooks look for in a failed result.
func dnfFailure(message string, failures ...string) error {
	values := value.NewMap(3).Set("results", value.List{}).Set("rc", value.Int(1))
	values.Set("failures", value.Texts(failures))
	return &module.Failure{Message: message, Values: values}
}

func noPackageLines(names []string) (lines []string) {
	for _, name := range names {
		lines = append(lines, "No package "+name+" available.")
	}
	return lines
}

func noPackages(names []string) error {
	return unavailable(dnfFailure("Failed to install some of the specified packages", noPackageLines(names)...), names)
}

func (d dnfTask) planList(ctx context.Context) (module.Plan, error) {
	backend := d.backend()
	listed, err := backend.list(ctx)
	found := value.List{}
	for _, id := range listed.Repos {
		found = append(found, returns.Texts("repoid", id, "state", "enabled"))
	}
	for _, row := range listed.Rows {
		name, epoch, version, release, arch, repo := row[0], row[1], row[2], row[3], row[4], row[5]
		state := "available"
		if repo == "@System" {
			state = "installed"
		}
		full := fmt.Sprintf("%s:%s-%s-%s.%s", epoch, name, version, release, arch)
		if _, isFive := backend.(dnf5); isFive {
			full = withoutZeroEpoch(fmt.Sprintf("%s-%s:%s-%s.%s", name, epoch, version, release, arch))
		}
		found = append(found, returns.Texts("name", name, "epoch", epoch, "version", version, "release", release,
			"arch", arch, "repo", repo, "nevra", full, "envra", full, "yumstate", state))
	}
	return module.Plan{}.Returning(dnfValues("", nil).Set("results", found)), err
}
