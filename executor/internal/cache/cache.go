// Package cache keeps what the control plane sends to be run, in a directory
// that only the executor's user can write.
package cache

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/module"
)

// Files holds content by its digest. The zero value is ready.
type Files struct {
	// Kind begins the names of the files. It is "module" if empty.
	Kind string

	// mu makes concurrent calls share one transfer.
	mu       sync.Mutex
	verified map[string]string
}

// Install returns the path of the content, which travels only if the node lacks it.
func (f *Files) Install(ctx context.Context, program *module.Content) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	name := cmp.Or(f.Kind, "module") + "-" + hex.EncodeToString(program.SHA256)
	if path, ok := f.verified[name]; ok && unix.Access(path, unix.R_OK) == nil {
		return path, nil
	}
	dir, err := Directory()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	if cached, err := execstream.ReadBinary(path); err != nil || string(cached.SHA256) != string(program.SHA256) {
		if err := Write(ctx, program, path); err != nil {
			return "", err
		}
	}
	if f.verified == nil {
		f.verified = map[string]string{}
	}
	f.verified[name] = path
	return path, nil
}

// Write puts an executable file at path, whole or not at all.
func Write(ctx context.Context, program *module.Content, path string) error {
	file, err := os.CreateTemp(filepath.Dir(path), "partial-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	err = errors.Join(program.CopyTo(ctx, file), file.Chmod(0o700))
	// A command forked while the file was open would hold it busy until its exec.
	syscall.ForkLock.Lock()
	err = errors.Join(err, file.Close())
	syscall.ForkLock.Unlock()
	if err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// Directory finds a directory that only this user can write, and from which programs run.
func Directory() (string, error) {
	private := "muster-" + strconv.Itoa(os.Geteuid())
	candidates := []string{
		filepath.Join("/var/tmp", private),
		filepath.Join(os.TempDir(), private),
		filepath.Join("/dev/shm", private),
	}
	if cache, err := os.UserCacheDir(); err == nil {
		candidates = append([]string{filepath.Join(cache, "muster")}, candidates...)
	}
	if parent := ChosenParent(); parent != "" {
		candidates = append(candidates, filepath.Join(parent, private))
	}
	for _, dir := range candidates {
		var info unix.Stat_t
		if os.MkdirAll(dir, 0o700) == nil && unix.Lstat(dir, &info) == nil &&
			int(info.Uid) == os.Geteuid() && info.Mode&(unix.S_IFMT|0o022) == unix.S_IFDIR && allowsExec(dir) {
			return dir, nil
		}
	}
	return "", fmt.Errorf("each of %v is noexec, read-only or another user's; set ansible_remote_tmp to one that "+
		"is not, or XDG_CACHE_HOME for an executor that is local or enrolled", candidates)
}

// ChosenParent returns the directory beneath which this executor was uploaded, such as that of ansible_remote_tmp.
// It is empty for one that lies in a home directory, or that was installed.
func ChosenParent() string {
	dir, name := filepath.Split(os.Args[0])
	parent, private := filepath.Split(filepath.Clean(dir))
	if !strings.HasPrefix(name, "executor-") || !strings.HasPrefix(private, "muster-") {
		return ""
	}
	return filepath.Clean(parent)
}

func allowsExec(dir string) bool {
	probe, err := os.CreateTemp(dir, "partial-*")
	if err != nil {
		return false
	}
	defer os.Remove(probe.Name())
	defer probe.Close()
	return probe.Chmod(0o700) == nil && unix.Access(probe.Name(), unix.X_OK) == nil
}

// Scratch makes a private directory for one call, which must remove it.
func Scratch() (string, error) {
	dir, err := Directory()
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(dir, "task-")
}
