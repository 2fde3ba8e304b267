package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	ValidateCerts   bool     `arg:"validate_certs" default:"true" doc:"The same, for an .rpm file's URL."`
	UpdateCache     bool     `arg:"update_cache" alias:"expire-cache" default:"false" doc:"Renew the metadata first. That is not a change."`
	UpdateOnly      bool     `arg:"update_only" default:"false" doc:"With latest, leave out packages that are not installed."`
	LockTimeout     int      `arg:"lock_timeout" default:"30" doc:"The seconds to wait for rpm's lock. dnf waits for its own without a limit."`
	UseBackend      string   `arg:"use_backend" default:"auto" choices:"auto,dnf,dnf4,dnf5,yum,yum4" doc:"The program to run, if the node has it."`
	AutoInstallDeps bool     `arg:"auto_install_module_deps" default:"true" doc:"Has no effect: no bindings are needed."`
}

func dnf() module.Module {
	return module.New("dnf", planDnf).Documented(module.Doc{
		Summary:  "Install, upgrade or remove RPM packages.",
		Examples: "- dnf: {name: [nginx], state: latest, enablerepo: epel}\n",
		Returns: outputReturns(
			returns.Doc("results", value.TypeList, "What was installed and removed, or what list found.")),
	})
}

type dnfTask struct {
	dnfArgs
	node *module.Node
}

func (d dnfTask) command(words ...string) module.Command {
	programs := []string{d.UseBackend, "dnf", "dnf5", "yum"}
	argv := []string{
		programs[max(slices.IndexFunc(programs, func(name string) bool {
			return name != "auto" && runcmd.Has(d.node, name)
		}), 0)],
	}
	if argv[0] == "auto" {
		argv[0] = "dnf"
	}
	argv = append(argv, words[0])
	add := func(option string, settings ...string) {
		for _, setting := range trimmed(settings) {
			argv = append(argv, option+"="+setting)
		}
	}
	add("--config", d.ConfFile)
	add("--releasever", d.Releasever)
	add("--installroot", runcmd.Flag(d.InstallRoot != "/", d.InstallRoot)...)
	add("--disablerepo", d.DisableRepo...)
	add("--enablerepo", d.EnableRepo...)
	add("--disableplugin", d.DisablePlugin...)
	add("--enableplugin", d.EnablePlugin...)
	add("--exclude", d.Exclude...)
	add("--disableexcludes", d.DisableExcludes)
	add("--setopt=sslverify", runcmd.Flag(!d.SSLVerify || !d.ValidateCerts, "0")...)
	add("--setopt=install_weak_deps", fmt.Sprint(d.InstallWeakDeps))
	add("--setopt=clean_requirements_on_remove", fmt.Sprint(d.Autoremove))
	add("--setopt=localpkg_gpgcheck", fmt.Sprint(!d.DisableGPGCheck))
	if d.Best != nil || d.NoBest != nil {
		add("--setopt=best", fmt.Sprint(d.Best != nil && *d.Best || d.NoBest != nil && !*d.NoBest))
	}
	if words[0] == "install" || words[0] == "upgrade" {
		add("--destdir", runcmd.Flag(d.DownloadOnly, d.DownloadDir)...)
		argv = slices.Concat(argv, runcmd.Flag(d.AllowErasing, "--allowerasing"),
			runcmd.Flag(d.SkipBroken, "--skip-broken"), runcmd.Flag(d.DownloadOnly, "--downloadonly"),
			runcmd.Flag(d.Security && words[0] == "upgrade", "--security"),
			runcmd.Flag(d.Bugfix && words[0] == "upgrade", "--bugfix"))
	}
	return module.Command{
		Argv: slices.Concat(argv, runcmd.Flag(d.CacheOnly, "--cacheonly"),
			runcmd.Flag(d.DisableGPGCheck, "--nogpgcheck"), words[1:]),
	}
}

// query returns the installed packages that rpm finds.
func (d dnfTask) query(ctx context.Context, words ...string) ([]string, error) {
	result, err := runcmd.Try(ctx, d.node, append([]string{"rpm", "--root", d.InstallRoot, "--query"}, words...)...)
	if err != nil || result.Code != 0 {
		return nil, err
	}
	return conffile.Lines(result.Stdout), nil
}

func (d dnfTask) installed(ctx context.Context, name string) (bool, error) {
	if strings.HasSuffix(name, ".rpm") {
		own, _ := d.query(ctx, "--nosignature", "--package", name)
		if len(own) == 1 { // dnf will say what is wrong with the file.
			name = own[0]
		} else {
			name = strings.TrimSuffix(filepath.Base(name), ".rpm")
		}
	}
	found, err := d.query(ctx, name)
	if err == nil && found == nil {
		found, err = d.query(ctx, "--whatprovides", name)
	}
	return found != nil, err
}

func planDnf(ctx context.Context, node *module.Node, args dnfArgs) (plan module.Plan, err error) {
	d := dnfTask{args, node}
	names := trimmed(args.Name)
	removing := d.State == "absent" || d.State == "removed" || d.State == "" && d.Autoremove
	if err := cmp.Or(runcmd.Operands("name", append(names, d.List)...), node.Lock(ctx, "/var/lib/rpm")); err != nil {
		return plan, err
	}
	if d.UpdateCache && !module.Predicting(node) {
		result, err := runcmd.Exec(ctx, node, d.command("makecache", "--assumeyes", "--setopt=*.metadata_expire=0"))
		if err != nil || result.Code != 0 {
			return plan, errors.Join(err, result.Err())
		}
	}
	if d.List != "" {
		return d.list(ctx)
	}
	operands := map[string][]string{}
	for _, name := range names {
		have, err := d.installed(ctx, name)
		switch vague := strings.ContainsAny(name, "@*?[<>="); {
		case err != nil:
			return plan, err
		case removing:
			operands["remove"] = append(operands["remove"], runcmd.Flag(have || vague, name)...)
		case d.State == "latest" && (have || name == "*"):
			operands["upgrade"] = append(operands["upgrade"], name)
		case !have && (d.State != "latest" || !d.UpdateOnly):
			operands["install"] = append(operands["install"], name)
		}
	}
	results := value.NewMap(2).Set("results", value.List{}).Set("rc", value.Int(0))
	for _, verb := range []string{"install", "upgrade", "remove", "autoremove"} {
		if operands[verb] == nil && (verb != "autoremove" || !d.Autoremove || names != nil) {
			continue
		}
		step, err := d.transaction(ctx, verb, operands[verb], results)
		plan = plan.And(step)
		if err != nil {
			return plan, err
		}
	}
	if !plan.Changes() {
		results.Set("msg", value.Text("Nothing to do"))
	}
	return plan.Returning(results), nil
}

// transaction asks dnf what it would do, and plans that.
func (d dnfTask) transaction(
	ctx context.Context, verb string, operands []string, results *value.Map,
) (plan module.Plan, err error) {
	asked, err := runcmd.Exec(ctx, d.node, d.command(append([]string{verb, "--assumeno"}, operands...)...))
	said := asked.Stdout + asked.Stderr
	declined := strings.Contains(said, "Operation aborted") || strings.Contains(said, "Exiting on user command")
	switch {
	case err != nil:
		return plan, err
	case !declined && asked.Code != 0 && strings.Contains(said, "No match for argument"):
		return plan, unavailable(asked.Err(), operands)
	case !declined:
		return plan, asked.Err()
	case strings.Contains(said, "\nDowngrading:") && !d.AllowDowngrade:
		if len(operands) == 1 {
			return plan, nil // A newer version satisfies the task.
		}
		var kept []string
		for _, operand := range operands {
			alone, err := d.transaction(ctx, verb, []string{operand}, results)
			kept = append(kept, runcmd.Flag(alone.Changes(), operand)...)
			if err != nil {
				return plan, err
			}
		}
		operands = kept
		if kept == nil {
			return plan, nil
		}
	}
	_, table, _ := strings.Cut(asked.Stdout, "Dependencies resolved.\n")
	plan = module.Change("%s", strings.TrimSpace(verb+" "+strings.Join(operands, ", "))).
		Showing(conffile.Diff("packages", "", cmp.Or(table, asked.Stdout)))
	return running(plan, func(ctx context.Context) (runcmd.Result, error) {
		before, err := d.query(ctx, "--all")
		if err != nil {
			return runcmd.Result{}, err
		}
		result, err := patiently(ctx, d.node, d.LockTimeout,
			d.command(append([]string{verb, "--assumeyes"}, operands...)...))
		after, _ := d.query(ctx, "--all") // It worked a moment ago.
		earlier, _ := results.Get("results")
		results.Set("results", slices.Concat(earlier.(value.List), onlyIn(after, before, "Installed: "),
			onlyIn(before, after, "Removed: ")))
		return result, err
	}), nil
}

func onlyIn(these, others []string, label string) (list value.List) {
	for _, name := range these {
		if !slices.Contains(others, name) {
			list = append(list, value.Text(label+name))
		}
	}
	return list
}

func (d dnfTask) list(ctx context.Context) (module.Plan, error) {
	found := value.List{}
	words := []string{
		"repoquery",
		"--quiet",
		"--queryformat",
		`%{name} %{epoch} %{version} %{release} %{arch} %{repoid}\n`,
	}
	queries := map[string][][]string{
		"installed": {append(words, "--installed")}, "available": {append(words, "--available")},
		"updates":  {append(words, "--upgrades")},
		"upgrades": {append(words, "--upgrades")}, "repos": {{"repolist", "--quiet"}},
		"repositories": {{"repolist", "--quiet"}},
	}[d.List]
	if queries == nil {
		queries = [][]string{append(words, "--installed", d.List), append(words, "--available", d.List)}
	}
	for _, query := range queries {
		result, err := runcmd.Exec(ctx, d.node, d.command(query...))
		if err := cmp.Or(err, result.Err()); err != nil {
			return module.Plan{}, err
		}
		for i, line := range trimmed(conffile.Lines(result.Stdout)) {
			if f := strings.Fields(line); query[0] == "repolist" && i > 0 {
				found = append(found, returns.Texts("repoid", f[0], "state", "enabled"))
			} else if query[0] != "repolist" && len(f) == 6 {
				state := "available"
				full := fmt.Sprintf("%s-%s-%s.%s", f[0], f[2], f[3], f[4])
				if f[5] == "@System" {
					state = "installed"
				}
				found = append(found, returns.Texts("name", f[0], "epoch", f[1], "version", f[2], "release", f[3],
					"arch", f[4], "repo", f[5], "nevra", full, "envra", f[1]+":"+full, "yumstate", state))
			}
		}
	}
	return module.Plan{}.Returning(value.NewMap(1).Set("results", found)), nil
}
