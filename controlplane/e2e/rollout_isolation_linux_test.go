package e2e

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// onServer is a playbook that runs a script of its project on the server's machine.
func onServer(script string) string {
	return "- hosts: all\n  gather_facts: false\n  tasks:\n    - debug: {msg: \"{{ lookup('pipe', 'sh " + script +
		" 2>&1') }}\"}\n"
}

// commandLines returns those of all the machine's processes.
func commandLines() (all string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		line, _ := os.ReadFile(path) // It may have ended.
		all += string(line) + "\n"
	}
	return all
}

// keepsSecrets leaves its mark wherever a run can, and a process that would outlive it.
const keepsSecrets = `
test ! -e /tmp/$NAME || echo kept > $OUT/resumed
for dir in . ~ $TMPDIR /tmp /var/tmp /dev/shm /run/lock; do echo MARK > $dir/$NAME; chmod 644 $dir/$NAME; done
SECRET=MARK setsid sh -c 'sleep 600; : MARK' >/dev/null 2>&1 &
echo "dirs='$PWD $HOME $TMPDIR' agent=$SSH_AUTH_SOCK uid=$(id -u)" > $OUT/.where
ssh-add -l > $OUT/own-keys
ssh -G example.invalid | grep '^user ' > $OUT/ssh
mv -f $OUT/.where $OUT/where
until test -e $OUT/go; do sleep 0.05; done
`

const pries = `
. $OUT/where
test $uid != $(id -u) && echo "another user"
for dir in $dirs /tmp /var/tmp /dev/shm /run/lock; do cat $dir/$NAME 2>/dev/null; done
ls ../..
cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ | tr '\0' ' '
SSH_AUTH_SOCK=$agent ssh-add -l
echo mine > /tmp/$NAME && echo "a file of the same name"
`

func TestTwoTeamsRunsAtOnceLearnNothingOfEachOther(t *testing.T) {
	t.Parallel()
	needRoot(t)
	needProgram(t, "ssh-keygen")
	mark := rand.Text()
	fill := strings.NewReplacer("MARK", mark, "$NAME", "muster-test-"+rand.Text())
	f := newRolloutFleet(t, "a b", map[string]string{
		"red/site.yml":  onServer("keep.sh"),
		"red/keep.sh":   fill.Replace(keepsSecrets),
		"blue/site.yml": onServer("pry.sh"),
		"blue/pry.sh":   fill.Replace(pries),
	})
	red := f.inTeam("red", "a")
	blue := f.inTeam("blue", "b")
	f.state.run(0, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "id")
	id := f.start("red/site.yml", "--project", "red", "--private-key", f.state.path("id"), red)
	eventually(t, "the first run has left its marks", func() bool { return f.out("where") != "" })
	wantAll(t, f.out("own-keys"), "ED25519")
	f.wantOut("ssh", "user muster-run")
	wantAll(t, commandLines(), mark)

	log := f.rollout(0, "start", "blue/site.yml", "--project", "blue", "--follow", blue)
	wantAll(t, log, "another user", "a file of the same name", "rollout-worker", "Error connecting to agent")
	wantNone(t, log, mark, id, "ED25519", "keep.sh", "--data", "SERVER_ONLY")

	// Nothing of a run outlives its server, and the next worker finds the run's files.
	killAndWait(f.server)
	eventually(t, "the run's processes have gone", func() bool { return !strings.Contains(commandLines(), mark) })
	f.put("go", "")
	f.startServer()
	f.await(id, "succeeded")
	f.wantOut("resumed", "kept")
	wantNone(t, commandLines(), mark)
	for _, dir := range []string{"/tmp", "/var/tmp", "/dev/shm", "/run/lock"} {
		if _, err := os.Stat(fill.Replace(dir + "/$NAME")); err == nil {
			t.Errorf("a run has written to the machine's %s", dir)
		}
	}
}

func TestARunThatPassesALimitFailsAndSaysWhich(t *testing.T) {
	t.Parallel()
	needRoot(t)
	f := newRolloutFleet(t, "a", map[string]string{
		"memory.yml":    onServer("memory.sh"),
		"memory.sh":     "for i in 1 2 3; do dd if=/dev/zero bs=200M count=1 | sleep 600 & done; wait",
		"shm.yml":       onServer("shm.sh"),
		"shm.sh":        "head -c 600M /dev/zero > /dev/shm/large; sleep 600",
		"processes.yml": onServer("processes.sh"),
		"processes.sh":  "echo began >> $OUT/began; for i in $(seq 200); do sleep 600 & done; wait",
		"site.yml":      webPlay + noteTask("one"),
	}, "--run-memory", "512MiB", "--run-processes", "100")
	wantAll(t, f.await(f.start("memory.yml"), "failed").GetReason(), "more than 512 MiB of memory", "--run-memory")
	wantAll(t, f.await(f.start("shm.yml"), "failed").GetReason(), "more than 512 MiB of memory")
	wantAll(t, f.await(f.start("processes.yml"), "failed").GetReason(), "more than 100 processes", "--run-processes")
	f.wantOut("began", "began")
	f.succeed("site.yml")
	wantAll(t, f.run(2, "muster", "server", "--run-memory", "512"), "such as 512MiB")
}

// startServerUnder starts the server by way of another command.
func (f *rolloutFleet) startServerUnder(wrapper ...string) {
	f.t.Helper()
	killAndWait(f.server)
	starts := strings.Count(f.state.read("server.log"), "msg=listening")
	cmd := f.state.command(wrapper[0], append(wrapper[1:], f.server.Args...)...)
	cmd.Env = f.server.Env
	f.server = f.background(cmd, "server.log")
	eventually(f.t, "the server listens",
		func() bool { return strings.Count(f.state.read("server.log"), "msg=listening") > starts })
}

func TestTheProjectUserServesOnlyRunsOfNoTeam(t *testing.T) {
	t.Parallel()
	needRoot(t)
	f := newRolloutFleet(t, "a", map[string]string{
		"site.yml": onServer("who.sh"),
		"who.sh":   "id; cat $OUT/../home/known_hosts; echo home=$HOME",
	})
	home := f.shared + "/home"
	err := errors.Join(os.Mkdir(home, 0o755), os.WriteFile(home+"/known_hosts", []byte("a known host"), 0o644),
		os.Chown(home, 4242, 4242))
	if err != nil {
		t.Fatal(err)
	}
	// Only the server's own namespace has the account.
	f.state.write("passwd", "root:x:0:0::/root:/bin/sh\ndeploy:x:4242:4242::"+home+":/bin/sh\n")
	f.state.write("group", "root:x:0:\ndeploy:x:4242:\nrelease:x:4243:deploy\n")
	f.startServerUnder(needProgram(t, "unshare"), "--mount", "sh", "-ec",
		`mount --bind passwd /etc/passwd; mount --bind group /etc/group; exec "$@" --project-user deploy`, "sh")

	wantAll(t, f.rollout(0, "start", "site.yml", "--follow"), "4242(deploy)", "4243(release)", "a known host",
		"home="+home)
	log := f.rollout(0, "start", "site.yml", "--follow", f.inTeam("red", "a"))
	wantAll(t, log, "(muster-run)", ".muster-home")
	wantNone(t, log, "(deploy)", "(release)", "a known host")
}

func TestWithoutNamespacesATeamsRunIsRefused(t *testing.T) {
	t.Parallel()
	needRoot(t)
	f := newRolloutFleet(t, "a", map[string]string{
		"site.yml": onServer("who.sh"), "who.sh": "id -un >> $OUT/who", "slow.yml": webPlay + blockedTask,
	})
	red := f.inTeam("red", "a")
	running := f.start("slow.yml", red)
	f.awaitOut("a", "began")
	f.startServerUnder(needProgram(t, "setpriv"), "--bounding-set", "-sys_admin")
	wantAll(t, f.rollout(4, "start", "site.yml", red), "a team's run may not start", "CAP_SYS_ADMIN")
	wantAll(t, f.await(running, "failed").GetReason(), "a team's run may not start")
	f.put("go", "")
	f.succeed("site.yml")
	f.wantOut("who", "nobody")
	wantAll(t, f.state.read("server.log"), "is not kept from other runs")
}

// inTeam makes a team, and returns the flag with which its operator calls.
func (f *rolloutFleet) inTeam(name, nodes string) string {
	f.t.Helper()
	f.run(0, "muster", "team", "create", name, "--nodes", nodes)
	return "--token=" + strings.TrimSpace(f.run(0, "muster", "token", "create", name, "--role", "operator", "--team", name))
}
