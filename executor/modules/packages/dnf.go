package packages

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type dnfArgs struct {
	Name            []string `arg:"name" alias:"pkg" exclusive:"what" doc:"Packages, @groups, or the paths or URLs of .rpm files. With latest, * means all."`
	List            string   `arg:"list" exclusive:"what" doc:"Only list: installed, available, updates, repos or a package's name."`
	State           string   `arg:"state" choices:"absent,present,installed,removed,latest" doc:"What the packages must be. Left out, present, or with autoremove absent."`
	AllowDowngrade  bool     `arg:"allow_downgrade" default:"false" doc:"Replace a newer version with the one named."`
	AllowErasing    bool     `arg:"allowerasing" default:"false" doc:"Remove packages that are in the way."`
	Autoremove      bool     `arg:"autoremove" default:"false" doc:"Remove dependencies that nothing needs."`
	Best            *bool    `arg:"best" exclusive:"best" doc:"Fail rather than take an older version."`
	NoBest          *bool    `arg:"nobest" exclusive:"best" doc:"The opposite of best."`
	Bugfix          bool     `arg:"bugfix" default:"false" doc:"With latest, take only fixes of bugs."`
	Security        bool     `arg:"security" default:"false" doc:"With latest, take only fixes of security."`
	CacheOnly       bool     `arg:"cacheonly" default:"false" doc:"Download no metadata."`
	ConfFile        string   `arg:"conf_file" doc:"Another file of settings."`
	DisableExcludes string   `arg:"disable_excludes" doc:"Ignore the excludes of all, main or one repository."`
	DisableGPGCheck bool     `arg:"disable_gpg_check" default:"false" doc:"Accept unsigned packages."`
	DisablePlugin   []string `arg:"disable_plugin" doc:"Plugins to turn off."`
	EnablePlugin    []string `arg:"enable_plugin" doc:"Plugins to turn on."`
	DisableRepo     []string `arg:"disablerepo" doc:"Repositories to leave out."`
	EnableRepo      []string `arg:"enablerepo" doc:"Repositories to add."`
	DownloadOnly    bool     `arg:"download_only" default:"false" doc:"Download without installing."`
	DownloadDir     string   `arg:"download_dir" doc:"Where to, with download_only."`
	Exclude         []string `arg:"exclude" doc:"Packages to ignore."`
	InstallWeakDeps bool     `arg:"install_weak_deps" default:"true" doc:"Install recommended packages too."`
	InstallRoot     string   `arg:"installroot" default:"/" doc:"The root to install into."`
	Releasever      string   `arg:"releasever" doc:"The release to install from."`
	SkipBroken      bool     `arg:"skip_broken" default:"false" doc:"Leave out packages that cannot be installed."`
	SSLVerify       bool     `arg:"sslverify" default:"true" doc:"Check the certificates of repositories."`
	ValidateCerts   bool     `arg:"validate_certs" default:"true" doc:"Check the certificate of an .rpm file's URL."`
	UpdateCache     bool     `arg:"update_cache" alias:"expire-cache" default:"false" doc:"Renew the metadata first. That is not a change."`
	UpdateOnly      bool     `arg:"update_only" default:"false" doc:"Leave out packages that are not installed."`
	LockTimeout     int      `arg:"lock_timeout" default:"30" doc:"The seconds to wait for rpm's lock. dnf waits for its own without a limit."`
	UseBackend      string   `arg:"use_backend" alias:"use" default:"auto" choices:"auto,dnf,dnf4,dnf5,yum,yum4" doc:"Which dnf to use, if the node has it."`
	AutoInstallDeps bool     `arg:"auto_install_module_deps" default:"true" doc:"Has no effect: no bindings are needed."`
}

func dnf() module.Module {
	return module.New("dnf", planDnf).Documented(module.Doc{
		Summary:  "Install, upgrade or remove RPM packages.",
		Examples: "- dnf: {name: [nginx], state: latest, enablerepo: epel}\n",
		Returns: outputReturns(
			returns.Doc("results", value.TypeList, "What was installed and removed, or what list found."),
			returns.Doc("failures", value.TypeList, "After a failure, the packages that no repository has.")),
	})
}

// dnfBackend is one generation of the package manager.
type dnfBackend interface {
	// refresh renews the metadata.
	refresh(ctx context.Context) error
	list(ctx context.Context) (listing, error)
	// resolve changes nothing but the cache.
	resolve(ctx context.Context) (transaction, error)
}

// transaction is what the solver would do. Packages are spelled name-[epoch:]version-release.arch.
type transaction struct {
	Added, Removed []string
	// Unavailable holds the names that were skipped because no repository has them.
	Unavailable []string
	// summary describes a transaction whose packages are not known.
	summary string
	commit  func(context.Context) (runcmd.Result, error)
}

// listing answers the argument list.
type listing struct {
	Repos []string
	// Rows holds each package's name, epoch, version, release, architecture and repository.
	Rows [][6]string
}

// dnfTask has its arguments in one spelling, and its names sorted by kind.
type dnfTask struct {
	dnfArgs
	node *module.Node
	// everything is a request to upgrade all that is installed.
	everything bool
	// groups lack their @, and files are all on the node.
	packages, groups, files []string
}

func commaSeparated(items []string) []string {
	return trimmed(strings.Split(strings.Join(items, ","), ","))
}

func newDnfTask(node *module.Node, args dnfArgs) (dnfTask, error) {
	d := dnfTask{dnfArgs: args, node: node}
	d.Name = commaSeparated(d.Name)
	d.EnableRepo = commaSeparated(d.EnableRepo)
	d.DisableRepo = commaSeparated(d.DisableRepo)
	d.Exclude = commaSeparated(d.Exclude)
	switch {
	case d.State == "removed" || d.State == "" && d.Autoremove:
		d.State = "absent"
	case d.State == "installed" || d.State == "":
		d.State = "present"
	}
	switch d.List {
	case "updates":
		d.List = "upgrades"
	case "repositories":
		d.List = "repos"
	}
	for _, path := range []*string{&d.ConfFile, &d.InstallRoot, &d.DownloadDir} {
		if absolute, err := filepath.Abs(*path); err == nil && *path != "" {
			*path = absolute // dnf5 is asked from another directory, and rpm takes no other root.
		}
	}
	if err := d.check(); err != nil {
		return d, err
	}
	d.everything = d.State == "latest" && slices.Equal(d.Name, []string{"*"})
	for _, name := range d.Name {
		switch {
		case d.everything:
		case d.State == "absent" && (strings.Contains(name, "://") || strings.HasSuffix(name, ".rpm")):
			return d, errors.New("to remove a package, give its name instead of its path or URL")
		case strings.Contains(name, "://") || strings.HasSuffix(name, ".rpm"):
			d.files = append(d.files, name)
		case strings.HasPrefix(name, "@"):
			d.groups = append(d.groups, strings.TrimSpace(name[1:]))
		case strings.Contains(name, " ") && !strings.ContainsAny(name, "<>="):
			return d, fmt.Errorf("name holds %q; give several packages as a list, or with commas between them", name)
		default:
			d.packages = append(d.packages, name)
		}
	}
	return d, runcmd.Operands("a group's name", d.groups...)
}

func (d dnfTask) check() error {
	if d.Autoremove && d.State != "absent" {
		return errors.New("autoremove must stand alone, or with the state absent")
	}
	if d.ConfFile != "" && !conffile.Exists(d.ConfFile) {
		return missingFile(d.ConfFile, "read the settings in")
	}
	if info, err := os.Stat(d.InstallRoot); err != nil || !info.IsDir() {
		return &module.Missing{
			Err:  fmt.Errorf("installroot must be a directory, and %s is none", d.InstallRoot),
			Path: d.InstallRoot,
			What: "directory " + d.InstallRoot,
			Then: "install packages there",
		}
	}
	return cmp.Or(runcmd.Operands("name", d.Name...), runcmd.Operands("list", d.List))
}

func (d dnfTask) best() (best, given bool) {
	if d.NoBest != nil {
		return !*d.NoBest, true
	}
	return d.Best != nil && *d.Best, d.Best != nil
}

// advisories lists the kinds of advisory to which upgrades are limited.
func (d dnfTask) advisories() []string {
	return append(runcmd.Flag(d.Security, "security"), runcmd.Flag(d.Bugfix, "bugfix")...)
}

// backend goes by what a program is, not by its name: dnf and yum may each be any generation.
func (d dnfTask) backend() dnfBackend {
	preferred := map[string][]string{"dnf5": {"dnf5"}, "dnf4": {"dnf-3"}, "yum4": {"dnf-3"}}[d.UseBackend]
	for _, name := range append(preferred, "dnf", "dnf5", "dnf-3", "yum") {
		path, err := d.node.LookPath(name)
		if err != nil {
			continue
		}
		target, _ := filepath.EvalSymlinks(path) // It was just found.
		switch python := pythonOf(target); {
		case filepath.Base(target) == "dnf5":
			return dnf5{dnfProgram: dnfProgram{d, path}}
		case python != "" && strings.HasPrefix(filepath.Base(target), "dnf"):
			return dnf4{d, python}
		case name == "yum":
			return yum3{dnfProgram{d, path}}
		}
	}
	return dnf5{dnfProgram: dnfProgram{d, "dnf5"}}
}

// pythonOf returns the interpreter of a Python script, or "".
func pythonOf(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	first, _ := bufio.NewReader(file).ReadSlice('\n')
	line, isScript := strings.CutPrefix(string(first), "#!")
	for word := range strings.FieldsSeq(line) {
		if isScript && strings.Contains(word, "python") {
			return word
		}
	}
	return ""
}

func planDnf(ctx context.Context, node *module.Node, args dnfArgs) (plan module.Plan, err error) {
	d, err := newDnfTask(node, args)
	if err != nil {
		return plan, err
	}
	if err := node.Lock(ctx, rpmDirectory); err != nil {
		return plan, err
	}
	if d.UpdateCache && !module.WhyRunning(node) {
		if err := d.backend().refresh(ctx); err != nil {
			return plan, err
		}
	}
	switch {
	case d.List != "":
		return d.planList(ctx)
	case d.UpdateCache && d.Name == nil:
		return plan.Returning(dnfValues("Cache updated", nil)), nil
	case d.plainlyConverged(ctx):
		return plan.Returning(dnfValues("Nothing to do", nil)), nil
	}
	d.files, err = localRPMs(ctx, node, d.files, d.ValidateCerts)
	if err != nil {
		return plan, err
	}
	resolved, err := d.backend().resolve(ctx)
	if err != nil {
		return plan, err
	}
	return d.planTransaction(resolved), nil
}

// plainlyConverged spares the commonest tasks the seconds that it takes dnf to read its repositories.
func (d dnfTask) plainlyConverged(ctx context.Context) bool {
	vague := func(name string) bool {
		return strings.ContainsAny(name, "@*?[<>=:/(") || strings.HasSuffix(name, ".rpm")
	}
	if d.Autoremove || d.UpdateOnly || slices.ContainsFunc(d.Name, vague) {
		return false
	}
	if d.Name == nil {
		return true
	}
	rpm := rpmDatabase{d.node, d.InstallRoot}
	switch d.State {
	case "present":
		found, err := rpm.query(ctx, "%{NAME}", d.Name...)
		return err == nil && len(without(d.Name, found)) == 0
	case "absent":
		named, err := rpm.query(ctx, "%{NAME}", d.Name...)
		providers, _ := rpm.query(ctx, "%{NAME}", append([]string{"--whatprovides"}, d.Name...)...)
		return err == nil && named == nil && providers == nil
	}
	return false
}
