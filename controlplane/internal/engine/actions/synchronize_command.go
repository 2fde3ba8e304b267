package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/proto/shellwords"
)

// command returns rsync with all its arguments.
func (a synchronizeArgs) command(
	ctx context.Context, engine Engine, route Route, check bool,
) (argv []string, err error) {
	if a.Src == "" || a.Dest == "" {
		return nil, errors.New("src and dest are required; a variable in one of them may have no value")
	}
	argv = a.options(check)
	near, far := &a.Src, &a.Dest
	if a.Mode == "pull" {
		near, far = far, near
	}
	if !route.Delegated || route.Runner.Kind == transport.Local {
		*near, err = projectPath(ctx, engine, *near)
		if err != nil {
			return nil, err
		}
	}
	switch {
	case route.Host == route.Runner && (route.Delegated || route.Host.Kind == transport.Local),
		strings.HasPrefix(*far, "rsync://"):
	case route.Host.Kind != transport.SSH:
		return nil, fmt.Errorf(
			"rsync cannot reach a host whose connection is %s; use copy or unarchive, or set ansible_connection: ssh for this task",
			route.Host.Kind)
	default:
		shell, err := a.remoteShell(route)
		if err != nil {
			return nil, err
		}
		if route.BecomeUser != "" && !route.Delegated && a.RsyncPath == "" {
			if route.BecomeMethod != "sudo" {
				return nil, fmt.Errorf("rsync can become another user only through sudo, not %s; set rsync_path",
					route.BecomeMethod)
			}
			a.RsyncPath = shellwords.Join([]string{"sudo", "-n", "-u", route.BecomeUser, "rsync"})
		}
		argv = append(argv, "--rsh="+shell)
		if !isRemote(*far) {
			*far = bracketed(route.Host.Address) + ":" + *far
		}
	}
	if a.RsyncPath != "" {
		argv = append(argv, "--rsync-path="+a.RsyncPath)
	}
	return append(append(argv, a.RsyncOpts...), "--out-format="+changeMark+"%i %n%L", "--", a.Src, a.Dest), nil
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

func (a synchronizeArgs) remoteShell(route Route) (string, error) {
	target := route.Host
	target.Port, target.KeyFile = cmp.Or(a.DestPort, target.Port), cmp.Or(a.PrivateKey, target.KeyFile)
	if !a.SetRemoteUser {
		target.User = ""
	}
	onDelegate := route.Delegated && route.Runner.Kind != transport.Local
	if onDelegate { // The control plane's key and password mean nothing there.
		target.KeyFile = a.PrivateKey
		target.Password = ""
		target.SkipHostKeyCheck = !a.VerifyHost
	}
	if onDelegate && !a.UseSSHArgs {
		target.Arguments = ""
		target.CommonArguments = ""
		target.ExtraArguments = ""
	}
	argv, err := transport.SSHClient(target)
	if err != nil {
		return "", err
	}
	if onDelegate {
		argv[0] = "ssh"
	}
	if !a.Multiplexing {
		argv = append(argv, "-S", "none")
	}
	for i, word := range argv { // rsync splits the line itself, and knows no backslash.
		if word == "" || strings.ContainsAny(word, ` '"`) {
			argv[i] = "'" + strings.ReplaceAll(word, "'", "''") + "'"
		}
	}
	return strings.Join(argv, " "), nil
}
