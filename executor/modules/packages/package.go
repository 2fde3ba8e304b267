// Package packages holds the modules that manage software and where it comes from.
package packages

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/executor/modules/facts"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// All returns the modules of this family.
func All() []module.Module {
	return []module.Module{generic(), apt(), debconf(), dpkgSelections(), packageFacts(),
		aptRepository(), deb822Repository(), aptKey(), dnf(), yumRepository(), rpmKey(), zypper(), apk(), pip()}
}

type packageArgs struct {
	Use      string     `arg:"use" default:"auto" doc:"The module to use: apt, dnf, zypper or apk. It takes all other arguments, such as name and state."`
	Defaults *value.Map `arg:"_defaults" doc:"The module_defaults of each of those modules."`
	Rest     *value.Map `arg:",rest"`
}

func generic() module.Module {
	return module.New("package", planPackage).Documented(module.Doc{
		Summary:  "Install or remove packages with the node's own package manager.",
		Examples: "- package: {name: [git, curl], state: present}\n",
		Returns:  outputReturns(),
	})
}

func outputReturns(own ...module.Return) []module.Return {
	return append(own, returns.Text("stdout", "What the package manager printed, if it ran."),
		returns.Text("stderr", "Its complaints."))
}

func planPackage(ctx context.Context, node *module.Node, args packageArgs) (module.Plan, error) {
	name := args.Use[strings.LastIndex(args.Use, ".")+1:]
	if name == "auto" {
		name = facts.PackageManager()
	}
	if name != "apt" { // The other managers fetch metadata as they plan.
		if err := module.Act(node); err != nil {
			return module.Plan{}, err
		}
	}
	delegate := func(manager module.Module) (module.Plan, error) {
		return module.Delegate(ctx, node, manager, args.Defaults.Map(manager.Name).Clone().Update(args.Rest))
	}
	switch name {
	case "apt":
		return delegate(apt())
	case "dnf", "dnf4", "dnf5", "yum":
		return delegate(dnf())
	case "zypper":
		return delegate(zypper())
	case "apk":
		return delegate(apk())
	}
	return module.Plan{}, fmt.Errorf(
		"package does not know the package manager %q; name its own module, or set use to apt, dnf, zypper or apk",
		name)
}

// patiently runs a package manager again for as long as another process holds its lock.
func patiently(ctx context.Context, node *module.Node, seconds int, command module.Command) (runcmd.Result, error) {
	deadline := time.Now().Add(time.Duration(seconds) * time.Second)
	for {
		if input, ok := command.Stdin.(*strings.Reader); ok {
			_, _ = input.Seek(0, io.SeekStart) // It cannot fail.
		}
		result, err := runcmd.Exec(ctx, node, command)
		if err != nil || result.Code == 0 || !lockedOut(result.Stderr) || time.Now().After(deadline) {
			return result, err
		}
		if err := pause(ctx, time.Second/2); err != nil {
			return result, err
		}
	}
}

func lockedOut(stderr string) bool {
	for _, sign := range []string{
		"Could not get lock", "locked by another process", "Unable to lock database: temporary",
		"Resource temporarily unavailable",
	} {
		if strings.Contains(stderr, sign) {
			return true
		}
	}
	return false
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(length):
		return nil
	}
}

// running gives the last change of plan a program to run, and returns what that printed.
func running(plan module.Plan, run func(context.Context) (runcmd.Result, error)) module.Plan {
	var result runcmd.Result
	return plan.By(func(ctx context.Context) (err error) {
		result, err = run(ctx)
		if err != nil {
			return err
		}
		return result.Err()
	}).Reporting(func(bool) (*value.Map, error) { return result.Values(), nil })
}

// unavailable is the error for packages that a repository added by an earlier task could hold.
func unavailable(err error, names []string) error {
	list := strings.Join(names, ", ")
	return &module.Missing{Err: err, What: "a source of " + list, Then: "install " + list}
}

func trimmed(names []string) (kept []string) {
	for _, name := range names {
		name = strings.TrimSpace(name)
		if name != "" {
			kept = append(kept, name)
		}
	}
	return kept
}

func without(these, others []string) []string {
	unwanted := make(map[string]bool, len(others))
	for _, name := range others {
		unwanted[name] = true
	}
	return slices.DeleteFunc(slices.Clone(these), func(name string) bool { return unwanted[name] })
}

func prefixed(prefix string, items []string) (longer []string) {
	for _, item := range items {
		longer = append(longer, prefix+item)
	}
	return longer
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
