package rollout

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bridge"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/workspace"
	"github.com/musterfleet/muster/proto/socketpair"
)

// WorkerCommand is the hidden command with which the muster binary becomes a worker.
const WorkerCommand = "rollout-worker"

// launcher starts workers, each in its rollout's own directory. That keeps its
// path across restarts, since outcomes name files in it.
type launcher struct {
	root, self string
	account    *user.User
	// credential is nil where the server cannot switch user.
	credential *syscall.Credential

	preparing sync.Mutex
	staged    bool
}

func newLauncher(root, self, userName string) (*launcher, error) {
	l := &launcher{root: root, self: self}
	return l, l.chooseUser(userName)
}

// prepare comes before each start, since old temporary files may be swept away under a running server.
func (l *launcher) prepare() error {
	l.preparing.Lock()
	defer l.preparing.Unlock()
	root := l.root
	if err := os.Mkdir(root, 0o711); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("--work-dir: %w", err)
	}
	info, err := os.Lstat(root)
	if err != nil || !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return fmt.Errorf("%s is not a directory of the server's own; remove it", root)
	}
	if _, err := os.Stat(l.program()); err == nil && l.staged {
		return nil
	}
	err = errors.Join(os.Chmod(root, 0o711), l.stagePrograms())
	l.staged = err == nil
	return err
}

func (l *launcher) chooseUser(name string) (err error) {
	if os.Geteuid() != 0 {
		if name != "" {
			return errors.New("--project-user needs a server that runs as root")
		}
		l.account, err = user.Current()
		if err != nil {
			l.account = &user.User{}
		}
		return nil
	}
	if name == "" {
		name = "nobody"
	}
	l.account, err = user.Lookup(name)
	if err != nil {
		return fmt.Errorf("there is no user %q to run projects as; name one with --project-user", name)
	}
	uid, uidErr := strconv.ParseUint(l.account.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(l.account.Gid, 10, 32)
	if uid != 0 {
		l.credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	return errors.Join(uidErr, gidErr)
}

// isolates reports whether a project is kept from the server's data.
func (l *launcher) isolates() bool { return l.credential != nil }

func (l *launcher) bin() string { return filepath.Join(l.root, "bin") }

func (l *launcher) program() string { return filepath.Join(l.bin(), "muster") }

// stagePrograms puts muster and the executors beside it where the other user can
// run them, and where an upgrade does not replace them in the middle of a rollout.
func (l *launcher) stagePrograms() error {
	bin := l.bin()
	self := l.self
	if err := errors.Join(os.RemoveAll(bin), os.Mkdir(bin, 0o755), os.Chmod(bin, 0o755)); err != nil {
		return err
	}
	err := stageProgram(self, l.program())
	executors, _ := fs.Glob(os.DirFS(filepath.Dir(self)), "muster-executor*")
	for _, name := range executors {
		err = errors.Join(err, stageProgram(filepath.Join(filepath.Dir(self), name), filepath.Join(bin, name)))
	}
	return err
}

func stageProgram(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil || info.IsDir() || info.Mode().IsRegular() && info.Mode()&0o007 == 0o005 && os.Link(from, to) == nil {
		return err
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	copied, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	return errors.Join(err, copied.Chmod(0o755), copied.Close())
}

// directories returns where a rollout's project and its temporary files go.
func (l *launcher) directories(id string) (project, temporary string, err error) {
	dir := filepath.Join(l.root, id)
	project = filepath.Join(dir, "project")
	temporary = filepath.Join(dir, "tmp")
	// Nobody may write to the parent, so a project can neither put a link in the place of either, nor a file where
	// nothing keeps it.
	err = errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700), os.MkdirAll(project, 0o700),
		os.MkdirAll(temporary, 0o700), os.Chmod(dir, 0o511))
	if c := l.credential; err == nil && c != nil {
		err = errors.Join(os.Lchown(project, int(c.Uid), int(c.Gid)), os.Lchown(temporary, int(c.Uid), int(c.Gid)))
	}
	return project, temporary, err
}

// start returns the stream to a new worker. Stop kills it, with all that it has started, and says how it ended.
func (l *launcher) start(id string) (conn net.Conn, stop func() error, err error) {
	if err := l.prepare(); err != nil {
		return nil, nil, err
	}
	project, temporary, err := l.directories(id)
	if err != nil {
		return nil, nil, err
	}
	ours, theirs, err := socketpair.New(syscall.SOCK_STREAM)
	if err != nil {
		return nil, nil, err
	}
	defer theirs.Close()
	home := l.account.HomeDir
	if _, err := os.Stat(home); err != nil {
		home = filepath.Join(project, worker.HomeDir)
	}
	cmd := exec.Command(l.program(), WorkerCommand)
	cmd.Dir = project
	cmd.ExtraFiles = []*os.File{theirs}
	cmd.Env = []string{
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C.UTF-8",
		"HOME=" + home, "TMPDIR=" + temporary, "USER=" + l.account.Username, "LOGNAME=" + l.account.Username,
	}
	cmd.Env = append(cmd.Env, bridge.WorkerEnvironment()...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: l.credential}
	if err := cmd.Start(); err != nil {
		return nil, nil, errors.Join(
			fmt.Errorf("%w; --work-dir must be open to the user %s, and allow programs to run", err,
				l.account.Username),
			ours.Close(),
		)
	}
	return ours, func() error {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // It may have ended.
		_ = ours.Close()
		return cmd.Wait()
	}, nil
}

// close leaves only the directories of rollouts that will be resumed.
func (l *launcher) close() error {
	if !l.staged {
		return nil
	}
	defer os.Remove(l.root)
	return os.RemoveAll(l.bin())
}

// remove deletes a rollout's directory.
func (l *launcher) remove(id string) error { return workspace.RemoveAll(filepath.Join(l.root, id)) }

// leftovers lists the rollouts that have a directory.
func (l *launcher) leftovers() (ids []string) {
	entries, _ := os.ReadDir(l.root)
	for _, entry := range entries {
		if entry.Name() != "bin" {
			ids = append(ids, entry.Name())
		}
	}
	return ids
}
