package commands

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/musterfleet/muster/executor/internal/cache"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

type scriptArgs struct {
	Cmd        string `arg:"cmd,freeform" doc:"The script, looked for under files/, and its arguments as a shell reads them."`
	Chdir      string `arg:"chdir,path" doc:"The directory to run in."`
	Creates    string `arg:"creates,path" doc:"A path. When it exists, the task is skipped."`
	Removes    string `arg:"removes,path" doc:"A path. The script runs only when it exists."`
	Executable string `arg:"executable" doc:"The interpreter, instead of the one in the script's first line."`
	Decrypt    bool   `arg:"decrypt" default:"true" doc:"Decrypt a script that is encrypted with Vault."`
	Name       string `arg:"_name" default:"script" doc:"The script's name. With it, cmd has only the arguments."`
}

// Script returns the node's half of script. The action sends the file as the call's content, and sees to creates and
// removes.
func Script() module.Module {
	return module.New("script", planScript).Documented(module.Doc{
		Summary:  "Run a script from the control plane on the node. It needs no execute bit, and is removed afterwards.",
		Examples: "- script: bootstrap.sh --quiet\n  args: {creates: /var/lib/app/ready}\n",
		Returns:  returns()[1:6],
	})
}

func planScript(_ context.Context, node *module.Node, args scriptArgs) (module.Plan, error) {
	content := node.Content()
	if content == nil || !filepath.IsLocal(args.Name) {
		return module.Plan{}, errors.New("the script must come from the script action, as the call's content")
	}
	values := &value.Map{}
	plan := module.Change("run %s", strings.TrimSpace(args.Name+" "+args.Cmd)).By(func(ctx context.Context) error {
		dir, err := cache.Scratch()
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		path := filepath.Join(dir, args.Name)
		if err := cache.Write(ctx, content, path); err != nil {
			return err
		}
		line := args.Executable + " " + shellwords.Quote(path) + " " + args.Cmd
		return runPlainly(ctx, node, module.Command{Argv: []string{"/bin/sh", "-c", line}, Dir: args.Chdir}, values)
	}).Returning(values)
	if args.Creates == "" && args.Removes == "" {
		plan = plan.Unpredictable()
	}
	return plan, nil
}

type rawArgs struct {
	Cmd        string `arg:"cmd,required,freeform" doc:"The command line."`
	Executable string `arg:"executable" doc:"The shell to use. Over ssh it is the login shell, and otherwise /bin/sh."`
}

// Raw returns the raw module.
func Raw() module.Module {
	return module.New("raw", planRaw).Documented(module.Doc{
		Summary:  "Run a command line, and return its output as it is. No native module needs Python, so shell does as well.",
		Examples: "- raw: test -e /usr/bin/python3 || apt-get install -y python3\n",
		Returns:  returns()[1:6],
	})
}

func planRaw(_ context.Context, node *module.Node, args rawArgs) (module.Plan, error) {
	var login string
	if os.Getenv("SSH_CONNECTION") != "" && os.Getenv("SUDO_USER") == "" {
		login = os.Getenv("SHELL")
	}
	values := &value.Map{}
	argv := []string{cmp.Or(args.Executable, login, "/bin/sh"), "-c", args.Cmd}
	return module.Change("run %s", strings.TrimSpace(args.Cmd)).Unpredictable().
		By(func(ctx context.Context) error { return runPlainly(ctx, node, module.Command{Argv: argv}, values) }).
		Returning(values), nil
}

// runPlainly sets rc, and the outputs with their last newlines.
func runPlainly(ctx context.Context, node *module.Node, command module.Command, values *value.Map) error {
	command.Live = true
	exit, err := node.Run(ctx, command)
	if err != nil {
		return err
	}
	values.Set("rc", value.Int(exit.Code)).Set("stdout", value.Text(exit.Stdout)).Set("stderr", value.Text(exit.Stderr))
	if exit.Code != 0 {
		return &module.Failure{Message: "non-zero return code", Values: values, Changed: true}
	}
	return nil
}
