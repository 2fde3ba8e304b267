package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/musterfleet/muster/controlplane/internal/server/store/storetest"
	"github.com/musterfleet/muster/proto/enrolment"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// rolloutFleet is a real server with real executors. Its workspace is the project.
type rolloutFleet struct {
	*workspace
	// state holds the data directory, the logs and the nodes' identities.
	state *workspace
	// shared is open to every user. Playbooks know its subdirectory out as $OUT.
	shared           string
	address, metrics string
	// database is empty for SQLite.
	database   string
	flags      []string
	credential *syscall.Credential
	server     *exec.Cmd
	executors  map[string]*exec.Cmd
	// wires lies between the executors and the server.
	wires *cuttableProxy
	api   apiv1.RolloutServiceClient
}

// heldAddress reserves a port for the whole test, so that no other takes it while
// the server is down. A socket that is bound and never listens does not hinder one that does.
func heldAddress(t *testing.T) string {
	t.Helper()
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	syscall.CloseOnExec(fd)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	err = errors.Join(syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1),
		syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, nameErr := syscall.Getsockname(fd)
	if err := errors.Join(err, nameErr); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("127.0.0.1:%d", bound.(*syscall.SockaddrInet4).Port)
}

func sharedDirectory(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "muster-test-")
	err = errors.Join(err, os.Chmod(dir, 0o777), os.Mkdir(dir+"/out", 0o777), os.Chmod(dir+"/out", 0o777))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// quickRollouts are the tests with a fleet that the quick suite runs, as a sign that rollouts work at all.
var quickRollouts = []string{
	"TestRolloutKeepsPlaysInOrder",
	"TestRolloutRunsARunOnceTaskOnce",
	"TestRolloutRetryRunsOnlyWhatFailedAndTheHandlersOwed",
	"TestAFailedCanaryStopsARolloutWhateverItsBudget",
	"TestARollbackNamesTheHostsThatItLeftAndKeepsTheFirstCause",
}

// prepareRolloutFleet starts nothing.
func prepareRolloutFleet(t *testing.T, files map[string]string) *rolloutFleet {
	t.Helper()
	if !slices.Contains(quickRollouts, t.Name()) {
		heavy(t, "it starts a server with nodes")
	}
	f := &rolloutFleet{
		workspace: newWorkspace(t, nil),
		state:     newWorkspace(t, nil),
		shared:    sharedDirectory(t),
		database:  storetest.Database(t),
		address:   heldAddress(t),
		metrics:   heldAddress(t),
		executors: map[string]*exec.Cmd{},
	}
	for name, content := range files {
		f.write(name, strings.NewReplacer("$OUT", f.shared+"/out", "$DATA", f.data()).Replace(content))
	}
	t.Cleanup(func() {
		for _, executor := range f.executors {
			killAndWait(executor)
		}
		killAndWait(f.server)
		if t.Failed() {
			t.Logf("the server's log:\n%s", f.state.read("server.log"))
		}
	})
	return f
}

func newRolloutFleet(t *testing.T, nodes string, files map[string]string, flags ...string) *rolloutFleet {
	t.Helper()
	f := prepareRolloutFleet(t, files)
	f.flags = flags
	f.open(nodes)
	return f
}

func (f *rolloutFleet) data() string { return f.shared + "/data" }

func (f *rolloutFleet) open(nodes string) {
	f.t.Helper()
	f.startServer()
	token := regexp.MustCompile(`MUSTER_TOKEN=(\S+)`).FindStringSubmatch(f.state.read("server.log"))[1]
	f.env = append(f.env, "MUSTER_SERVER="+f.address, "MUSTER_TOKEN="+token)
	authority, err := enrolment.APIToken.Authority(token)
	if err != nil {
		f.t.Fatal(err)
	}
	conn, err := enrolment.DialServer(
		f.address,
		authority.ClientTLS(time.Now),
		grpc.WithPerRPCCredentials(enrolment.Bearer(token)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{
				BaseDelay:  10 * time.Millisecond,
				Multiplier: 1,
				MaxDelay:   10 * time.Millisecond,
			},
			MinConnectTimeout: time.Minute,
		}),
	)
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = conn.Close() })
	f.api, f.wires = apiv1.NewRolloutServiceClient(conn), newCuttableProxy(f.t, f.address)
	join := strings.TrimSpace(
		f.run(0, "muster", "node", "token", "--uses", "100", "--group", "web", "--label", "zone=eu-1"))
	for name := range strings.FieldsSeq(nodes) {
		f.state.run(0, "muster-executor", "join", "--enrol-only", "--server", f.wires.address, "--data", name, "--name",
			name, "--token", join)
		f.startExecutor(name)
	}
	f.awaitMetric(fmt.Sprint("muster_nodes_connected ", len(f.executors)))
}

func (f *rolloutFleet) background(cmd *exec.Cmd, log string) *exec.Cmd {
	f.t.Helper()
	file, err := os.OpenFile(f.state.path(log), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err == nil {
		defer file.Close()
		cmd.Stdout, cmd.Stderr = file, file
		err = cmd.Start()
	}
	if err != nil {
		f.t.Fatal(err)
	}
	return cmd
}

func (f *rolloutFleet) startServer() {
	f.t.Helper()
	starts := strings.Count(f.state.read("server.log"), "msg=listening")
	cmd := f.state.command(
		"muster",
		append(
			[]string{
				"server",
				"--data",
				f.data(),
				"--work-dir",
				f.shared,
				"--listen",
				f.address,
				"--metrics-listen",
				f.metrics,
			},
			f.flags...)...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = f.shared, append(cmd.Env, "SERVER_ONLY=for-the-server-alone",
		"MUSTER_DATABASE="+f.database), &syscall.SysProcAttr{
		Credential: f.credential,
	}
	f.server = f.background(cmd, "server.log")
	eventually(f.t, "the server listens",
		func() bool { return strings.Count(f.state.read("server.log"), "msg=listening") > starts })
}

func (f *rolloutFleet) startExecutor(name string) {
	f.executors[name] = f.background(f.state.command("muster-executor", "agent", "--data", name), "executors.log")
}

func killAndWait(cmd *exec.Cmd) {
	if cmd != nil && cmd.ProcessState == nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
}

// rollout runs a subcommand of muster rollout, which must exit with code.
func (f *rolloutFleet) rollout(code int, args ...string) string {
	f.t.Helper()
	return f.run(code, "muster", append([]string{"rollout"}, args...)...)
}

func (f *rolloutFleet) start(args ...string) string {
	f.t.Helper()
	output := strings.TrimSpace(f.rollout(0, append([]string{"start"}, args...)...))
	return output[strings.LastIndex(output, "\n")+1:] // Warnings come before the id.
}

func (f *rolloutFleet) get(id string) *apiv1.Rollout {
	reply, _ := f.api.GetRollout(f.t.Context(), &apiv1.GetRolloutRequest{Id: id}) // The server may be down.
	return reply.GetRollout()
}

// await waits for a state, and fails at once if the rollout ends in another.
func (f *rolloutFleet) await(id, state string) (r *apiv1.Rollout) {
	f.t.Helper()
	eventually(f.t, "rollout "+id+" is "+state, func() bool {
		r = f.get(id)
		reached := r.GetState().String() == "ROLLOUT_STATE_"+strings.ToUpper(state)
		if !reached && r.GetFinished() != nil {
			f.t.Fatalf("want the state %s:\n%s\n%s", state, f.rollout(0, "show", id), f.rollout(0, "logs", id))
		}
		return reached
	})
	return r
}

func (f *rolloutFleet) hosts(id string) []*apiv1.RolloutHost {
	f.t.Helper()
	reply, err := f.api.ListRolloutHosts(f.t.Context(), &apiv1.ListRolloutHostsRequest{Id: id}, grpc.WaitForReady(true))
	if err != nil {
		f.t.Fatal(err)
	}
	return reply.GetHosts()
}

// wantHosts takes a list such as "a:succeeded b:held".
func (f *rolloutFleet) wantHosts(id, want string) {
	f.t.Helper()
	var got []string
	for _, host := range f.hosts(id) {
		got = append(got,
			host.GetName()+":"+strings.ToLower(strings.TrimPrefix(host.GetState().String(), "HOST_STATE_")))
	}
	if strings.Join(got, " ") != want {
		f.t.Errorf("want the hosts %s, got %s\n%s", want, got, f.rollout(0, "logs", id))
	}
}

// out returns the words of a file that tasks wrote.
func (f *rolloutFleet) out(name string) string {
	data, _ := os.ReadFile(f.shared + "/out/" + name)
	return strings.Join(strings.Fields(string(data)), " ")
}

func (f *rolloutFleet) wantOut(name, want string) {
	f.t.Helper()
	if got := f.out(name); got != want {
		f.t.Errorf("%s: want %q, got %q", name, want, got)
	}
}

func (f *rolloutFleet) awaitOut(name, want string) {
	f.t.Helper()
	eventually(f.t, name+" holds "+want, func() bool { return f.out(name) == want })
}

func (f *rolloutFleet) put(name, content string) {
	f.t.Helper()
	if err := os.WriteFile(f.shared+"/out/"+name, []byte(content), 0o644); err != nil {
		f.t.Fatal(err)
	}
}

// putShared makes an empty file that the local tasks of several runs can add to, though each has a user of its own.
func (f *rolloutFleet) putShared(name string) {
	f.t.Helper()
	f.put(name, "")
	if err := os.Chmod(f.shared+"/out/"+name, 0o666); err != nil {
		f.t.Fatal(err)
	}
}

func (f *rolloutFleet) scrape() string {
	response, err := http.Get("http://" + f.metrics + "/metrics")
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return string(text)
}

func (f *rolloutFleet) awaitMetric(line string) {
	f.t.Helper()
	eventually(f.t, "the metrics hold "+line, func() bool { return strings.Contains(f.scrape(), "\n"+line+"\n") })
}

// as returns the flag with which a command is run under a new token.
func (f *rolloutFleet) as(name, role string) string {
	f.t.Helper()
	return "--token=" + strings.TrimSpace(f.run(0, "muster", "token", "create", name, "--role", role))
}

// cuttableProxy relays connections, and can drop all that it has.
type cuttableProxy struct {
	address string
	open    sync.Map
}

func newCuttableProxy(t *testing.T, target string) *cuttableProxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	p := &cuttableProxy{address: listener.Addr().String()}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go p.relay(conn, target)
		}
	}()
	return p
}

func (p *cuttableProxy) relay(near net.Conn, target string) {
	defer near.Close()
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	p.open.Store(near, true)
	defer p.open.Delete(near)
	go func() {
		_, _ = io.Copy(far, near)
		_ = far.Close()
	}()
	_, _ = io.Copy(near, far)
}

func (p *cuttableProxy) cut() (count int) {
	for conn := range p.open.Range {
		_ = conn.(net.Conn).Close()
		count++
	}
	return count
}
