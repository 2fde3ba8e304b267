package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

// The playbooks of testdata/guest/booted check their own results, against what the system's tools then show.
func TestGuestBooted(t *testing.T) {
	g := bootGuest(t)
	g.step("ssh/selinux", func(g *guest) { g.overSSH("selinux.yml") })
	g.step("ansible/selinux", func(g *guest) {
		g.run(0, needAnsible(g.t)+"/ansible-playbook", "-i", "hosts", "--become", "project/selinux.yml")
	})
	// From here on SELinux enforces, and does so from the start of each boot.
	g.run(0, "muster", "exec", "guest", "-i", "hosts", "-b", "-m", "selinux", "-a", "policy=default state=enforcing")
	for _, name := range []string{"system", "labels", "policy", "nfs", "firewalls"} {
		g.step("ssh/"+name, func(g *guest) { g.overSSH(name + ".yml") })
	}
	g.step("ssh/reboot", func(g *guest) {
		g.rebootIn("--inventory", "project/hosts", "--private-key", guestImage(g.t)+"/key", "--become")
	})

	g.step("bootstrap", func(g *guest) {
		bootstrap := []string{"node", "bootstrap", "-i", "hosts", "--become", "--advertise", serverInGuest}
		wantAll(g.t, g.run(0, "muster", bootstrap...), "failed=0")
		g.awaitEnrolled()
		wantAll(g.t, g.run(0, "muster", bootstrap...), "changed=0")
		g.wantOutput("systemctl is-enabled muster-executor; getenforce", "enabled\nEnforcing")
		g.wantOutput("ps -o label= -C muster-executor | cut -d : -f 3 | sort -u", "unconfined_t")
	})
	for _, name := range []string{"system", "labels", "selinux"} {
		g.step("enrolled/"+name, func(g *guest) { g.rollOut(name + ".yml") })
	}
	g.step("enrolled/upgrade", (*guest).upgrade)
	g.step("enrolled/reboot", func(g *guest) { g.rebootIn() })
}

func (g *guest) overSSH(playbook string) {
	g.t.Helper()
	g.wantConverged(g.run(0, "muster", "run", "-i", "hosts", "--become", "project/"+playbook))
}

func (g *guest) rollOut(playbook string, flags ...string) {
	g.t.Helper()
	start := []string{"rollout", "start", "project/" + playbook, "--follow", "--grace", "30m"}
	g.wantConverged(g.run(0, "muster", append(start, flags...)...))
}

// wantConverged guards against a run that succeeded by matching no host.
func (g *guest) wantConverged(output string) {
	g.t.Helper()
	if !strings.Contains(output, "changed: [guest]") {
		g.t.Errorf("nothing was changed on the guest:\n%s", output)
	}
}

func (g *guest) wantOutput(script, want string) {
	g.t.Helper()
	if got := g.sh(script); got != want {
		g.t.Errorf("%s printed %q, want %q", script, got, want)
	}
}

func (g *guest) awaitEnrolled() {
	g.t.Helper()
	g.await("the guest is connected", func() bool {
		return regexp.MustCompile(`(?m)^guest +connected`).MatchString(g.run(0, "muster", "node", "list"))
	})
}

// rebootIn has a rollout reboot the guest between two tasks, each of which must run once and in its own boot.
func (g *guest) rebootIn(flags ...string) {
	const bootID = "cat /proc/sys/kernel/random/boot_id"
	before := g.sh("rm -f /var/tmp/boots; " + bootID)
	g.rollOut("reboot.yml", flags...)
	after := g.sh(bootID)
	if after == before {
		g.t.Error("the guest did not reboot")
	}
	g.wantOutput("cat /var/tmp/boots", fmt.Sprintf("before %s\nafter %s\nhandler %[2]s", before, after))
}

// upgrade replaces the executor under systemd, and then offers one that fails only once it has been swapped in.
func (g *guest) upgrade() {
	current, err := os.ReadFile(binDir + "/muster-executor")
	if err != nil {
		g.t.Fatal(err)
	}
	const (
		offered = "offered/muster-executor-linux-amd64"
		running = "sha256sum </proc/$(systemctl show --property MainPID --value muster-executor)/exe"
	)
	newer := string(current) + "the next release"
	want := fmt.Sprintf("%x  -", sha256.Sum256([]byte(newer)))
	g.write(offered, newer)
	g.wantConverged(g.run(0, "muster", "node", "upgrade", "--executors", "offered", "--follow"))
	g.wantOutput(running, want)
	g.wantOutput("restorecon -n -v /usr/local/bin/muster-executor", "")

	g.sh("cp /usr/local/bin/muster-executor /usr/local/bin/working")
	g.write(offered, "#!/bin/sh\n[ $1 = agent ] && exit 7\nexec /usr/local/bin/working \"$@\"\n")
	output, _ := g.command("muster", "node", "upgrade", "--executors", "offered", "--follow").CombinedOutput()
	wantAll(g.t, string(output), "the old executor was put back")
	g.awaitEnrolled()
	g.wantOutput(running, want)
	g.wantOutput("restorecon -n -v /usr/local/bin/muster-executor", "")
}
