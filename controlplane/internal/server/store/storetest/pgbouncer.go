package storetest

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// Pooled starts PgBouncer in session mode before the server, and returns the URL that leads through it.
func (p *Postgres) Pooled() string {
	p.t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer") // Only root has that on PATH.
	}
	if err != nil && os.Getenv("CI") != "true" {
		p.t.Skip("PgBouncer is not installed")
	}
	p.check(err)
	address, err := url.Parse(p.URL)
	p.check(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	p.check(err)
	p.check(listener.Close())
	const settings = `[databases]
* = host=127.0.0.1 port=%s user=muster
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = session
`
	file := filepath.Join(p.dir, "pgbouncer.ini")
	p.check(os.WriteFile(file, fmt.Appendf(nil, settings, address.Port(), listener.Addr().(*net.TCPAddr).Port), 0o644))
	pooler := p.command("", file)
	pooler.Path = program
	p.check(pooler.Start())
	p.t.Cleanup(func() {
		_ = pooler.Process.Kill() // It may have ended.
		_ = pooler.Wait()
	})
	address.Host = listener.Addr().String()
	deadline := time.Now().Add(time.Minute)
	for execute(p.t, address.String(), "SELECT 1") != nil {
		if time.Now().After(deadline) {
			p.t.Fatal("PgBouncer did not start")
		}
		time.Sleep(50 * time.Millisecond)
	}
	return address.String()
}
