package e2e

import (
	"path/filepath"
	"runtime"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/release"
)

// installed runs in a mount namespace whose /usr, /etc and /var are overlays, so that dpkg changes nothing else.
const installed = `
mount -t tmpfs tmpfs /mnt; mount -t tmpfs tmpfs /run
for dir in usr etc var; do
  mkdir /mnt/$dir /mnt/$dir.work
  mount -t overlay -o lowerdir=/$dir,upperdir=/mnt/$dir,workdir=/mnt/$dir.work overlay /$dir
done
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
dpkg --install one/*.deb
systemd-analyze verify muster-server.service muster-executor.service
cp -r /usr/share/muster/examples/quickstart /mnt/quickstart
cd /mnt
muster verify quickstart/site.yml
muster exec localhost -m shell -a 'readlink /proc/$PPID/exe'
mkdir /mnt/bin; printf '#!/bin/sh\necho "$group: systemctl $*"\n' | install /dev/stdin /mnt/bin/systemctl
for group in ssh muster-executor; do
  group=$group PATH=/mnt/bin:$PATH unshare --mount sh -ec '
    mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /proc; mkdir -p /run/systemd/system /proc/self
    echo 0::/system.slice/$group.service >/proc/self/cgroup
    /var/lib/dpkg/info/muster-executor.postinst configure; /var/lib/dpkg/info/muster-executor.prerm remove'
done
touch /usr/bin/muster-executor.previous
dpkg --purge muster muster-executor
test ! -e /usr/bin/muster
test ! -e /usr/bin/muster-executor.previous
`

// Building six binaries takes minutes, so this packs the two that the tests have.
func TestAReleaseIsReproducibleAndItsPackageRunsTheQuickstart(t *testing.T) {
	t.Parallel()
	needRoot(t)
	needProgram(t, "dpkg-deb")
	needProgram(t, "systemd-analyze")
	script, _ := filepath.Abs(repository + "/.ci/release")
	w := newWorkspace(t, map[string]string{"bin/.keep": ""})
	for _, program := range []string{"muster", "muster-executor"} {
		w.run(0, "cp", filepath.Join(binDir, program), "bin/"+program+"-linux-"+runtime.GOARCH)
	}
	sums := w.run(0, script, "one", "bin")
	if again := w.run(0, "sh", "-c", `touch bin/*; umask 077; TZ=Asia/Tokyo "$0" two bin`, script); again != sums {
		t.Errorf("the first release has\n%s, and the second\n%s", sums, again)
	}
	name := "muster_" + release.Version + "_linux_" + runtime.GOARCH
	wantAll(
		t,
		w.run(0, "sh", "-ec",
			"cd one; sha256sum --check SHA256SUMS; tar -xf "+name+".tar.gz; "+name+"/muster --version"),
		".deb: OK",
		"muster version "+release.Version,
	)
	output := w.run(0, needProgram(t, "unshare"), "--mount", "sh", "-ec", installed)
	wantAll(t, output, "5/5 resources updated", "0/4 resources updated", "/usr/lib/muster/muster-executor-linux-")
	// An executor whose own task runs dpkg must be left running.
	wantAll(t, output, "ssh: systemctl try-restart", "ssh: systemctl stop", "muster-executor: systemctl disable")
	wantNone(t, output, "muster-executor: systemctl try-restart", "muster-executor: systemctl stop")
}
