package packages

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
)

// dnfProgram is what dnf5 and yum 3 share. muster has no library for them, and runs their programs.
type dnfProgram struct {
	dnfTask
	path string
}

func (d dnfProgram) rpm() rpmDatabase { return rpmDatabase{d.node, d.InstallRoot} }

// options returns those that both programs know.
func (d dnfProgram) options() (words []string) {
	add := func(option string, settings ...string) {
		words = append(words, prefixed(option+"=", trimmed(settings))...)
	}
	add("--config", d.ConfFile)
	add("--releasever", d.Releasever)
	add("--installroot", runcmd.Flag(d.InstallRoot != "/", d.InstallRoot)...)
	add("--disablerepo", d.DisableRepo...)
	add("--enablerepo", d.EnableRepo...)
	add("--disableplugin", d.DisablePlugin...)
	add("--enableplugin", d.EnablePlugin...)
	add("--exclude", d.Exclude...)
	add("--setopt=sslverify", runcmd.Flag(!d.SSLVerify, "0")...)
	add("--setopt=clean_requirements_on_remove", fmt.Sprint(d.Autoremove))
	add("--setopt=localpkg_gpgcheck", fmt.Sprint(!d.DisableGPGCheck))
	return slices.Concat(words, runcmd.Flag(d.CacheOnly, "--cacheonly"), runcmd.Flag(d.DisableGPGCheck, "--nogpgcheck"))
}

// lines runs a command that must succeed.
func (d dnfProgram) lines(ctx context.Context, command module.Command) ([]string, error) {
	result, err := runcmd.Exec(ctx, d.node, command)
	return trimmed(conffile.Lines(result.Stdout)), cmp.Or(err, result.Err())
}

// jobs holds the operands of each verb.
type jobs struct{ install, upgrade, remove []string }

// commands returns one for each verb that has operands.
func (j jobs) commands() (all [][]string) {
	for _, words := range [][]string{
		append([]string{"install"}, j.install...),
		append([]string{"upgrade"}, j.upgrade...),
		append([]string{"remove"}, j.remove...),
	} {
		if len(words) > 1 {
			all = append(all, words)
		}
	}
	return all
}

func isGlob(spec string) bool { return strings.ContainsAny(spec, "*?[") }

// isInstalled reports whether spec names an installed package, or one of its files.
func (d dnfProgram) isInstalled(ctx context.Context, spec string) (bool, error) {
	if strings.HasPrefix(spec, "/") {
		return d.isProvided(ctx, spec)
	}
	found, err := d.rpm().query(ctx, "%{NAME}", spec)
	return found != nil, err
}

func (d dnfProgram) isProvided(ctx context.Context, spec string) (bool, error) {
	found, err := d.rpm().query(ctx, "%{NAME}", "--whatprovides", spec)
	if strings.HasPrefix(spec, "/") && !conffile.Exists(spec) {
		return found != nil, nil // rpm complains of the missing file.
	}
	return found != nil, err
}

// replaces reports whether a package of this name is installed, and whether that is newer than version.
func (d dnfProgram) replaces(ctx context.Context, name, version string) (installed, newer bool, err error) {
	versions, err := d.rpm().query(ctx, rpmVersion, name)
	newer = slices.ContainsFunc(versions, func(own string) bool { return compareRPMVersions(own, version) > 0 })
	return versions != nil, newer, err
}

// wantedFiles leaves out those that update_only or allow_downgrade forbid.
func (d dnfProgram) wantedFiles(ctx context.Context) (paths []string, err error) {
	for _, path := range d.files {
		found, err := d.rpm().query(ctx, "%{NAME} "+rpmVersion, "--package", path)
		if err != nil || len(found) != 1 {
			return nil, cmp.Or(err, fmt.Errorf("%s is not a package", path))
		}
		name, version, _ := strings.Cut(found[0], " ")
		installed, newer, err := d.replaces(ctx, name, version)
		if err != nil {
			return nil, err
		}
		if (installed || !d.UpdateOnly) && (!newer || d.AllowDowngrade) {
			paths = append(paths, path)
		}
	}
	return paths, nil
}

// inTurn returns a commit that runs each command.
func (d dnfProgram) inTurn(commands []module.Command) func(context.Context) (runcmd.Result, error) {
	return func(ctx context.Context) (result runcmd.Result, err error) {
		for _, command := range commands {
			result, err = patiently(ctx, d.node, d.LockTimeout, command)
			if err != nil || result.Code != 0 {
				break
			}
		}
		return result, err
	}
}

const rowFormat = `%{name} %{epoch} %{version} %{release} %{arch} %{repoid}\n`

func parseRows(lines []string) (found listing) {
	for _, line := range lines {
		if fields := strings.Fields(line); len(fields) == 6 {
			found.Rows = append(found.Rows, [6]string(fields))
		}
	}
	return found
}
