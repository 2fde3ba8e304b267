package packages

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type zypperArgs struct {
	Name                []string `arg:"name,required" alias:"pkg" doc:"Packages, as name or name>=version, or the paths or URLs of .rpm files. One after - or ~ is removed. With latest, * means all."`
	State               string   `arg:"state" default:"present" choices:"absent,present,installed,removed,latest,dist-upgrade" doc:"What the packages must be."`
	Type                string   `arg:"type" default:"package" choices:"package,patch,pattern,product,srcpackage,application" doc:"What the names are."`
	UpdateCache         bool     `arg:"update_cache" alias:"refresh" default:"false" doc:"Renew the metadata first. That is not a change."`
	DisableGPGCheck     bool     `arg:"disable_gpg_check" default:"false" doc:"Accept unsigned packages."`
	AutoImportKeys      bool     `arg:"auto_import_keys" default:"false" doc:"Trust the new keys of repositories."`
	DisableRecommends   bool     `arg:"disable_recommends" default:"true" doc:"Leave out recommended packages."`
	Force               bool     `arg:"force" default:"false" doc:"Install even if that means a downgrade, or another vendor or architecture."`
	ForceResolution     bool     `arg:"force_resolution" default:"false" doc:"Remove packages that are in the way."`
	OldPackage          bool     `arg:"oldpackage" default:"false" doc:"Allow a downgrade. A version in a name does that too."`
	AllowVendorChange   bool     `arg:"allow_vendor_change" default:"false" doc:"With dist-upgrade, take packages of another vendor."`
	ReplaceFiles        bool     `arg:"replacefiles" default:"false" doc:"Overwrite the files of other packages."`
	CleanDeps           bool     `arg:"clean_deps" default:"false" doc:"Remove dependencies that are no longer needed."`
	SkipPostErrors      bool     `arg:"skip_post_errors" default:"false" doc:"Succeed although a package's script failed after its installation."`
	ExtraArgs           string   `arg:"extra_args" doc:"More words for zypper, after its verb."`
	ExtraArgsPrecommand string   `arg:"extra_args_precommand" doc:"More words for zypper, before its verb."`
	Quiet               bool     `arg:"quiet" default:"true" doc:"Keep zypper's output short."`
	SimpleErrors        bool     `arg:"simple_errors" default:"false" doc:"Return zypper's messages as stdout, instead of its XML."`
}

func zypper() module.Module {
	return module.New("zypper", planZypper).Documented(module.Doc{
		Summary:  "Install, upgrade or remove packages on SUSE.",
		Examples: "- zypper: {name: [nginx], state: latest, update_cache: true}\n",
		Returns: outputReturns(
			returns.Doc("name", value.TypeList, "The names, as given."), returns.Text("state", "The state, as given.")),
	})
}

// zypper's exit statuses from 100 up are news, and only some of them are failures.
const (
	zypperRebootNeeded  = 102
	zypperRestartNeeded = 103
	zypperNotFound      = 104
	zypperScriptFailed  = 107
)

// zypperReport is what zypper prints with --xmlout.
type zypperReport struct {
	Messages []string   `xml:"message"`
	Problems []string   `xml:"prompt>description"`
	Found    []solvable `xml:"search-result>solvable-list>solvable"`
	Summary  struct {
		Steps []struct {
			XMLName   xml.Name
			Solvables []solvable `xml:"solvable"`
		} `xml:",any"`
	} `xml:"install-summary"`
}

type solvable struct {
	Name       string `xml:"name,attr"`
	Edition    string `xml:"edition,attr"`
	OldEdition string `xml:"edition-old,attr"`
	Arch       string `xml:"arch,attr"`
}

func (r zypperReport) transaction() (t transaction) {
	for _, step := range r.Summary.Steps {
		for _, s := range step.Solvables {
			spell := func(edition string) string {
				if !strings.Contains(edition, "-") { // A patch has no release.
					edition += "-0"
				}
				return s.Name + "-" + edition + "." + s.Arch
			}
			if step.XMLName.Local == "to-remove" {
				t.Removed = append(t.Removed, spell(s.Edition))
				continue
			}
			t.Added = append(t.Added, spell(s.Edition))
			if s.OldEdition != "" {
				t.Removed = append(t.Removed, spell(s.OldEdition))
			}
		}
	}
	return t
}

type zypperTask struct {
	zypperArgs
	node *module.Node
}

func (z zypperTask) argv(verb string, words ...string) []string {
	installs := verb != "search" && verb != "remove" && verb != "refresh"
	argv := slices.Concat(transactionalPrefix(), []string{"zypper", "--non-interactive", "--xmlout"},
		runcmd.Flag(z.Quiet, "--quiet"), strings.Fields(z.ExtraArgsPrecommand),
		runcmd.Flag(verb == "search", "--disable-repositories"),
		runcmd.Flag(z.DisableGPGCheck, "--no-gpg-checks"), runcmd.Flag(z.AutoImportKeys, "--gpg-auto-import-keys"),
		[]string{verb}, runcmd.Flag(verb != "patch" && verb != "dist-upgrade" && verb != "refresh", "--type", z.Type))
	if installs {
		argv = slices.Concat(argv, []string{"--auto-agree-with-licenses"},
			runcmd.Flag(z.DisableRecommends, "--no-recommends"), runcmd.Flag(z.ForceResolution, "--force-resolution"),
			runcmd.Flag(z.ReplaceFiles, "--replacefiles"), runcmd.Flag(z.Force, "--force"),
			runcmd.Flag(z.OldPackage && verb == "install", "--oldpackage"),
			runcmd.Flag(z.AllowVendorChange && verb == "dist-upgrade", "--allow-vendor-change"))
	}
	return slices.Concat(argv, runcmd.Flag(z.CleanDeps && verb == "remove", "--clean-deps"),
		runcmd.Flag(installs || verb == "remove", strings.Fields(z.ExtraArgs)...), words)
}

// transactionalPrefix makes zypper work on the next snapshot of a system whose root cannot be written.
func transactionalPrefix() []string {
	readOnly := slices.ContainsFunc(conffile.LinesOf("/proc/mounts"), func(line string) bool {
		return strings.Contains(line, " / btrfs ro,")
	})
	return runcmd.Flag(readOnly && conffile.Exists("/usr/sbin/transactional-update"),
		"transactional-update", "--continue", "--drop-if-no-change", "--quiet", "run")
}

func (z zypperTask) run(ctx context.Context, verb string, words ...string) (zypperReport, runcmd.Result, error) {
	var report zypperReport
	command := module.Command{Argv: z.argv(verb, words...)}
	if _, set := z.node.LookupEnv("ZYPP_LOCK_TIMEOUT"); !set {
		command.Env = []string{"ZYPP_LOCK_TIMEOUT=60"}
	}
	result, err := runcmd.Exec(ctx, z.node, command)
	if err != nil {
		return report, result, err
	}
	unread := xml.Unmarshal([]byte(result.Stdout), &report)
	said := strings.Join(append(report.Messages, report.Problems...), "\n")
	if z.SimpleErrors && said != "" {
		result.Stdout = said
	}
	switch code := result.Code; {
	case code == 0 && unread != nil:
		return report, result, fmt.Errorf("zypper's answer is not XML: %w", unread)
	case code == 0, code == zypperRebootNeeded, code == zypperRestartNeeded:
	case code == zypperNotFound && verb == "search", code == zypperScriptFailed && z.SkipPostErrors:
	default:
		message := "zypper failed: " + cmp.Or(said, strings.TrimSpace(result.Stderr), fmt.Sprint("exit status ", code))
		err = &module.Failure{Message: message, Values: result.Values()}
	}
	return report, result, err
}

// zypperName is one of a task's names, taken apart.
type zypperName struct {
	unwanted, isFile bool
	name, version    string
}

func (z zypperTask) parseName(text string, removing bool) (zypperName, error) {
	if strings.Contains(text, "://") || strings.HasSuffix(text, ".rpm") {
		if removing {
			return zypperName{}, errors.New("to remove a package, give its name instead of its path or URL")
		}
		return zypperName{name: text, isFile: true}, nil
	}
	if removing && text[0] == '+' {
		return zypperName{}, fmt.Errorf("%s asks for an installation, but state is absent", text)
	}
	n := zypperName{unwanted: removing || text[0] == '-' || text[0] == '~', name: text}
	if strings.ContainsAny(text[:1], "+-~") {
		n.name = text[1:]
	}
	if at := strings.IndexAny(n.name, "<>="); at >= 0 {
		n.name, n.version = strings.TrimSpace(n.name[:at]), n.name[at:]
	}
	if n.name == "" {
		return n, fmt.Errorf("%q is not the name of a package", text)
	}
	return n, runcmd.Operands("name", n.name)
}

// operands leaves out the names that are as wanted already.
func (z *zypperTask) operands(ctx context.Context, removing bool) (operands []string, err error) {
	var names []zypperName
	search := []string{"--match-exact", "--details", "--installed-only", "--"}
	for _, text := range z.Name {
		n, err := z.parseName(text, removing)
		if err != nil {
			return nil, err
		}
		names = append(names, n)
		search = append(search, n.name)
		z.OldPackage = z.OldPackage || n.version != ""
	}
	report, _, err := z.run(ctx, "search", search...)
	for _, n := range names {
		installed := slices.ContainsFunc(report.Found, func(s solvable) bool { return s.Name == n.name })
		switch {
		case n.unwanted && installed:
			operands = append(operands, either(removing, "", "-")+n.name+n.version)
		case !n.unwanted && (!installed || n.version != "" || z.State == "latest"):
			operands = append(operands, n.name+n.version)
		}
	}
	return operands, err
}

// request returns the verb for the task and its operands, or no verb if there is nothing to ask.
func (z *zypperTask) request(ctx context.Context) (verb string, operands []string, err error) {
	everything := slices.Equal(z.Name, []string{"*"})
	removing := z.State == "absent" || z.State == "removed"
	switch {
	case z.State == "dist-upgrade" && !everything:
		return "", nil, errors.New("dist-upgrade concerns all packages, so name must be *")
	case z.Type == "patch" && removing:
		return "", nil, errors.New("a patch cannot be removed")
	case z.State == "dist-upgrade":
		return "dist-upgrade", nil, nil
	case z.State == "latest" && everything:
		return either(z.Type == "patch", "patch", "update"), nil, nil
	case z.Name == nil:
		return "", nil, nil
	}
	operands, err = z.operands(ctx, removing)
	if err != nil || operands == nil {
		return "", nil, err
	}
	return either(removing, "remove", "install"), append([]string{"--"}, operands...), nil
}

func planZypper(ctx context.Context, node *module.Node, args zypperArgs) (plan module.Plan, err error) {
	z := zypperTask{args, node}
	z.Name = trimmed(z.Name)
	values := returns.Texts("state", z.State).Set("name", value.Texts(z.Name)).Set("rc", value.Int(0)).
		Set("update_cache", value.Bool(z.UpdateCache))
	if err := node.Lock(ctx, rpmDirectory); err != nil {
		return plan, err
	}
	if z.UpdateCache && !module.Predicting(node) {
		if _, _, err := z.run(ctx, "refresh"); err != nil {
			return plan, err
		}
	}
	verb, operands, err := z.request(ctx)
	if err != nil || verb == "" {
		return plan.Returning(values), err
	}
	report, result, err := z.run(ctx, verb, append([]string{"--dry-run"}, operands...)...)
	if result.Code == zypperNotFound {
		return plan, unavailable(err, z.Name)
	}
	foreseen := report.transaction()
	plan = planPackages("install", foreseen.Added, foreseen.Removed)
	if err != nil || !plan.Changes() {
		return plan.Returning(values), err
	}
	return plan.Returning(values).By(func(ctx context.Context) error {
		_, result, err := z.run(ctx, verb, operands...)
		if result.Code == zypperRestartNeeded { // It has replaced itself, and left the rest for its successor.
			_, result, err = z.run(ctx, verb, operands...)
		}
		values.Update(result.Values())
		return err
	}), nil
}
