package pull

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
)

func (f *pullFlags) pull(ctx context.Context, app *command.App, playbooks []string) error {
	if f.sleep > 0 {
		if err := actions.Sleep(ctx, rand.N(time.Duration(f.sleep)*time.Second)); err != nil {
			return err
		}
	}
	names, err := ownNames(ctx)
	if err != nil {
		return err
	}
	dir, err := f.directory(names[0])
	if err != nil {
		return err
	}
	changed, err := f.checkOut(ctx, app, dir)
	switch {
	case err != nil && (!f.force || ctx.Err() != nil):
		return err
	case err != nil:
		const warning = "the checkout could not be updated, so the playbooks run as they are"
		app.Sink.Emit(event.Message{Level: event.Warning, Text: app.Secrets.Text(warning)})
	case f.onlyIfChanged && !changed:
		return app.Print("Repository has not changed, quitting.\n")
	}
	if len(playbooks) == 0 {
		playbook, err := choosePlaybook(dir, names)
		if err != nil {
			return err
		}
		playbooks = []string{playbook}
	}
	// Of a flag that is given twice, the later counts.
	usual := []string{"run", "--connection=local", "--limit=" + ownPattern(names)}
	err = muster(ctx, app, dir, slices.Concat(usual, f.runArguments(), []string{"--"}, playbooks))
	// With --force, the directory may be anything.
	if _, noCheckout := os.Stat(filepath.Join(dir, ".git")); f.purge && noCheckout == nil {
		return cmp.Or(err, os.RemoveAll(dir))
	}
	return err
}

// ownNames returns those of this machine, the fully qualified one first and the short one second.
func ownNames(ctx context.Context) ([]string, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	full := host
	addresses, _ := net.DefaultResolver.LookupHost(ctx, host) // A machine need not be in DNS.
	if len(addresses) > 0 {
		names, _ := net.DefaultResolver.LookupAddr(ctx, addresses[0])
		for _, name := range slices.Backward(names) {
			if name = strings.TrimSuffix(name, "."); strings.Contains(name, ".") {
				full = name
			}
		}
	}
	short := func(name string) string { return strings.Split(name, ".")[0] }
	return []string{full, short(full), host, short(host)}, nil
}

// ownPattern matches all that an inventory may call this machine. As one expression, it raises no warning for each name
// that the inventory lacks; localhost stands apart, since it exists without being listed.
func ownPattern(names []string) string {
	alternatives := strings.Join(append(slices.Clip(names), "localhost", "127.0.0.1"), "|")
	return "localhost,~^(" + strings.ReplaceAll(alternatives, ".", `\.`) + ")$"
}

func choosePlaybook(dir string, names []string) (string, error) {
	candidates := slices.Compact([]string{names[0] + ".yml", names[1] + ".yml", "local.yml"})
	for _, name := range candidates {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return name, nil
		}
	}
	return "", fmt.Errorf("the repository has none of %s; name a playbook", strings.Join(candidates, ", "))
}

// muster runs a command in a process of its own, which reads the ansible.cfg of its own directory.
func muster(ctx context.Context, app *command.App, dir string, args []string) error {
	cmd := exec.CommandContext(ctx, app.Linked.Self, args...)
	cmd.Args[0] = "muster" // The file may have one of Ansible's names.
	cmd.Dir = dir
	cmd.Stdin = app.Stdin
	cmd.Stdout = app.Stdout
	cmd.Stderr = app.Stderr
	cmd.Cancel = func() error {
		// Ctrl-C has reached it already, and a second signal would cut short its orderly end.
		if strings.Contains(context.Cause(ctx).Error(), os.Interrupt.String()) {
			return nil
		}
		return cmd.Process.Signal(syscall.SIGTERM)
	}
	err := cmd.Run()
	if ended, ok := errors.AsType[*exec.ExitError](err); ok {
		return command.Exit(max(ended.ExitCode(), command.ExitError), nil) // It has said why.
	}
	return err
}
