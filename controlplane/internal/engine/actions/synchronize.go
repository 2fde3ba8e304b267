package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

type synchronizeArgs struct {
	Src           string   `arg:"src,required" doc:"What to copy. A directory that ends in / stands for its contents."`
	Dest          string   `arg:"dest,required" doc:"Where it goes."`
	Mode          string   `arg:"mode" default:"push" choices:"pull,push" doc:"With push dest is on the task's host, and with pull src is."`
	Archive       bool     `arg:"archive" default:"true" doc:"The default of recursive, links, perms, times, owner and group. It also keeps devices."`
	Recursive     *bool    `arg:"recursive" doc:"Descend into directories."`
	Links         *bool    `arg:"links" doc:"Copy links as links."`
	Perms         *bool    `arg:"perms" doc:"Keep permissions."`
	Times         *bool    `arg:"times" doc:"Keep modification times."`
	Owner         *bool    `arg:"owner" doc:"Keep owners."`
	Group         *bool    `arg:"group" doc:"Keep groups."`
	CopyLinks     bool     `arg:"copy_links" default:"false" doc:"Copy what links point to."`
	Checksum      bool     `arg:"checksum" default:"false" doc:"Compare by content, not by size and time."`
	Compress      bool     `arg:"compress" default:"true" doc:"Compress on the way."`
	Delete        bool     `arg:"delete" default:"false" doc:"Remove from dest what src does not have."`
	ExistingOnly  bool     `arg:"existing_only" default:"false" doc:"Create no new files."`
	Dirs          bool     `arg:"dirs" default:"false" doc:"Copy directories without descending into them."`
	Partial       bool     `arg:"partial" default:"false" doc:"Keep the part of a file that has come."`
	DelayUpdates  bool     `arg:"delay_updates" default:"true" doc:"Put all new files in place at the end."`
	Quiet         bool     `arg:"quiet" default:"false" doc:"Return no list of changes."`
	LinkDest      []string `arg:"link_dest" doc:"Directories whose unchanged files are hard-linked instead of copied."`
	RsyncOpts     []string `arg:"rsync_opts" doc:"More options for rsync."`
	RsyncPath     string   `arg:"rsync_path" doc:"The command that starts rsync on the task's host. Under become, sudo runs it."`
	RsyncTimeout  int      `arg:"rsync_timeout" default:"0" doc:"Seconds of silence after which rsync gives up."`
	DestPort      string   `arg:"dest_port" doc:"The SSH port, instead of the host's."`
	PrivateKey    string   `arg:"private_key" doc:"The SSH key, instead of the host's."`
	SetRemoteUser bool     `arg:"set_remote_user" default:"true" doc:"Log in as the host's user. When false, ssh's own configuration decides."`
	UseSSHArgs    bool     `arg:"use_ssh_args" default:"false" doc:"Give the host's ssh arguments to a delegate too. The control plane always uses them."`
	VerifyHost    bool     `arg:"verify_host" default:"false" doc:"Make a delegate check the host's key. The control plane checks it as for any task."`
	Multiplexing  bool     `arg:"ssh_connection_multiplexing" default:"false" doc:"Let ssh share a connection that it is configured to."`
}

func synchronizeEntry() catalog.Entry {
	doc := module.Doc{
		Summary:  "Copy a tree with rsync, between the task's host and the control plane or a delegate. Both ends need rsync.",
		Examples: "- synchronize: {src: site/, dest: /var/www/html, delete: true, rsync_opts: [--exclude=.git]}\n",
		Returns: []module.Return{
			{
				Name: "stdout_lines",
				Type: value.TypeList,
				Doc:  "A line for each file that changed. msg has them as text.",
			},
			{Name: "cmd", Type: value.TypeText, Doc: "The command that was run."},
			{Name: "rc", Type: value.TypeInt, Doc: "Its exit status."},
		},
	}
	return entry("synchronize", doc, catalog.Traits{WritesHere: true}, synchronize)
}

// changeMark tells rsync's lines about files from its other output.
const changeMark = "<<CHANGED>>"

func synchronize(
	ctx context.Context, engine Engine, invocation action.Invocation, args synchronizeArgs,
) (action.Result, error) {
	route, err := engine.Route()
	if err != nil {
		return action.Result{}, err
	}
	args.Src = unquoted(args.Src)
	args.Dest = unquoted(args.Dest)
	for _, dir := range args.LinkDest {
		if strings.HasPrefix(filepath.Dir(args.Dest)+"/", filepath.Clean(dir)+"/") {
			return action.Result{}, fmt.Errorf("dest lies inside %s, so hard links to that would cause recursion", dir)
		}
	}
	ran, argv, err := args.run(ctx, engine, route, invocation.Check)
	if err != nil {
		return action.Result{}, err
	}
	result := action.Result{
		Failed: ran.Failed,
		Values: value.NewMap(3).Set("cmd", value.Text(shellwords.Join(argv))),
	}
	var lines []string
	for line := range strings.Lines(ran.Values.Text("stdout")) {
		item, marked := strings.CutPrefix(strings.TrimRight(line, "\n"), changeMark)
		// Linking to an unchanged file is listed with a dot.
		unchanged := args.LinkDest != nil && strings.HasPrefix(item, ".")
		result.Changed = result.Changed || marked && !unchanged
		if item != "" && !args.Quiet && !unchanged {
			lines = append(lines, item)
			result.Message = result.Message + item + "\n"
		}
	}
	if ran.Failed {
		result.Message = cmp.Or(ran.Values.Text("stderr"), ran.Values.Text("reason"), ran.Message)
	}
	if rc, ended := ran.Values.Get("rc"); ended {
		result.Values.Set("rc", rc)
	}
	result.Values.Set("stdout_lines", value.Texts(lines))
	return result, nil
}

// unquoted takes off the quotes that older playbooks put around a path, for the shell that once read it.
func unquoted(path string) string {
	if len(path) > 2 && path[0] == '\'' && strings.IndexByte(path[1:], '\'') == len(path)-2 {
		return path[1 : len(path)-1]
	}
	return path
}

// run runs rsync on the control plane, or else where the task's calls go.
func (a synchronizeArgs) run(
	ctx context.Context, engine Engine, route Route, check bool,
) (ran action.Result, argv []string, err error) {
	command, err := a.command(ctx, engine, route, check)
	if err != nil {
		return ran, nil, err
	}
	if route.Host != route.Runner && route.Runner.Kind == transport.Local ||
		route.Host.Kind.HasRemoteShell() && !route.Delegated {
		return runHere(ctx, route.Clients, command)
	}
	var shell []string
	if command.peer.Kind == transport.SSH {
		shell, err = transport.SSHArguments(a.fromDelegate(command.peer))
		if err != nil {
			return ran, nil, err
		}
		shell = append([]string{"ssh"}, shell...)
	}
	argv = command.argv(shell)
	ran, err = engine.Probe(ctx, "command",
		value.NewMap(2).Set("argv", value.Texts(argv)).Set("expand_argument_vars", value.Bool(false)), 0)
	return ran, argv, err
}

func runHere(ctx context.Context, clients transport.Clients, command rsyncCommand) (action.Result, []string, error) {
	if _, err := exec.LookPath("rsync"); err != nil {
		return action.Result{}, nil, errors.New("synchronize needs rsync on the control plane; install it, or use copy")
	}
	exit, err := clients.RunClient(ctx, command.peer, command.argv)
	if err != nil {
		return action.Result{}, nil, err
	}
	values := value.NewMap(3).
		Set("stdout", value.Text(exit.Stdout)).
		Set("stderr", value.Text(exit.Stderr)).
		Set("rc", value.Int(exit.Code))
	return action.Result{Failed: exit.Code != 0, Values: values}, exit.Argv, nil
}
