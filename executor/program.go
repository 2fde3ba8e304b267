package executor

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/proto/link"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// programs runs the modules that plugins bring, from binaries cached by digest.
type programs struct {
	// mu makes concurrent calls share one transfer.
	mu       sync.Mutex
	verified map[string]string
}

func (p *programs) run(ctx context.Context, request *executorv1.Call, services module.Services) (*executorv1.Result, error) {
	path, err := p.install(ctx, module.NewContent(request.GetProgram(), services))
	if err != nil {
		return nil, fmt.Errorf("the plugin that holds the module %s could not be installed on the node: %w", request.GetModule(), err)
	}
	cmd := exec.CommandContext(ctx, path, module.ProgramCommand)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	// On SIGTERM it kills the commands that it has started, and reports.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = time.Second
	return module.RunProgram(cmd, request)
}

func (p *programs) install(ctx context.Context, program *module.Content) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	name := "module-" + hex.EncodeToString(program.SHA256)
	if path, ok := p.verified[name]; ok {
		return path, nil
	}
	dir, err := programDirectory()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	if cached, err := link.ReadBinary(path); err != nil || string(cached.SHA256) != string(program.SHA256) {
		if err := download(ctx, program, path); err != nil {
			return "", err
		}
	}
	if p.verified == nil {
		p.verified = map[string]string{}
	}
	p.verified[name] = path
	return path, nil
}

func download(ctx context.Context, program *module.Content, path string) error {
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

// programDirectory finds a directory that only this user can write, and from which programs run.
func programDirectory() (string, error) {
	private := "muster-" + strconv.Itoa(os.Geteuid())
	candidates := []string{filepath.Join("/var/tmp", private), filepath.Join(os.TempDir(), private), filepath.Join("/dev/shm", private)}
	if cache, err := os.UserCacheDir(); err == nil {
		candidates = append([]string{filepath.Join(cache, "muster")}, candidates...)
	}
	for _, dir := range candidates {
		var info unix.Stat_t
		if os.MkdirAll(dir, 0o700) == nil && unix.Lstat(dir, &info) == nil &&
			int(info.Uid) == os.Geteuid() && info.Mode&(unix.S_IFMT|0o022) == unix.S_IFDIR && allowsExec(dir) {
			return dir, nil
		}
	}
	return "", fmt.Errorf("each of %v is noexec, read-only or another user's", candidates)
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
