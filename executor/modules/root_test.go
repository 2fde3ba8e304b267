package modules_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// rootVariable tells a child of the test binary where its throwaway root is.
const rootVariable = "MUSTER_TEST_ROOT"

var baseRoot = flag.String("root", "/", "lay the throwaway roots over this directory, which holds another system")

// overlayScript lays a writable layer, which dies with the namespace, over the root $1.
const overlayScript = `
mount -t tmpfs layers "$0" && cd "$0" && mkdir upper work root
mount -t overlay root -o "lowerdir=$1,upperdir=upper,workdir=work" root && shift
mount --rbind /dev root/dev && mount -t proc proc root/proc && mount -t tmpfs run root/run
mkdir root/.changes && mount --bind upper root/.changes
exec "$@"`

func inRoot() bool { return os.Getenv(rootVariable) != "" }

func enterRoot() {
	if !inRoot() {
		return
	}
	if err := syscall.Chroot(filepath.Join(os.Getenv(rootVariable), "root")); err != nil {
		panic(err)
	}
	if err := os.Chdir("/"); err != nil {
		panic(err)
	}
}

// movedToRoot runs the test again in a throwaway root with its own processes, network and
// host name, unless this is that run. The programs are those that the test needs.
// The flags are for that run.
func movedToRoot(t *testing.T, programs string, flags ...string) bool {
	t.Helper()
	if inRoot() {
		return false
	}
	need(t, runtime.GOOS == "linux" && os.Geteuid() == 0, "root on Linux")
	needPrograms(t, programs+" unshare")
	t.Parallel()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	only := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := exec.Command("unshare", "--mount", "--pid", "--net", "--uts", "--ipc", "--kill-child", "sh", "-ec",
		overlayScript, dir, *baseRoot, self, "-test.v", "-test.run", only)
	cmd.Args = append(cmd.Args, flags...)
	cmd.Env = []string{rootVariable + "=" + dir, "HOME=/root", "PATH=/stand-ins:/usr/sbin:/usr/bin:/sbin:/bin"}
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Fatalf("in a throwaway root: %v\n%s", err, out)
	}
	if len(flags) > 0 {
		t.Logf("in a throwaway root:\n%s", out)
	}
	return true
}

// systemState describes all that has changed in a throwaway root, but for caches and logs.
func (s *sandbox) systemState() string {
	if !inRoot() {
		return ""
	}
	return s.sh(
		`cd /.changes; find etc home usr opt srv sys var/spool var/lib/dpkg/status ! -type d -printf '%p %m %U %G %T@\n' 2>/dev/null || :
		cksum /var/cache/debconf/config.dat 2>/dev/null || :
		cat /proc/sys/kernel/hostname /proc/sys/net/ipv4/ip_forward /proc/mounts; iptables -S 2>/dev/null || :`,
	)
}

// standIn is a script that puts a program on the PATH of a throwaway root.
func standIn(name, script string) string {
	return fmt.Sprintf(
		"mkdir -p /stand-ins; cat >/stand-ins/%[1]s <<'END'\n#!/bin/sh\n%s\nEND\nchmod +x /stand-ins/%[1]s\n", name,
		script)
}
