// Package storetest starts PostgreSQL for tests, and has a package's tests run on it as well as on SQLite.
package storetest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// variable holds the URL of the server on which [Database] makes its databases.
const variable = "MUSTER_TEST_POSTGRES"

// nobody runs PostgreSQL when the tests are root, which it refuses to be.
const nobody = 65534

// Postgres is a server of one test's own.
type Postgres struct {
	// URL names its first database.
	URL string

	t        *testing.T
	bin, dir string
	flags    []string
	process  *exec.Cmd
}

func findPrograms(t *testing.T) string {
	t.Helper()
	if testing.Short() {
		t.Skip("not with -short: it needs PostgreSQL")
	}
	var found []string
	// Debian has only its own wrappers on PATH.
	if _, err := exec.LookPath("pg_ctlcluster"); err == nil {
		found, _ = filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	}
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if len(found) == 0 && os.Getenv("CI") == "true" {
		t.Fatal("PostgreSQL is not installed")
	}
	if len(found) == 0 {
		t.Skip("PostgreSQL is not installed")
	}
	initdb, err := filepath.EvalSymlinks(found[len(found)-1])
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Dir(initdb)
}

// Need skips a test, or in CI fails it, unless PostgreSQL is installed.
func Need(t *testing.T) {
	t.Helper()
	findPrograms(t)
}

// Start makes a cluster on loopback, which lasts as long as the test. Settings are further NAME=VALUE pairs.
func Start(t *testing.T, settings ...string) *Postgres {
	t.Helper()
	p := &Postgres{t: t, bin: findPrograms(t)}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	p.check(err)
	port := listener.Addr().(*net.TCPAddr).Port
	p.dir, err = os.MkdirTemp("", "muster-postgres-")
	p.check(errors.Join(err, listener.Close()))
	t.Cleanup(func() {
		p.Stop()
		_ = os.RemoveAll(p.dir)
	})
	if os.Geteuid() == 0 {
		p.check(os.Chown(p.dir, nobody, nobody))
	}
	output, err := p.command("initdb", "--no-sync", "--auth=trust", "--username=muster", "--encoding=UTF8",
		"--locale=C", ".").
		CombinedOutput()
	if err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	// No test crashes the machine, so what a process has written need not reach the disk.
	for _, setting := range append([]string{
		fmt.Sprint("port=", port), "listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off",
		"max_connections=500",
	}, settings...) {
		p.flags = append(p.flags, "-c", setting)
	}
	p.URL = fmt.Sprintf("postgres://muster@127.0.0.1:%d/postgres?sslmode=disable", port)
	p.Resume()
	return p
}

func (p *Postgres) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, program), args...)
	cmd.Dir = p.dir
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

// Resume starts a server that is stopped, and waits until it answers.
func (p *Postgres) Resume() {
	p.t.Helper()
	p.process = p.command("postgres", append([]string{"-D", "."}, p.flags...)...)
	p.check(p.process.Start())
	for deadline := time.Now().Add(time.Minute); execute(p.t, p.URL,
		"SELECT 1") != nil; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatal("PostgreSQL did not start")
		}
	}
}

// Stop ends the server at once, as a crash would.
func (p *Postgres) Stop() {
	if p.process != nil {
		_ = p.process.Process.Signal(syscall.SIGQUIT) // It may have ended.
		_ = p.process.Wait()
		p.process = nil
	}
}

func execute(t *testing.T, url, statement string) error {
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		return err
	}
	_, err = conn.Exec(t.Context(), statement)
	return errors.Join(err, conn.Close(t.Context()))
}

// Dump returns all that a database holds, with its columns of bytes as they are.
func Dump(t *testing.T, url string) string {
	t.Helper()
	cmd := exec.Command(filepath.Join(findPrograms(t), "pg_dump"), "--data-only", url)
	cmd.Env = append(os.Environ(), "PGOPTIONS=-c bytea_output=escape")
	dump, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile(`\\\\(\\\\|[0-3][0-7]{2})`).
		ReplaceAllStringFunc(string(dump), func(escape string) string {
			if code, err := strconv.ParseUint(escape[2:], 8, 8); err == nil {
				return string([]byte{byte(code)})
			}
			return `\`
		})
}

// Restore dumps the first database, and returns the URL of another that has been restored from that.
func (p *Postgres) Restore() string {
	p.t.Helper()
	dump := filepath.Join(p.dir, "dump")
	restored := strings.Replace(p.URL, "/postgres?", "/restored?", 1)
	p.check(p.command("pg_dump", "--format=custom", "--file", dump, p.URL).Run())
	p.check(execute(p.t, p.URL, "CREATE DATABASE restored"))
	p.check(p.command("pg_restore", "--dbname", restored, dump).Run())
	return restored
}

// Repeating reports whether the tests are on their second round, under [Repeat].
func Repeating() bool { return os.Getenv(variable) != "" }

// Database returns the URL of a new database on the second round, and "" for SQLite on the first.
func Database(t *testing.T) string {
	t.Helper()
	if !Repeating() {
		return ""
	}
	name := "test_" + strings.ToLower(rand.Text())
	if err := execute(t, os.Getenv(variable), "CREATE DATABASE "+name); err != nil {
		t.Fatal(err)
	}
	return strings.Replace(os.Getenv(variable), "/postgres?", "/"+name+"?", 1)
}

// OnlySQLite skips the second round of a test that is about the database's file.
func OnlySQLite(t *testing.T) {
	t.Helper()
	if Repeating() {
		t.Skip("it is about SQLite's file")
	}
}

// Repeat runs the package's tests that match a pattern again, on PostgreSQL.
func Repeat(t *testing.T, pattern string, environment ...string) {
	t.Helper()
	if Repeating() {
		t.Skip("this is the second round")
	}
	cmd := exec.Command(os.Args[0], "-test.run="+pattern, "-test.v")
	cmd.Env = append(append(os.Environ(), environment...), variable+"="+Start(t).URL)
	output, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "--- PASS") {
		t.Fatalf("%v\n%s", err, output)
	}
}
