package transport

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/musterfleet/muster/proto/execstream"
)

// Executors finds the executor for each platform.
type Executors struct {
	// Self is this program, which can serve as the executor of its own platform.
	// Better ones are looked for beside it.
	Self string

	mu    sync.Mutex
	found map[execstream.Platform]execstream.Binary
}

func ownPlatform() execstream.Platform {
	return execstream.Platform{OS: runtime.GOOS, Arch: runtime.GOARCH}
}

func (e *Executors) path(platform execstream.Platform) (string, error) {
	dir := filepath.Dir(e.Self)
	if named := filepath.Join(dir, "muster-executor-"+platform.String()); isFile(named) {
		return named, nil
	}
	if plain := filepath.Join(dir, "muster-executor"); builtFor(plain) == platform {
		return plain, nil
	}
	if platform == ownPlatform() {
		return e.Self, nil
	}
	return "", fmt.Errorf(
		"the node is %s, and there is no executor for it in %s; build one in muster's source, and move it there: %s",
		platform, dir, execstream.BuildCommand(platform))
}

func (e *Executors) binary(platform execstream.Platform) (execstream.Binary, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if binary, ok := e.found[platform]; ok {
		return binary, nil
	}
	path, err := e.path(platform)
	if err != nil {
		return execstream.Binary{}, err
	}
	binary, err := execstream.ReadBinary(path)
	if err != nil {
		return execstream.Binary{}, err
	}
	if e.found == nil {
		e.found = map[execstream.Platform]execstream.Binary{}
	}
	e.found[platform] = binary
	return binary, nil
}

// LinuxExecutors returns the paths of the executors in a directory that enrolled nodes can be upgraded to.
func LinuxExecutors(dir string) map[execstream.Platform]string {
	found := map[execstream.Platform]string{}
	plain := filepath.Join(dir, "muster-executor")
	if platform := builtFor(plain); platform.OS == "linux" {
		found[platform] = plain
	}
	entries, _ := os.ReadDir(dir) // A directory that cannot be read holds none.
	for _, entry := range entries {
		arch, named := strings.CutPrefix(entry.Name(), "muster-executor-linux-")
		if named && !strings.Contains(arch, ".") {
			found[execstream.Platform{OS: "linux", Arch: arch}] = filepath.Join(dir, entry.Name())
		}
	}
	return found
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// builtFor returns the zero platform for anything but a Go program.
func builtFor(path string) (platform execstream.Platform) {
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return platform
	}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "GOOS":
			platform.OS = setting.Value
		case "GOARCH":
			platform.Arch = setting.Value
		}
	}
	return platform
}
