package sdktest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/musterfleet/muster/plugins/internal/govalue"
	"github.com/musterfleet/muster/plugins/sdk"
)

// Option sets up a [Host].
type Option interface{ apply(*Host) error }

type optionFunc func(*Host) error

func (f optionFunc) apply(h *Host) error { return f(h) }

// Vars are the host's variables and facts. They are data, and not rendered.
type Vars map[string]any

func (v Vars) apply(h *Host) error {
	vars, err := govalue.FromMap(v)
	h.task.Vars.Update(vars)
	return err
}

// Files are the project's files, by their paths from the playbook's directory.
type Files map[string]string

func (f Files) apply(h *Host) error {
	root, err := os.OpenRoot(h.Dir())
	if err != nil {
		return err
	}
	defer root.Close()
	for name, text := range f {
		if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		if err := root.WriteFile(name, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// CheckMode runs as under --check.
func CheckMode() Option {
	return optionFunc(func(h *Host) error { h.task.Check = true; return nil })
}

// DiffMode runs as under --diff.
func DiffMode() Option {
	return optionFunc(func(h *Host) error { h.task.Diff = true; return nil })
}

// With lets calls reach other actions and modules of the plugin by their short
// names. Those modules really run, on this machine.
func With(features ...sdk.Feature) Option {
	return optionFunc(func(h *Host) error { h.siblings = append(h.siblings, features...); return nil })
}

// LocalExecutor really runs, on this machine, the calls that no [Handler]
// answers. The go command builds the executor from the muster that the test's
// module requires, and caches it.
func LocalExecutor() Option {
	return optionFunc(func(h *Host) error {
		source, err := goCommand("", nil, "list", "-m", "-f", "{{.Dir}}", "github.com/musterfleet/muster")
		if err != nil {
			return err
		}
		// It is built in muster's module, since the plugin's go.sum need not cover it, and
		// by `go run`, which keeps the linked binary in the build cache.
		h.task.Executor = filepath.Join(h.t.TempDir(), "muster-executor")
		// With the flags of `muster plugin install`, it shares that cache, wherever the SDK lies.
		environment := []string{"GOWORK=off", "GOFLAGS=", "CGO_ENABLED=0"}
		_, err = goCommand(source, environment, "run", "-trimpath", "-tags=grpcnotrace", "-exec", "cp",
			"./executor/cmd/muster-executor", h.task.Executor)
		return err
	})
}

func goCommand(dir string, environment []string, args ...string) (string, error) {
	var complaint strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = dir, &complaint
	cmd.Env = append(cmd.Environ(), environment...)
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", strings.Join(args, " "), err, &complaint)
	}
	return strings.TrimSpace(string(out)), nil
}
