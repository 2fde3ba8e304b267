package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	sharedMemory = "/dev/shm"
	harmless     = unix.MS_NOSUID | unix.MS_NODEV
)

// temporaryDirs are those of which each run has its own, on disk, so that they outlast a restart of the server.
var temporaryDirs = []string{"/tmp", "/var/tmp"}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return &fs.PathError{Op: "mount", Path: target, Err: err}
	}
	return nil
}

func bind(source, target string) error {
	return mount(source, target, "", unix.MS_BIND|unix.MS_REC, "")
}

// mountIfThere is for a place that a machine may lack.
func mountIfThere(target, kind, options string) error {
	if err := mount(kind, target, kind, harmless, options); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// pin returns a path that leads to a directory even once that is covered. It lasts as long as the keeper.
func pin(dir string) (string, error) {
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", &fs.PathError{Op: "open", Path: dir, Err: err}
	}
	return fmt.Sprintf("/proc/self/fd/%d", fd), nil
}

// detach keeps all later mounts from the machine, and leaves only the run's processes in /proc.
func detach() error {
	if err := mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	return mount("proc", "/proc", "proc", harmless|unix.MS_NOEXEC, "")
}

// arrange gives the run its view of the files.
func arrange(spec Spec) error {
	defer syscall.Umask(syscall.Umask(0))
	root, rootErr := pin(spec.Root)
	state, stateErr := pin(spec.State)
	if err := errors.Join(rootErr, stateErr); err != nil {
		return err
	}
	err := errors.Join(
		replaceTemporaryDirs(state, spec.User),
		mountIfThere(sharedMemory, "tmpfs", fmt.Sprintf("mode=1777,size=%d", spec.Limits.Memory)),
		mountIfThere("/run/lock", "tmpfs", "mode=1777,size=5m"),
		mountIfThere("/dev/mqueue", "mqueue", ""),
	)
	if err != nil {
		return err
	}
	hidden := spec.Hidden
	if spec.User.Own { // That cache would answer for the machine, which has no such user.
		hidden = append(hidden, "/var/run/nscd")
	}
	for _, dir := range hidden {
		if err := mountIfThere(dir, "tmpfs", "mode=755"); err != nil {
			return err
		}
	}
	if err := showOnly(spec.Root, root, spec.Visible); err != nil {
		return err
	}
	return showAccount(spec)
}

func replaceTemporaryDirs(state string, user User) error {
	var replaced []string
	for _, dir := range temporaryDirs {
		dir, err := filepath.EvalSymlinks(dir)
		if err != nil || slices.Contains(replaced, dir) {
			continue
		}
		own := fmt.Sprintf("%s/tmp%d", state, len(replaced))
		if err := replaceTemporaryDir(dir, own, user); err != nil {
			return err
		}
		replaced = append(replaced, dir)
	}
	return nil
}

// replaceTemporaryDir puts own in the place of dir. Directories that root has opened to others there stay in view,
// as they would anywhere else: they may hold programs, or what a playbook is meant to read.
func replaceTemporaryDir(dir, own string, user User) error {
	machines, err := pin(dir)
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	if err := os.Mkdir(own, fs.ModeSticky|0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := bind(own, dir); err != nil {
		return err
	}
	for _, entry := range entries {
		source := filepath.Join(machines, entry.Name())
		if !entry.IsDir() || !staysInView(source, user) {
			continue
		}
		target := filepath.Join(dir, entry.Name())
		// The run may have taken the name before a restart, even for a link. It cannot replace what is root's.
		_ = os.Mkdir(target, 0o755)
		if owner, _, isDir := statDir(target); !isDir || owner != 0 {
			continue
		}
		if err := bind(source, target); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func staysInView(dir string, user User) bool {
	owner, mode, isDir := statDir(dir)
	return isDir && (owner == 0 && mode&0o001 != 0 || owner == user.UID && !user.Own)
}

func statDir(path string) (owner, mode uint32, isDir bool) {
	var info unix.Stat_t
	err := unix.Lstat(path, &info)
	return info.Uid, info.Mode, err == nil && info.Mode&unix.S_IFMT == unix.S_IFDIR
}

// showOnly covers dir, and brings back some of its directories from pinned.
func showOnly(dir, pinned string, names []string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := mount("tmpfs", dir, "tmpfs", harmless, "mode=755"); err != nil {
		return err
	}
	for _, name := range names {
		target := filepath.Join(dir, name)
		if err := os.Mkdir(target, 0o755); err != nil {
			return err
		}
		if err := bind(filepath.Join(pinned, name), target); err != nil {
			return err
		}
	}
	return nil
}

// showAccount enters a run's own user in the run's view of /etc, since ssh and Python look it up there.
// It must be repeated: the kernel drops the mount when the machine replaces its own file, as useradd does.
func showAccount(spec Spec) error {
	user := spec.User
	if !user.Own {
		return nil
	}
	return errors.Join(
		showWithLine(spec.State, "/etc/passwd",
			fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", user.Name, user.UID, user.GID, user.Home)),
		showWithLine(spec.State, "/etc/group", fmt.Sprintf("%s:x:%d:\n", user.Name, user.GID)),
	)
}

func showWithLine(state, path, line string) error {
	copied := filepath.Join(state, filepath.Base(path))
	shown, err := os.Stat(path)
	if err != nil {
		return err
	}
	if ours, err := os.Stat(copied); err == nil && os.SameFile(shown, ours) {
		return nil
	}
	machines, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := os.WriteFile(copied, append([]byte(line), machines...), 0o600); err != nil {
		return err
	}
	if err := os.Chmod(copied, 0o644); err != nil {
		return err
	}
	return bind(copied, path)
}
