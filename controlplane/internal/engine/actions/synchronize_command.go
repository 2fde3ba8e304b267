package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/proto/shellwords"
)

// rsyncCommand is rsync with all its arguments but the remote shell.
type rsyncCommand struct {
	// The remote shell goes between before and after.
	before, after []string
	// peer is the node that it must log in to. It has no kind if there is none.
	peer         transport.Target
	multiplexing bool
}

func (a synchronizeArgs) command(ctx context.Context, engine Engine, route Route, check bool) (rsyncCommand, error) {
	command := rsyncCommand{before: a.options(check), multiplexing: a.Multiplexing}
	if a.Src == "" || a.Dest == "" {
		return command, errors.New("src and dest are required; a variable in one of them may have no value")
	}
	near, far := &a.Src, &a.Dest
	if a.Mode == "pull" {
		near, far = far, near
	}
	here := !route.Delegated || route.Runner.Kind == transport.Local
	if here {
		path, err := projectPath(ctx, engine, *near)
		if err != nil {
			return command, err
		}
		*near = path
	}
	switch {
	case route.Host == route.Runner && (route.Delegated || route.Host.Kind == transport.Local),
		strings.HasPrefix(*far, "rsync://"):
	case !route.Host.Kind.HasRemoteShell(), !here && route.Host.Kind != transport.SSH:
		return command, fmt.Errorf("rsync cannot reach a host whose connection is %s; "+
			"use copy or unarchive, or set ansible_connection: ssh for this task", route.Host.Kind)
	default:
		command.peer = a.peer(route)
		if route.Host.Kind == transport.SSH && route.BecomeUser != "" && !route.Delegated && a.RsyncPath == "" {
			if route.BecomeMethod != "sudo" {
				return command, fmt.Errorf("rsync can become another user only through sudo, not %s; set rsync_path",
					route.BecomeMethod)
			}
			a.RsyncPath = shellwords.Join([]string{"sudo", "-n", "-u", route.BecomeUser, "rsync"})
		}
		if !isRemote(*far) {
			*far = bracketed(route.Host.Address) + ":" + *far
		}
	}
	if a.RsyncPath != "" {
		command.after = []string{"--rsync-path=" + a.RsyncPath}
	}
	command.after = append(command.after, a.RsyncOpts...)
	command.after = append(command.after, "--out-format="+changeMark+"%i %n%L", "--", a.Src, a.Dest)
	return command, nil
}

// argv returns the whole command. The shell is nil if it has no peer.
func (c rsyncCommand) argv(shell []string) []string {
	if shell == nil {
		return slices.Concat(c.before, c.after)
	}
	var options []string
	words := slices.Clone(shell)
	if c.peer.Kind.IsContainer() {
		options = []string{"--blocking-io"}
	} else if !c.multiplexing {
		words = append(words, "-S", "none")
	}
	for i, word := range words { // rsync splits the line itself, and knows no backslash.
		if word == "" || strings.ContainsAny(word, ` '"`) {
			words[i] = "'" + strings.ReplaceAll(word, "'", "''") + "'"
		}
	}
	return slices.Concat(c.before, options, []string{"--rsh=" + strings.Join(words, " ")}, c.after)
}

// isRemote reads a path as rsync does: a colon before any slash ends the name of a host.
func isRemote(path string) bool {
	first, _, _ := strings.Cut(path, "/")
	return strings.Contains(first, ":")
}

func bracketed(address string) string {
	if strings.Contains(address, ":") {
		return "[" + address + "]"
	}
	return address
}

// projectPath finds a relative path under files/ or beside the playbook, and keeps what its end says to rsync.
func projectPath(ctx context.Context, engine Engine, path string) (string, error) {
	if strings.HasPrefix(path, "/") || isRemote(path) {
		return path, nil
	}
	found, err := engine.FindFile(ctx, "files", path)
	if err != nil {
		found, err = fromPlaybook(ctx, engine, path)
	}
	if strings.HasSuffix(path, "/") || strings.HasSuffix("/"+path, "/.") {
		found += "/"
	}
	return found, err
}

func (a synchronizeArgs) options(check bool) []string {
	argv := []string{"rsync", "-F"}
	add := func(wanted bool, options ...string) {
		if wanted {
			argv = append(argv, options...)
		}
	}
	add(a.DelayUpdates, "--delay-updates")
	add(a.Compress, "--compress")
	add(a.RsyncTimeout > 0, "--timeout="+strconv.Itoa(a.RsyncTimeout))
	add(check, "--dry-run")
	add(a.Delete, "--delete-after")
	add(a.ExistingOnly, "--existing")
	add(a.Checksum, "--checksum")
	add(a.CopyLinks, "--copy-links")
	add(a.Archive, "--archive")
	names := []string{"recursive", "links", "perms", "times", "owner", "group"}
	for i, choice := range []*bool{a.Recursive, a.Links, a.Perms, a.Times, a.Owner, a.Group} {
		add(choice != nil && *choice && !a.Archive, "--"+names[i])
		add(choice != nil && !*choice && a.Archive, "--no-"+names[i])
	}
	add(a.Dirs, "--dirs")
	add(a.Partial, "--partial")
	add(a.LinkDest != nil, "--hard-links")
	add(a.LinkDest != nil, "-ii") // Otherwise rsync does not mention a link that it makes.
	for _, dir := range a.LinkDest {
		add(true, "--link-dest="+dir)
	}
	return argv
}

// peer returns the task's host as the arguments change it.
func (a synchronizeArgs) peer(route Route) transport.Target {
	target := route.Host
	if !a.SetRemoteUser {
		target.User = ""
	}
	if target.Kind.IsContainer() {
		if !route.Delegated { // The container's own program starts rsync as any user.
			target.User = cmp.Or(route.BecomeUser, target.User)
		}
		return target
	}
	target.SSH.Port = cmp.Or(a.DestPort, target.SSH.Port)
	if a.PrivateKey != "" {
		target.SSH.KeyFile = a.PrivateKey
		target.SSH.PrivateKey = ""
	}
	return target
}

// fromDelegate leaves out the control plane's key and password, which mean nothing on a delegate.
func (a synchronizeArgs) fromDelegate(target transport.Target) transport.Target {
	own := target.SSH
	target.SSH = transport.SSHOptions{Port: own.Port, KeyFile: a.PrivateKey, SkipHostKeyCheck: !a.VerifyHost}
	if a.UseSSHArgs {
		target.SSH.Arguments = own.Arguments
		target.SSH.CommonArguments = own.CommonArguments
		target.SSH.ExtraArguments = own.ExtraArguments
	}
	return target
}
