package main

import (
	"fmt"
	"net"
	"os"
	"slices"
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

// farHost times from the end of a first task, so that the login is left out.
func farHost(l *lab) {
	const tasks, items = 200, 100
	l.writeWorkload(tasks)
	l.write("loop.yml", fmt.Sprintf(`- hosts: all
  gather_facts: false
  tasks:
    - ping:
    - copy: {content: "{{ item }}", dest: "{{ playbook_dir }}/item{{ item }}"}
      loop: "{{ range(%d) }}"
`, items))
	direct, stopSSHD := l.startSSHD()
	defer stopSSHD()
	port, stop := delayed(direct)
	defer stop()
	l.write("known_hosts", fmt.Sprintf("[127.0.0.1]:%d %s", port, must(os.ReadFile(l.path("hostkey.pub")))))
	l.write("far.ini", fmt.Sprintf(
		"far ansible_host=127.0.0.1 ansible_port=%d ansible_ssh_private_key_file=%[2]s/id ansible_ssh_common_args='-o UserKnownHostsFile=%[2]s/known_hosts'\n",
		port, l.dir))
	trips := func(playbook string) float64 {
		output(l.command("muster", "run", "-i", "far.ini", playbook))
		var took times
		for range 3 {
			w := l.watch("run", "-i", "far.ini", playbook).until("ok: [")
			began := time.Now()
			w.until("PLAY RECAP")
			took = append(took, time.Since(began))
			w.end()
		}
		return float64(took.sorted().median()) / float64(roundTripTime)
	}
	row("200 converged tasks", "%.2f round trips a task", trips("site.yml")/(tasks-1))
	row("a loop of 100 converged items", "%.1f round trips", trips("loop.yml"))
}
