package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"
)

const roundTripTime = 50 * time.Millisecond

// delayed relays a loopback port to another, and holds each piece for half a round trip.
func delayed(target int) (port int, stop func()) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far := must(net.Dial("tcp", fmt.Sprint("127.0.0.1:", target)))
			go delay(near, far)
			go delay(far, near)
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port, func() { _ = listener.Close() }
}

func delay(from, to net.Conn) {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 4096)
	defer close(pieces)
	go func() {
		for p := range pieces {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // The other direction notices.
		}
		_ = to.Close()
	}()
	buffer := make([]byte, 64<<10)
	for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
		pieces <- piece{slices.Clone(buffer[:n]), time.Now().Add(roundTripTime / 2)}
	}
}

const farTasks, farItems = 200, 100

// farHost counts round trips from the end of a first task, so that the login is left out. The peer's time is that of
// a whole run, and so is the one beside it.
func farHost(l *lab) {
	l.writeWorkload(farTasks)
	l.write("loop.yml", fmt.Sprintf(`- hosts: all
  gather_facts: false
  tasks:
    - ping:
    - copy: {content: "{{ item }}", dest: "{{ playbook_dir }}/item{{ item }}"}
      loop: "{{ range(%d) }}"
`, farItems))
	direct, stopSSHD := l.startSSHD()
	defer stopSSHD()
	port, stop := delayed(direct)
	defer stop()
	l.write("known_hosts", fmt.Sprintf("[127.0.0.1]:%d %s", port, must(os.ReadFile(l.path("hostkey.pub")))))
	l.write("far.ini", fmt.Sprintf(
		"far ansible_host=127.0.0.1 ansible_port=%d ansible_ssh_private_key_file=%[2]s/id ansible_ssh_common_args='-o UserKnownHostsFile=%[2]s/known_hosts'\n",
		port, l.dir))
	l.runFar("loop.yml")
	l.runFar("site.yml")

	converged := func() {}
	oneInTwenty := func() { // Each round of the workload has five tasks.
		for round := 2; round < farTasks/5; round += 4 {
			check(os.Remove(l.path(fmt.Sprintf("muster/far/%d/motd", round))))
		}
	}
	nothing := func() { check(os.RemoveAll(l.path("muster"))) }
	for _, state := range []struct {
		name    string
		prepare func()
	}{{"200 converged tasks", converged}, {"one in twenty changing", oneInTwenty}, {"all changing", nothing}} {
		ahead := l.roundTrips(state.prepare, "site.yml") / (farTasks - 1)
		stepwise := l.roundTrips(state.prepare, "site.yml", "--observe-ahead=never") / (farTasks - 1)
		row(state.name, "%.3f round trips a task, and %.3f without observing ahead", ahead, stepwise)
	}
	row("a loop of 100 converged items", "%.1f round trips", l.roundTrips(converged, "loop.yml"))

	peer := l.mitogen("-i", "far.ini", "site.yml")
	if peer == nil {
		row("Mitogen", "left out; install Debian's ansible-mitogen and ansible-core")
		return
	}
	slow := race(1, func() { wantConverged(output(peer)) })[0]
	fast := race(5, func() { wantConverged(l.runFar("site.yml")) })[0]
	row("a whole converged run", "%s", fast)
	row("Mitogen", "%s, %.0fx", slow, slow.over(fast))
}

func (l *lab) runFar(playbook string) string {
	return output(l.command("muster", "run", "-i", "far.ini", playbook))
}

func wantConverged(printed string) {
	if !strings.Contains(printed, "changed=0") {
		check(errors.New("a converged run has changed something"))
	}
}

// roundTrips is the median time of three runs, in those.
func (l *lab) roundTrips(prepare func(), args ...string) float64 {
	var took times
	for range 3 {
		prepare()
		w := l.watch(append([]string{"run", "-i", "far.ini"}, args...)...).until("TASK [").until("TASK [")
		began := time.Now()
		w.until("PLAY RECAP")
		took = append(took, time.Since(began))
		w.end()
	}
	return float64(took.sorted().median()) / float64(roundTripTime)
}
