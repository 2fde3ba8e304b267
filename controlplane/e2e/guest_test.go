package e2e

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

var withGuest = flag.Bool("guest", false, "run the tests that build a Debian system, and boot it under qemu")

const guestData = "testdata/guest"

// guestImage returns the directory that testdata/guest/build has filled. It is built once for each version of that.
func guestImage(t *testing.T) string {
	t.Helper()
	if !*withGuest {
		t.Skip("only with -guest: it builds a Debian system")
	}
	needRoot(t)
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		unavailable(t, "the guest is built on Linux for amd64")
	}
	script := absolute(t, guestData+"/build")
	text, err := os.ReadFile(script)
	if err != nil {
		t.Fatal(err)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	dir := fmt.Sprintf("%s/muster/guest-%.4x", cache, sha256.Sum256(text))
	if _, err := os.Stat(dir + "/disk.img"); err == nil {
		return dir
	}
	needProgram(t, "debootstrap")
	needProgram(t, "mke2fs")
	t.Logf("building %s", dir)
	w := newWorkspace(t, nil)
	w.env = append(os.Environ(), "PATH=/usr/sbin:/sbin:"+os.Getenv("PATH"))
	w.run(0, script, dir)
	return dir
}

func absolute(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.Abs(path)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// serverInGuest is the one address that the guest can reach.
const serverInGuest = "10.0.2.100:7420"

// guest is a booted Debian, in a workspace whose inventory `hosts` names it and whose environment reaches a server.
type guest struct{ *fleetServer }

// bootGuest starts the image under software emulation. Nothing that the guest writes outlasts the test.
func bootGuest(t *testing.T) *guest {
	t.Helper()
	image := guestImage(t)
	qemu := needProgram(t, "qemu-system-x86_64")
	socat := needProgram(t, "socat")
	needProgram(t, "ssh")
	g := &guest{startFleetServer(t)}
	if err := os.CopyFS(g.path("project"), os.DirFS(guestData+"/booted")); err != nil {
		t.Fatal(err)
	}
	sshd := heldAddress(t)
	host, port, _ := strings.Cut(sshd, ":")
	g.write("ssh_config", fmt.Sprintf("HostName %s\nPort %s\nUser admin\nIdentityFile %s/key\n"+
		"StrictHostKeyChecking accept-new\nUserKnownHostsFile %s\n", host, port, image, g.path("known_hosts")))
	g.write("hosts", fmt.Sprintf("guest ansible_ssh_common_args='-F %s' ansible_timeout=300 ansible_pipelining=true "+
		"ansible_python_interpreter=/usr/bin/python3\n", g.path("ssh_config")))
	// A rollout's worker is another user, who can read neither ssh_config nor the key that it names.
	g.write("project/hosts", fmt.Sprintf("guest ansible_host=%s ansible_port=%s ansible_user=admin ansible_timeout=300 "+
		"ansible_ssh_common_args='-F /dev/null -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null'\n", host, port))
	// qemu's own forwarding to a port carries only one connection, so each gets a relay.
	network := fmt.Sprintf("user,model=virtio-net-pci,restrict=on,hostfwd=tcp:%s-:22,guestfwd=tcp:%s-cmd:%s - TCP:%s",
		sshd, serverInGuest, socat, g.address)
	startLogged(g.workspace, "console.log", g.command(qemu,
		"-accel", "tcg", "-smp", "1", "-m", "1536", "-nodefaults", "-display", "none", "-serial", "stdio",
		"-kernel", image+"/kernel", "-initrd", image+"/initrd",
		"-append", "root=/dev/vda rw console=ttyS0 security=selinux audit=0 mitigations=off no_timer_check quiet "+
			"systemd.default_timeout_start_sec=600",
		"-drive", "file="+image+"/disk.img,format=raw,if=virtio,snapshot=on",
		"-device", "virtio-rng-pci", "-nic", network))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the guest's console:\n%s\nthe server's log:\n%s", g.read("console.log"), g.read("server.log"))
		}
	})
	g.await("the guest has booted", func() bool {
		ssh := g.command("ssh", "-F", "ssh_config", "-o", "ConnectTimeout=300", "guest", "test ! -e /run/nologin")
		return ssh.Run() == nil
	})
	return g
}

// await is as patient as an emulated machine needs on a busy one.
func (g *guest) await(what string, holds func() bool) {
	g.t.Helper()
	for deadline := time.Now().Add(30 * time.Minute); !holds(); time.Sleep(2 * time.Second) {
		if time.Now().After(deadline) {
			g.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// step runs a subtest on the guest. The steps share it, since a boot takes long, so each tidies up after itself.
func (g *guest) step(name string, run func(*guest)) {
	g.t.Run(name, func(t *testing.T) {
		w := *g.workspace
		w.t = t
		server := *g.fleetServer
		server.workspace = &w
		run(&guest{&server})
	})
}

// sh runs a script on the guest as root, by ssh alone.
func (g *guest) sh(script string) string {
	g.t.Helper()
	ssh := g.command("ssh", "-F", "ssh_config", "guest", "sudo sh -e")
	ssh.Stdin = strings.NewReader(script)
	output, err := ssh.CombinedOutput()
	if err != nil {
		g.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}
