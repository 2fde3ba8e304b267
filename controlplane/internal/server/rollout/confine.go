package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/sandbox"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
)

// ownUserName is what each run's own user is called, within the run.
const ownUserName = "muster-run"

var errTeamNeedsRoot = errors.New(
	"this server cannot keep a team's run from the others, since it does not run as root; start it as root")

// run is what a worker is started for: a rollout, or a preview.
type run struct{ id, team string }

// runRefused says that a run may not go on here, which another worker would not mend.
type runRefused struct{ error }

func (l *launcher) chooseUser(config Config) error {
	if os.Geteuid() != 0 {
		if config.ProjectUser != "" || config.Limits != (sandbox.Limits{}) {
			return errors.New("--project-user, --run-memory and --run-processes need a server that runs as root")
		}
		if account, err := user.Current(); err == nil {
			l.account = sandbox.User{Name: account.Username, Home: account.HomeDir}
		}
		return nil
	}
	defaults := sandbox.DefaultLimits()
	l.limits.Memory = cmp.Or(config.Limits.Memory, defaults.Memory)
	l.limits.Processes = cmp.Or(config.Limits.Processes, defaults.Processes)
	l.named = config.ProjectUser != ""
	name := cmp.Or(config.ProjectUser, "nobody")
	account, err := user.Lookup(name)
	if err != nil {
		return fmt.Errorf("there is no user %q to run projects as; name one with --project-user", name)
	}
	groups, err := account.GroupIds()
	if err != nil {
		return fmt.Errorf("the groups of the user %s: %w", name, err)
	}
	var ids []uint32
	for _, text := range append([]string{account.Uid, account.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return err
		}
		ids = append(ids, uint32(id))
	}
	l.account = sandbox.User{Name: account.Username, Home: account.HomeDir, UID: ids[0], GID: ids[1], Groups: ids[2:]}
	return nil
}

// isolates reports whether a project of that team, or of none, is kept from the server's data.
func (l *launcher) isolates(team string) bool {
	return os.Geteuid() == 0 && (team != "" || l.account.UID != 0)
}

// startWorker confines a run where it can. Where it cannot, only a run of no team may go on.
func (l *launcher) startWorker(r run, stream *os.File) (stop func() error, err error) {
	if !l.isolates(r.team) {
		if r.team != "" {
			return nil, runRefused{errTeamNeedsRoot}
		}
		return l.startUnconfined(r, stream)
	}
	stop, err = l.startConfined(r, stream)
	if !errors.Is(err, sandbox.ErrRefused) {
		return stop, err
	}
	const hint = "run the server on Linux with CAP_SYS_ADMIN, and let it make namespaces and mounts"
	if r.team != "" {
		return nil, runRefused{fmt.Errorf("a team's run may not start, because %w; %s", err, hint)}
	}
	l.log.Warn("a run has no user of its own and no limits, and is not kept from other runs; "+hint,
		"rollout", r.id, "user", l.account.Name, "error", err)
	return l.startUnconfined(r, stream)
}

func (l *launcher) startConfined(r run, stream *os.File) (stop func() error, err error) {
	spec := sandbox.Spec{
		Args:    []string{l.program(), WorkerCommand},
		Dir:     l.projectDir(r.id),
		User:    l.account,
		Limits:  l.limits,
		Root:    l.root,
		Visible: []string{binDir, r.id},
		State:   filepath.Join(l.root, r.id, "keeper"),
	}
	var lease *sandbox.Lease
	if r.team != "" || !l.named {
		lease, err = sandbox.LeaseUser(filepath.Join(l.root, r.id))
		if err != nil {
			return nil, err
		}
		home := filepath.Join(spec.Dir, worker.HomeDir)
		spec.User = sandbox.User{Name: ownUserName, Home: home, UID: lease.ID, GID: lease.ID, Own: true}
		// A system account's home may be such as /bin, which is not its own.
		if owner, err := ownerOf(l.account.Home); l.named && err == nil && owner == l.account.UID &&
			l.account.Home != "/" {
			spec.Hidden = []string{l.account.Home}
		}
	}
	spec.Env = l.environment(r.id, spec.User)
	// A run reaches its directory through a mount, so nobody needs to pass through the root.
	err = errors.Join(os.Chmod(l.root, 0o700), l.makeDirectories(r.id, spec.User), os.MkdirAll(spec.State, 0o700))
	var stopKeeper func() error
	if err == nil {
		stopKeeper, err = sandbox.Start(spec, stream, lease)
	}
	if err != nil {
		lease.Close()
		return nil, err
	}
	return func() error {
		defer lease.Close()
		return stopKeeper()
	}, nil
}

func ownerOf(path string) (uint32, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return info.Sys().(*syscall.Stat_t).Uid, nil
}

// handOver gives a user all that the run's last user owns beneath dir.
func handOver(dir string, last uint32, to sandbox.User) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return fs.WalkDir(root.FS(), ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := root.Lstat(path)
		if err != nil || info.Sys().(*syscall.Stat_t).Uid != last {
			return err
		}
		return root.Lchown(path, int(to.UID), int(to.GID))
	})
}
