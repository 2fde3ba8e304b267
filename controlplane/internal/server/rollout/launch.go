package rollout

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bridge"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/sandbox"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/workspace"
	"github.com/musterfleet/muster/proto/socketpair"
)

// WorkerCommand is the hidden command with which the muster binary becomes a worker.
const WorkerCommand = "rollout-worker"

// binDir holds the programs, beside the directories of the runs.
const binDir = "bin"

// launcher starts workers, each in its rollout's own directory. That keeps its
// path across restarts, since outcomes name files in it.
type launcher struct {
	root, self string
	log        *slog.Logger
	// account runs the projects that get no user of their own. Named is set if it is that of --project-user.
	account sandbox.User
	named   bool
	limits  sandbox.Limits

	preparing sync.Mutex
	staged    bool
}

func newLauncher(root, self string, config Config, log *slog.Logger) (*launcher, error) {
	l := &launcher{root: root, self: self, log: log}
	return l, l.chooseUser(config)
}

// prepare comes before each start, since old temporary files may be swept away under a running server.
func (l *launcher) prepare() error {
	l.preparing.Lock()
	defer l.preparing.Unlock()
	root := l.root
	if err := os.Mkdir(root, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("--work-dir: %w", err)
	}
	info, err := os.Lstat(root)
	if err != nil || !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return fmt.Errorf("%s is not a directory of the server's own; remove it", root)
	}
	if _, err := os.Stat(l.program()); err == nil && l.staged {
		return nil
	}
	err = l.stagePrograms()
	l.staged = err == nil
	return err
}

func (l *launcher) bin() string { return filepath.Join(l.root, binDir) }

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

func (l *launcher) projectDir(id string) string { return filepath.Join(l.root, id, "project") }

func (l *launcher) temporaryDir(id string) string { return filepath.Join(l.root, id, "tmp") }

// makeDirectories gives a user the places for a rollout's project and its temporary files.
func (l *launcher) makeDirectories(id string, owner sandbox.User) error {
	dir := filepath.Join(l.root, id)
	project := l.projectDir(id)
	temporary := l.temporaryDir(id)
	// Nobody may write to the parent, so a project can neither put a link in the place of either, nor a file where
	// nothing keeps it.
	err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700), os.MkdirAll(project, 0o700),
		os.MkdirAll(temporary, 0o700), os.Chmod(dir, 0o511))
	if err != nil || owner.UID == 0 {
		return err
	}
	last, err := ownerOf(project)
	if err == nil && last != 0 && last != owner.UID {
		err = handOver(dir, last, owner)
	}
	uid, gid := int(owner.UID), int(owner.GID)
	return errors.Join(err, os.Lchown(project, uid, gid), os.Lchown(temporary, uid, gid))
}

func (l *launcher) environment(id string, account sandbox.User) []string {
	home := account.Home
	if _, err := os.Stat(home); err != nil {
		home = filepath.Join(l.projectDir(id), worker.HomeDir)
	}
	return append([]string{
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C.UTF-8",
		"HOME=" + home, "TMPDIR=" + l.temporaryDir(id), "USER=" + account.Name, "LOGNAME=" + account.Name,
	}, bridge.WorkerEnvironment()...)
}

// start returns the stream to a new worker. Stop kills it, with all that it has started, and says how it ended.
func (l *launcher) start(r run) (conn net.Conn, stop func() error, err error) {
	if err := l.prepare(); err != nil {
		return nil, nil, err
	}
	ours, theirs, err := socketpair.New(syscall.SOCK_STREAM)
	if err != nil {
		return nil, nil, err
	}
	defer theirs.Close()
	stopWorker, err := l.startWorker(r, theirs)
	if err != nil {
		_ = ours.Close()
		return nil, nil, err
	}
	return ours, func() error {
		defer ours.Close()
		return stopWorker()
	}, nil
}

// startUnconfined starts a worker as an ordinary process of the machine.
func (l *launcher) startUnconfined(r run, stream *os.File) (stop func() error, err error) {
	cmd := exec.Command(l.program(), WorkerCommand)
	cmd.Dir = l.projectDir(r.id)
	cmd.ExtraFiles = []*os.File{stream}
	cmd.Env = l.environment(r.id, l.account)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if account := l.account; account.UID != 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: account.UID, Gid: account.GID, Groups: account.Groups}
		err = os.Chmod(l.root, 0o711)
	}
	if err := errors.Join(err, l.makeDirectories(r.id, l.account)); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("%w; --work-dir must be open to the user %s, and allow programs to run", err,
			l.account.Name)
	}
	return func() error {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // It may have ended.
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
		if entry.Name() != binDir {
			ids = append(ids, entry.Name())
		}
	}
	return ids
}
