// Package gitsrc makes a snapshot of one commit of a git repository. Nothing is
// checked out, so no hook, filter or attribute of the repository takes effect.
package gitsrc

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/musterfleet/muster/controlplane/internal/engine/transport/sshagent"
	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/snapshot"
	"github.com/musterfleet/muster/controlplane/internal/server/templateinput"
	"github.com/musterfleet/muster/proto/mask"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/shellwords"
)

// patience is less than a client's for a call, and a job's.
const patience = 50 * time.Second

var (
	schemes = []string{"https", "http", "ssh", "git", "file"}
	scpLike = regexp.MustCompile(`^(\w[\w.-]*@)?[A-Za-z0-9][\w.-]*:[\w/~.][^\s\pC]*$`)
	refName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_./+@#=-]*$`)
	// inherited is all that git is told of the server's environment.
	inherited = []string{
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
)

// IsHTTP reports whether a repository takes a token, and not a key.
func IsHTTP(address string) bool {
	return strings.HasPrefix(address, "https://") || strings.HasPrefix(address, "http://")
}

const longestRef = 255

// Check refuses whatever git or ssh could take for an option, a refspec or a helper to run.
func Check(address, ref string) error {
	if ref != "" && (utf8.RuneCountInString(ref) > longestRef || !refName.MatchString(ref) ||
		strings.Contains(ref, "..")) {
		return fmt.Errorf("%.100q is not the name of a branch, a tag or a commit", ref)
	}
	wrong := errors.New(
		"the repository must be an https, http, ssh, git or file URL, USER@HOST:PATH, or an absolute path")
	if !strings.Contains(address, "://") {
		if scpLike.MatchString(address) || filepath.IsAbs(address) && !strings.ContainsAny(address, "\x00\r\n") {
			return nil
		}
		return wrong
	}
	parsed, err := url.Parse(address)
	if err != nil || !slices.Contains(schemes, parsed.Scheme) || !strings.HasPrefix(address, parsed.Scheme+"://") ||
		strings.HasPrefix(parsed.Host, "-") || strings.HasPrefix(parsed.User.Username(), "-") {
		return wrong
	}
	if _, hasPassword := parsed.User.Password(); hasPassword || parsed.User != nil && IsHTTP(address) {
		return errors.New(
			"viewers can read the URL, so keep its user and password in a credential of the kind git_token")
	}
	return nil
}

// repository is a bare one that lasts for one fetch.
type repository struct {
	dir string
	env []string
	// options come before each command.
	options []string
	// login is what the credential helper reads, from a pipe.
	login string
}

// Fetch returns the files of a ref as a snapshot, and its commit. The credential may be nil.
func Fetch(
	ctx context.Context, address, ref string, credential *apiv1.Credential,
) (archive []byte, commit string, err error) {
	if err := Check(address, ref); err != nil {
		return nil, "", err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("git took more than %s", patience))
	defer cancel()
	dir, err := os.MkdirTemp("", "muster-git-")
	if err != nil {
		return nil, "", err
	}
	defer os.RemoveAll(dir)
	r := &repository{
		dir: dir,
		env: []string{
			"GIT_DIR=" + dir,
			"GIT_TERMINAL_PROMPT=0",
			"GIT_ALLOW_PROTOCOL=" + strings.Join(schemes, ":"),
			"LC_ALL=C",
		},
	}
	for _, name := range inherited {
		if text, set := os.LookupEnv(name); set {
			r.env = append(r.env, name+"="+text)
		}
	}
	stop, err := r.logIn(credential)
	if err != nil {
		return nil, "", err
	}
	defer stop()
	archive, commit, err = r.fetch(ctx, address, cmp.Or(ref, "HEAD"))
	if err != nil && ctx.Err() == nil {
		secrets := mask.NewSet()
		secrets.Add(credential.GetSecret())
		err = fmt.Errorf("%.1000s", strings.ToValidUTF8(report.Neutralise(secrets.Hide(err.Error())), "?"))
	}
	return archive, commit, err
}

func (r *repository) logIn(credential *apiv1.Credential) (stop func(), err error) {
	ssh := []string{"ssh", "-o", "BatchMode=yes", "-o", "ConnectTimeout=20"}
	stop = func() {}
	if hosts := credential.GetKnownHosts(); hosts != "" {
		path := filepath.Join(r.dir, "known_hosts")
		if err := os.WriteFile(path, []byte(hosts+"\n"), 0o600); err != nil {
			return nil, err
		}
		ssh = append(ssh, "-o", fmt.Sprintf("UserKnownHostsFile=%q", path))
	}
	r.options = []string{
		"-c",
		"credential.helper=",
		"-c",
		"gc.auto=0",
		"-c",
		"maintenance.auto=false",
		"-c",
		"tar.umask=022",
	}
	switch credential.GetKind() {
	case templateinput.SSHKey:
		var socket string
		socket, stop, err = sshagent.Serve(credential.GetSecret())
		r.env = append(r.env, "SSH_AUTH_SOCK="+socket)
	case templateinput.GitToken:
		r.login = fmt.Sprintf("username=%s\npassword=%s\n", cmp.Or(credential.GetUser(), "git"), credential.GetSecret())
		// The helper does not look at who asks, so git must not be led elsewhere.
		r.options = append(r.options, "-c", "http.followRedirects=false", "-c",
			`credential.helper=!f() { test "$1" != get || cat <&3; }; f`)
	}
	r.env = append(r.env, "GIT_SSH_COMMAND="+shellwords.Join(ssh))
	return stop, err
}

func (r *repository) fetch(ctx context.Context, address, ref string) (archive []byte, commit string, err error) {
	if _, err := r.git(ctx, "init", "--quiet", "--bare", "--template="); err != nil {
		return nil, "", err
	}
	// These would leave files out of the archive, or change them.
	attributes := filepath.Join(r.dir, "info", "attributes")
	if err := errors.Join(os.MkdirAll(filepath.Dir(attributes), 0o700),
		os.WriteFile(attributes, []byte("* -export-ignore -export-subst -filter\n"), 0o600)); err != nil {
		return nil, "", err
	}
	if _, err := r.git(ctx, "fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", address,
		ref); err != nil {
		if strings.Contains(err.Error(), "Host key verification failed") {
			err = fmt.Errorf("%w\nadd the host's key to the credential's known hosts", err)
		}
		return nil, "", err
	}
	id, err := r.git(ctx, "rev-parse", "--verify", "FETCH_HEAD^{commit}")
	if err != nil {
		return nil, "", err
	}
	commit = string(bytes.TrimSpace(id))
	modes, err := r.git(ctx, "ls-tree", "-r", commit)
	if err != nil {
		return nil, "", err
	}
	if submodule := regexp.MustCompile(`(?m)^160000 [^\t]*\t(.*)$`).FindSubmatch(modes); submodule != nil {
		return nil, "", fmt.Errorf(
			"%s is a submodule, and those are not fetched; list it in requirements.yml, or upload the project",
			submodule[1])
	}
	archive, err = r.git(ctx, "archive", "--format=tar.gz", commit)
	return archive, commit, err
}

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
	go func() { _, _ = teller.WriteString(r.login); _ = teller.Close() }()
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
		return nil, errors.New(cmp.Or(strings.TrimSpace(string(complaint.data)), err.Error()))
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
