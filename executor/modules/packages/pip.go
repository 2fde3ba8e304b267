package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/executor/internal/discovery"
	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

type pipArgs struct {
	Name         []string `arg:"name" exclusive:"what" doc:"Packages, with or without versions, or their URLs or paths."`
	Version      string   `arg:"version" doc:"The version of a single package."`
	Requirements string   `arg:"requirements" exclusive:"what" doc:"A requirements file on the node."`
	State        string   `arg:"state" default:"present" choices:"absent,forcereinstall,latest,present" doc:"What they must be."`
	Virtualenv   string   `arg:"virtualenv,path" exclusive:"where" doc:"A virtual environment to use, which is made if it is missing."`
	VenvCommand  string   `arg:"virtualenv_command,path" default:"virtualenv" doc:"What makes it, such as python3 -m venv."`
	VenvPython   string   `arg:"virtualenv_python" doc:"The Python for virtualenv to use."`
	SitePackages bool     `arg:"virtualenv_site_packages" default:"false" doc:"Let a new environment see the system's packages."`
	Executable   string   `arg:"executable,path" exclusive:"where" doc:"The pip to run."`
	ExtraArgs    string   `arg:"extra_args" doc:"More options for pip."`
	Editable     bool     `arg:"editable" default:"false" doc:"Install in editable mode."`
	Chdir        string   `arg:"chdir,path" doc:"The directory to run in."`
	Umask        string   `arg:"umask" doc:"The umask to run with, in octal."`
	BreakSystem  bool     `arg:"break_system_packages" default:"false" doc:"Change a Python that the system manages."`
}

func pip() module.Module {
	return module.New("pip", planPip).Documented(module.Doc{
		Summary:  "Install or remove Python packages.",
		Examples: "- pip: {name: gunicorn, virtualenv: /srv/app/venv, virtualenv_command: python3 -m venv}\n",
		Returns: outputReturns(returns.Doc("name", value.TypeList, "As given."),
			returns.Text("cmd", "The command line."), returns.Text("virtualenv", "As given.")),
	})
}

var bareName = regexp.MustCompile(`^[\w.-]+`)

// specifiers undoes the splitting of "a>1,<2" at its comma, and adds the version.
func (a pipArgs) specifiers() (specs []string, err error) {
	for _, name := range trimmed(a.Name) {
		last := len(specs) - 1
		if last >= 0 &&
			(strings.ContainsAny(name[:1], "<>=!") || strings.HasPrefix(name, "~=") ||
				strings.Count(specs[last], "[") > strings.Count(specs[last], "]")) {
			specs[last] += "," + name
		} else {
			specs = append(specs, name)
		}
	}
	switch {
	case a.Name == nil && a.Requirements == "":
		return nil, errors.New("one of the following is required: name, requirements")
	case a.Version == "":
	case len(specs) != 1 || a.State == "latest":
		return nil, errors.New("version is for a single package, and cannot go with latest")
	case strings.ContainsAny(a.Version[:1], "<>=!~"):
		specs[0] += a.Version
	default:
		specs[0] += "==" + a.Version
	}
	if _, err := strconv.ParseUint(cmp.Or(a.Umask, "0"), 8, 9); err != nil {
		return nil, fmt.Errorf("umask must be octal, not %q", a.Umask)
	}
	return specs, runcmd.Operands("name", specs...)
}

func (a pipArgs) run(ctx context.Context, node *module.Node, argv ...string) (runcmd.Result, error) {
	return runcmd.Exec(ctx, node, module.Command{
		Argv: append(runcmd.Flag(a.Umask != "", "sh", "-c", `umask "$0" && exec "$@"`, a.Umask), argv...),
		Dir:  a.Chdir,
		Env: append(runcmd.Flag(a.BreakSystem, "PIP_BREAK_SYSTEM_PACKAGES=1"), "PIP_DISABLE_PIP_VERSION_CHECK=1",
			"LC_ALL=C.UTF-8"),
	})
}

func planPip(ctx context.Context, node *module.Node, args pipArgs) (plan module.Plan, err error) {
	specs, err := args.specifiers()
	extra, badExtra := shellwords.Split(args.ExtraArgs)
	maker, badMaker := shellwords.Split(args.VenvCommand)
	if err := cmp.Or(err, badExtra, badMaker, runcmd.Operands("virtualenv", args.Virtualenv)); err != nil ||
		specs == nil && args.Requirements == "" {
		return plan, err
	}
	program := []string{"python3", "-m", "pip"}
	search, named, err := discovery.OfContent(node.Content())
	if err != nil {
		return plan, err
	}
	if named && len(search.Candidates) > 0 {
		program[0] = cmp.Or(search.Find(), search.Candidates[0])
	}
	if args.Executable != "" {
		program = []string{args.Executable}
	} else if venv := args.Virtualenv; venv != "" {
		if !filepath.IsAbs(venv) {
			venv, _ = filepath.Abs(filepath.Join(args.Chdir, venv)) // Without a working directory, pip fails too.
		}
		program = []string{venv + "/bin/pip"}
		if !conffile.Exists(venv + "/bin/activate") {
			plan = running(
				module.Change("create virtual environment %s", venv).On(venv),
				func(ctx context.Context) (runcmd.Result, error) {
					return args.run(
						ctx,
						node,
						slices.Concat(maker, runcmd.Flag(args.SitePackages, "--system-site-packages"),
							runcmd.Option("-p", args.VenvPython), []string{venv})...)
				},
			)
		}
	}
	verbs := map[string][]string{
		"present":        {"install"},
		"latest":         {"install", "-U"},
		"absent":         {"uninstall", "-y"},
		"forcereinstall": {"install", "-U", "--force-reinstall"},
	}
	verb := verbs[args.State]
	argv := slices.Concat(program, verb, extra, runcmd.Option("-r", args.Requirements))
	for _, spec := range specs {
		argv = append(append(argv, runcmd.Flag(args.Editable && args.State != "absent", "-e")...), spec)
	}
	values := returns.Texts("cmd", shellwords.Join(argv), "state", args.State, "virtualenv", args.Virtualenv, "version",
		args.Version, "requirements", args.Requirements).
		Set("name", value.Texts(args.Name))
	change := module.Change("%s %s", verb[0], cmp.Or(strings.Join(specs, ", "), args.Requirements))
	install := func(ctx context.Context) (runcmd.Result, error) { return args.run(ctx, node, argv...) }
	switch {
	case plan.Changes() || args.State == "forcereinstall":
		return plan.And(running(change, install)).Returning(values), nil
	case module.Predicting(node):
		if args.wouldChange(ctx, node, program, argv, specs) {
			plan = change
		}
		return plan.Returning(values), nil
	}
	// Only pip can tell whether its work is done, and asking takes as long as the work.
	result, err := install(ctx)
	if strings.Contains(result.Stdout, "Successfully installed") ||
		strings.Contains(result.Stdout, "Successfully uninstalled") {
		plan = change
	}
	return plan.Returning(values.Update(result.Values())), cmp.Or(err, result.Err())
}

func (a pipArgs) wouldChange(ctx context.Context, node *module.Node, program, argv, specs []string) bool {
	if a.State != "absent" {
		if result, err := a.run(ctx, node, append(argv, "--dry-run")...); err == nil && result.Code == 0 {
			return strings.Contains(result.Stdout, "Would install")
		}
	}
	// An older pip has no dry run, so names must do.
	return a.Requirements != "" || a.State == "latest" || slices.ContainsFunc(specs, func(spec string) bool {
		shown, err := a.run(ctx, node, append(program, "show", bareName.FindString(spec))...)
		_, version, _ := strings.Cut(spec, "==")
		have := err == nil && shown.Code == 0 && (version == "" || stanza(shown.Stdout).field("Version") == version)
		return have == (a.State == "absent")
	})
}
