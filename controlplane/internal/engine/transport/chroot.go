package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/musterfleet/muster/proto/execstream"
)

func readChroot(v *variables) Target {
	settings := v.host.Settings.Connections.Chroot
	return Target{
		Address:        v.operand(v.host.Name, "ansible_host"),
		Program:        cmp.Or(v.text(settings.Program, "ansible_chroot_exe"), "chroot"),
		CacheDirectory: v.cacheDirectory(),
		anyUser:        v.flag(settings.AnyUser, "ansible_chroot_disable_root_check"),
	}
}

func (p *Pool) dialChroot(ctx context.Context, target Target) (*execstream.Client, error) {
	if os.Geteuid() != 0 && !target.anyUser {
		return nil, errors.New(
			"the connection chroot needs root; if this user may chroot, set ansible_chroot_disable_root_check")
	}
	if info, err := os.Stat(target.Address); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s is not a directory; give the root of the chroot as ansible_host", target.Address)
	}
	// Only root has sbin on its PATH, and not always.
	if _, err := exec.LookPath(target.Program); err != nil && target.Program == "chroot" {
		target.Program = "/usr/sbin/chroot"
	}
	// Other programs, such as arch-chroot, mount /dev themselves.
	_, err := os.Lstat(filepath.Join(target.Address, os.DevNull))
	if err != nil && filepath.Base(target.Program) == "chroot" {
		return nil, fmt.Errorf("%s has no %s, which commands need; make it, or bind /dev there",
			target.Address, os.DevNull)
	}
	return p.launchThrough(ctx, target, []string{target.Address}, nil)
}
