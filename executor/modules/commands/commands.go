// Package commands holds the modules that run a program of the playbook's choice.
package commands

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

type sharedArgs struct {
	Cmd             string   `arg:"cmd,freeform" exclusive:"command" doc:"The command line."`
	Argv            []string `arg:"argv" exclusive:"command" doc:"The command as a list of words, which need no quoting."`
	Chdir           string   `arg:"chdir,path" doc:"The directory to run in."`
	Creates         string   `arg:"creates,path" doc:"A path or glob. When it exists, the command does not run."`
	Removes         string   `arg:"removes,path" doc:"A path or glob. The command runs only when it exists."`
	Stdin           string   `arg:"stdin" doc:"Text for the command's standard input."`
	StdinAddNewline bool     `arg:"stdin_add_newline" default:"true" doc:"End stdin with a newline."`
	StripEmptyEnds  bool     `arg:"strip_empty_ends" default:"true" doc:"Drop the line endings at the end of stdout and stderr."`
	Warn            bool     `arg:"warn" doc:"Obsolete and without effect. It is accepted because published roles still pass it."`
}

type commandArgs struct {
	sharedArgs
	ExpandArgumentVars bool   `arg:"expand_argument_vars" default:"true" doc:"Expand $NAME and a leading ~ in each word. An unknown name stays as written."`
	Executable         string `arg:"executable" doc:"Without effect, and warned about: only shell uses it."`
}

type shellArgs struct {
	sharedArgs
	Executable string `arg:"executable,path" doc:"The shell to use instead of /bin/sh."`
}

var errNoCommand = &module.Failure{Message: "no command given", Values: value.NewMap(1).Set("rc", value.Int(256))}

// Command returns the command module.
func Command() module.Module {
	return module.New("command", planCommand).Documented(module.Doc{
		Summary: "Run a program without a shell: pipes, redirections and globs are plain words.",
		Examples: `- name: Initialise the database once
  command:
    cmd: /opt/app/bin/initdb --quiet
    creates: /var/lib/app/db
`,
		Returns: returns(),
	})
}

// Shell returns the shell module.
func Shell() module.Module {
	return module.New("shell", planShell).Documented(module.Doc{
		Summary: "Run a command line through a shell.",
		Examples: `- name: Record the installed packages
  shell: dpkg -l | sort > packages.txt
  args: {chdir: /var/backups, creates: packages.txt}
`,
		Returns: returns(),
	})
}

func returns() []module.Return {
	return []module.Return{
		{Name: "cmd", Type: value.TypeRaw, Doc: "What was run: a list of words for command, text for shell."},
		{Name: "rc", Type: value.TypeInt, Doc: "The exit status, or minus the signal that killed the command."},
		{Name: "stdout", Type: value.TypeText, Doc: "The standard output."},
		{Name: "stderr", Type: value.TypeText, Doc: "The standard error."},
		{Name: "stdout_lines", Type: value.TypeList, Doc: "The lines of stdout."},
		{Name: "stderr_lines", Type: value.TypeList, Doc: "The lines of stderr."},
		{Name: "start", Type: value.TypeText, Doc: "When the command started, in the node's time zone."},
		{Name: "end", Type: value.TypeText, Doc: "When it ended."},
		{Name: "delta", Type: value.TypeText, Doc: "How long it took, as H:MM:SS.ffffff."},
		{Name: "msg", Type: value.TypeText, Doc: "Why it failed or did not run."},
	}
}

func planCommand(_ context.Context, node *module.Node, args commandArgs) (module.Plan, error) {
	words, err := shellwords.Split(args.Cmd)
	if err != nil {
		return module.Plan{}, errors.New(err.Error() + "; argv takes words that need no quoting")
	}
	words = append(words, args.Argv...)
	if len(words) == 0 {
		return module.Plan{}, errNoCommand
	}
	if args.Executable != "" {
		node.Warn("command does not use executable (%s); the shell module does", args.Executable)
	}
	j := job{
		sharedArgs: args.sharedArgs,
		argv:       words,
		shown:      value.Texts(words),
		line:       cmp.Or(args.Cmd, shellwords.Join(words)),
	}
	if args.ExpandArgumentVars {
		for i, word := range words {
			j.argv[i] = node.ExpandPath(word)
		}
	}
	return j.plan(node)
}

func planShell(_ context.Context, node *module.Node, args shellArgs) (module.Plan, error) {
	line := cmp.Or(args.Cmd, shellwords.Join(args.Argv))
	if strings.TrimSpace(line) == "" {
		return module.Plan{}, errNoCommand
	}
	argv := []string{cmp.Or(args.Executable, "/bin/sh"), "-c", line}
	j := job{sharedArgs: args.sharedArgs, argv: argv, shown: value.Text(line), line: line}
	return j.plan(node)
}
