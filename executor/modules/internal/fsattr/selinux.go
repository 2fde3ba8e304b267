package fsattr

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/proto/module"
)

const (
	labelAttribute = "security.selinux"
	policyDefault  = "_default"
)

// SELinuxEnabled reports whether the kernel runs SELinux, enforcing or not.
func SELinuxEnabled() bool { return unix.Access("/sys/fs/selinux/enforce", unix.F_OK) == nil }

// Label returns the SELinux label of path, or nothing where there is no SELinux.
func Label(path string) string {
	if !SELinuxEnabled() {
		return ""
	}
	label, _ := readExtended(path, labelAttribute) // Not every file system has labels.
	return strings.TrimRight(string(label), "\x00")
}

// policyLabel returns the label that the policy gives to path, if it names one.
func (w Wanted) policyLabel(ctx context.Context, path string) string {
	path, _ = filepath.Abs(path)
	exit, err := w.node.Run(ctx, module.Command{Argv: []string{"matchpathcon", "-n", path}})
	if label := strings.TrimSpace(string(exit.Stdout)); err == nil && exit.Code == 0 && strings.Contains(label, ":") {
		return label
	}
	return ""
}

func (w Wanted) labelParts() [4]string { return [4]string{w.SEUser, w.SERole, w.SEType, w.SELevel} }

// label lays the wanted parts over the label that path has or would have.
func (w Wanted) label(ctx context.Context, path, current string) string {
	wanted := w.labelParts()
	policy := ""
	if slices.Contains(wanted[:], policyDefault) {
		policy = w.policyLabel(ctx, path)
	}
	return overlayLabel(current, policy, wanted)
}

func overlayLabel(current, policy string, wanted [4]string) string {
	parts := strings.SplitN(current, ":", len(wanted))
	defaults := strings.SplitN(policy, ":", len(wanted))
	for i := range parts {
		switch {
		case wanted[i] == policyDefault && policy != "" && i < len(defaults):
			parts[i] = defaults[i]
		case wanted[i] != policyDefault && wanted[i] != "":
			parts[i] = wanted[i]
		}
	}
	return strings.Join(parts, ":")
}

func (w Wanted) compareLabel(ctx context.Context, info Info) (Changes, error) {
	if w.labelParts() == [4]string{} {
		return nil, nil
	}
	current := Label(info.Route())
	if current == "" {
		return nil, nil
	}
	label := w.label(ctx, info.Path, current)
	if label == current || !takesLabels(info) {
		return nil, context.Cause(ctx)
	}
	relabel := func() error { return setLabel(info, label) }
	return Changes{textChange(info.Path, "secontext", current, label, relabel)}, nil
}

// takesLabels is false on NFS, FAT and mounts with context=, which have one label for all their files.
func takesLabels(info Info) bool {
	mounts, _ := os.ReadFile("/proc/self/mountinfo") // Without it, setting the label will tell.
	device := uint64(info.Dev)                       //nolint:unconvert // It is shorter on macOS.
	return mountTakesLabels(string(mounts), fmt.Sprintf("%d:%d", unix.Major(device), unix.Minor(device)))
}

// mountTakesLabels looks for the option seclabel, with which the kernel marks such file systems.
func mountTakesLabels(mountInfo, device string) bool {
	for line := range strings.Lines(mountInfo) {
		if fields := strings.Fields(line); len(fields) > 2 && fields[2] == device {
			return slices.Contains(strings.Split(fields[len(fields)-1], ","), "seclabel")
		}
	}
	return true // A subvolume of Btrfs has a device that no mount shows.
}

// WithPolicyLabel returns a with the label that the policy gives to the path.
func (a Args) WithPolicyLabel() Args {
	a.SEUser = policyDefault
	a.SERole = policyDefault
	a.SEType = policyDefault
	a.SELevel = policyDefault
	return a
}

// RestoreLabel gives something that was just made the policy's label. The kernel gave it that of its directory.
func RestoreLabel(ctx context.Context, node *module.Node, path string) error {
	wanted, err := Args{}.WithPolicyLabel().Resolve(ctx, node)
	if err != nil {
		return err
	}
	return wanted.Apply(ctx, path)
}

func setLabel(info Info, label string) error {
	// NFS and its kin have one label for the whole mount.
	err := unix.Lsetxattr(info.Route(), labelAttribute, []byte(label+"\x00"), 0)
	if err != nil && !errors.Is(err, unix.ENOTSUP) {
		return fmt.Errorf("invalid selinux context %s for %s: %w", label, info.Path, err)
	}
	return nil
}
