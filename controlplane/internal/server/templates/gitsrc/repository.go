package gitsrc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/engine/transport/sshagent"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/snapshot"
	"github.com/musterfleet/muster/controlplane/internal/server/templateinput"
	"github.com/musterfleet/muster/proto/shellwords"
)

const (
	// helper passes on one login from the pipe. The shell's own commands keep it out of every process's arguments.
	helper = `!f() { test "$1" != get || { read -r user && read -r word && printf '%s\n' "$user" "$word"; } <&3; }; f`
	// mostLogins is how often one command may ask. It asks again after a redirect.
	mostLogins = 4
)

// inherited is all that git is told of the server's environment.
var inherited = []string{
	"PATH",
	"HOME",
	"SSL_CERT_FILE",
	"GIT_SSL_CAINFO",
	"http_proxy",
	"https_proxy",
	"HTTPS_PROXY",
	"no_proxy",
	"NO_PROXY",
}

// repository is a bare one that lasts for one fetch.
type repository struct {
	dir string
	// env may set a name twice, and the later counts.
	env []string
	// options come before each command.
	options []string
	// ssh is the command that git reaches a host with.
	ssh []string
	// login is what the credential helper reads, from a pipe.
	login string
}

func newRepository(dir string) *repository {
	r := &repository{
		dir: dir,
		env: []string{
			"GIT_DIR=" + dir,
			"GIT_TERMINAL_PROMPT=0",
			"GIT_ALLOW_PROTOCOL=" + strings.Join(schemes, ":"),
			"LC_ALL=C",
		},
		ssh: []string{"ssh", "-o", "BatchMode=yes", "-o", "ConnectTimeout=20"},
	}
	for _, name := range inherited {
		if text, set := os.LookupEnv(name); set {
			r.env = append(r.env, name+"="+text)
		}
	}
	r.configure("credential.helper=", "gc.auto=0", "maintenance.auto=false", "tar.umask=022")
	return r
}

func (r *repository) configure(settings ...string) {
	for _, setting := range settings {
		r.options = append(r.options, "-c", setting)
	}
}

// confine takes from git all that the server's user has: files, settings, .netrc, keys and tickets.
func (r *repository) confine() {
	r.env = append(r.env,
		"GIT_ALLOW_PROTOCOL="+strings.Join(remoteSchemes, ":"),
		"HOME="+r.dir,
		"GIT_CONFIG_NOSYSTEM=1",
	)
	r.configure("http.emptyAuth=false")
	// OpenSSH finds the user's home without HOME, so each thing in it is turned off by name.
	r.ssh = append(r.ssh,
		"-F", os.DevNull,
		"-o", "IdentityFile=none",
		"-o", "PreferredAuthentications=publickey",
	)
}

// logIn gives git the source's credential, until stop is called.
func (r *repository) logIn(s Source) (stop func(), err error) {
	stop = func() {}
	if hosts := s.Credential.GetKnownHosts(); hosts != "" || s.Confined {
		path := filepath.Join(r.dir, "known_hosts")
		if err := os.WriteFile(path, []byte(hosts+"\n"), 0o600); err != nil {
			return nil, err
		}
		r.ssh = append(r.ssh, "-o", fmt.Sprintf("UserKnownHostsFile=%q", path))
	}
	r.env = append(r.env, "GIT_SSH_COMMAND="+shellwords.Join(r.ssh))
	switch s.Credential.GetKind() {
	case templateinput.SSHKey:
		var socket string
		socket, stop, err = sshagent.Serve(s.Credential.GetSecret())
		r.env = append(r.env, "SSH_AUTH_SOCK="+socket)
	case templateinput.GitToken:
		origin, err := url.Parse(s.Address)
		if err != nil {
			return nil, err
		}
		r.login = fmt.Sprintf("username=%s\npassword=%s\n", s.user(), s.Credential.GetSecret())
		// A redirect may lead anywhere, and the token is for this scheme, host and port alone.
		r.configure("credential." + origin.Scheme + "://" + origin.Host + ".helper=" + helper)
	}
	return stop, err
}

// refusal is what git said when it failed.
type refusal string

func (r refusal) Error() string { return string(r) }

func (r *repository) git(ctx context.Context, arguments ...string) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	output := &capped{
		limit: snapshot.MaxSize,
		full:  func() { cancel(fmt.Errorf("it is larger than the limit of %d MiB", snapshot.MaxSize>>20)) },
	}
	complaint := &capped{limit: 64 << 10, full: func() { cancel(errors.New("git's messages had no end")) }}
	login, teller, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer login.Close()
	go func() {
		defer teller.Close()
		_, _ = teller.WriteString(strings.Repeat(r.login, mostLogins)) // Git may never ask.
	}()
	cmd := exec.CommandContext(ctx, "git", slices.Concat(r.options, arguments)...)
	cmd.Dir = r.dir
	cmd.Env = r.env
	cmd.Stdout = output
	cmd.Stderr = complaint
	cmd.ExtraFiles = []*os.File{login}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	switch err := cmd.Run(); {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return nil, errors.New("git is not installed on the server")
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return nil, refusal(cmp.Or(strings.TrimSpace(string(complaint.data)), err.Error()))
	}
	return output.data, nil
}

// capped collects up to a limit, and past it calls full.
type capped struct {
	data  []byte
	limit int
	full  func()
}

func (c *capped) Write(data []byte) (int, error) {
	if len(c.data)+len(data) > c.limit {
		c.full()
	} else {
		c.data = append(c.data, data...)
	}
	return len(data), nil
}
