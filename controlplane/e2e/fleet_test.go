package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// fleetServer is a workspace whose environment reaches a running server as its first admin.
type fleetServer struct {
	*workspace
	process                 *exec.Cmd
	address, metrics, admin string
}

// startLogged starts a program whose output goes to a file of the workspace.
func startLogged(w *workspace, log string, cmd *exec.Cmd) *exec.Cmd {
	w.t.Helper()
	file, err := os.Create(w.path(log))
	if err != nil {
		w.t.Fatal(err)
	}
	defer file.Close()
	cmd.Stdout, cmd.Stderr = file, file
	startUntilCleanup(w.t, cmd)
	return cmd
}

// awaitMatch waits for a log to match a pattern, and returns its groups.
func awaitMatch(w *workspace, log, pattern string) (groups []string) {
	w.t.Helper()
	eventually(w.t, log+" has "+pattern, func() bool {
		groups = regexp.MustCompile(pattern).FindStringSubmatch(w.read(log))
		return groups != nil
	})
	return groups[1:]
}

func startFleetServer(t *testing.T) *fleetServer {
	t.Helper()
	s := &fleetServer{workspace: newWorkspace(t, nil), address: "127.0.0.1:0"}
	s.start()
	s.admin = awaitMatch(s.workspace, "server.log", `export MUSTER_TOKEN=(\S+)`)[0]
	s.env = append(s.env, "MUSTER_SERVER="+s.address, "MUSTER_TOKEN="+s.admin)
	return s
}

func (s *fleetServer) start() {
	s.process = startLogged(s.workspace, "server.log",
		s.command("muster", "server", "--data", "data", "--listen", s.address, "--metrics-listen", "127.0.0.1:0"))
	addresses := awaitMatch(s.workspace, "server.log", `listening address=(\S+) metrics=(\S+) `)
	s.address, s.metrics = addresses[0], addresses[1]
}

// join starts an executor with a new join token in its environment.
func (s *fleetServer) join(program, name string, grants ...string) *exec.Cmd {
	cmd := s.command(program, "join", "--server", s.address, "--name", name, "--data", name)
	cmd.Env = []string{
		"MUSTER_JOIN_TOKEN=" + strings.TrimSpace(s.run(0, "muster", append([]string{"node", "token"}, grants...)...)),
	}
	startLogged(s.workspace, name+".log", cmd)
	s.awaitConnected(name)
	return cmd
}

func (s *fleetServer) awaitConnected(name string) {
	s.t.Helper()
	eventually(s.t, name+" is connected", func() bool {
		return regexp.MustCompile(`(?m)^` + name + ` +connected`).MatchString(s.run(0, "muster", "node", "list"))
	})
}

// fetchPage returns nothing unless the answer is 200.
func fetchPage(url string) string {
	response, err := http.Get(url)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return ""
	}
	return string(body)
}

func stopCleanly(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	_ = cmd.Process.Signal(syscall.SIGTERM)
	if err := cmd.Wait(); err != nil {
		t.Errorf("%s, on SIGTERM: %v", cmd.Args, err)
	}
}

func TestFleetFromTheCommandLine(t *testing.T) {
	t.Parallel()
	s := startFleetServer(t)
	web := s.join("muster-executor", "web1", "--group", "web,eu", "--label", "rack=r1", "--ttl", "1d")
	s.join("muster", "db1")
	wantAll(t, s.run(0, "muster", "node", "hold", "web1", "--reason", "disk swap", "--ttl", "2h"), "held web1")
	s.run(0, "muster", "node", "update", "web1", "--remove-group", "eu", "--label", "tier=1")
	listed := s.run(0, "muster", "node", "list", "--group", "web")
	wantAll(t, listed, "web1  connected  127.0.0.1  web     rack=r1,tier=1  disk swap (admin, until 20")
	wantNone(t, listed, "db1")
	var shown struct {
		Node struct{ Platform string }
	}
	err := json.Unmarshal([]byte(s.run(0, "muster", "node", "show", "web1", "--output", "json")), &shown)
	if err != nil || shown.Node.Platform == "" {
		t.Errorf("node show gave %+v and %v", shown, err)
	}
	wantAll(t, fetchPage("http://"+s.metrics+"/metrics"), "\nmuster_nodes_connected 2\n", "\nmuster_nodes_held 1\n")
	wantAll(t, fetchPage("http://"+s.metrics+"/healthz")+fetchPage("http://"+s.metrics+"/readyz"), "ok\nok\n")
	wantAll(t, s.run(1, "muster-executor", "agent", "--data", "web1"), "another executor is running")

	s.write("viewer", "\ufeff"+strings.TrimSpace(s.run(0, "muster", "token", "create", "vera"))+"\r\n")
	wantAll(t, s.run(0, "muster", "node", "list", "--token-file", "viewer", "--ca-file", "data/keys/authority.crt"),
		"db1")
	wantAll(t, s.run(1, "muster", "node", "release", "web1", "--token-file", "viewer"),
		"this needs the role operator, and vera has the role viewer")
	s.run(0, "muster", "token", "revoke", "vera")
	wantAll(t, s.run(1, "muster", "node", "list", "--token-file", "viewer"), "unknown, expired or revoked")
	wantAll(t, s.run(0, "muster", "token", "list"), "vera   viewer")
	s.run(0, "muster", "server", "backup", "--data", "data", "saved")

	_ = web.Process.Signal(syscall.SIGPIPE) // As a write to a dead server raises.
	_ = s.process.Process.Kill()
	_ = s.process.Wait()
	down := s.run(1, "muster", "node", "list")
	wantAll(t, down, "no connection to the server at "+s.address+": connect: connection refused",
		"check that `muster server` is running")
	wantNone(t, down, "rpc error")
	s.run(0, "rm", "-r", "data")
	s.run(0, "mv", "saved", "data")
	s.start()
	s.awaitConnected("web1")
	s.awaitConnected("db1")
	wantNone(t, s.read("server.log"), "MUSTER_TOKEN")

	// The same command starts it again, though its token has gone.
	stopCleanly(t, web)
	audit := s.run(0, "muster", "audit", "--subject", "web1")
	s.run(0, "muster", "node", "token", "revoke", regexp.MustCompile(`joiner:(\w+)`).FindStringSubmatch(audit)[1])
	again := s.command("muster-executor", web.Args[1:]...)
	again.Env = web.Env
	startLogged(s.workspace, "web1.log", again)
	s.awaitConnected("web1")

	s.run(0, "muster", "node", "revoke", "web1")
	awaitMatch(s.workspace, "web1.log", "has been revoked")
	wantAll(t, s.run(0, "muster", "node", "list", "--revoked"), "web1  revoked")
	wantAll(t, s.run(0, "muster", "audit", "--last", "1"), "node.revoke")
	stopCleanly(t, s.process)
}

func TestFleetCommandsExplainBadInput(t *testing.T) {
	t.Parallel()
	s := startFleetServer(t)
	for _, c := range []struct {
		code          int
		command, want string
	}{
		{2, "muster node lisst", "did you mean list?"},
		{2, "muster rn -i hosts", "did you mean run?"},
		{2, "muster node token --ttl soon", "such as 30m, 12h or 7d"},
		{2, "muster node token --ttl 999999d", "such as 30m, 12h or 7d"},
		{2, "muster node list --output yaml", "text or json"},
		{1, "muster node token --uses 0", "at least one use"},
		{1, "muster node show nobody", `no enrolled node is called "nobody"`},
		{1, "muster node list --server http://x", "write HOST or HOST:PORT"},
		{1, "muster node list --token short", "not of the form muster-api"},
		{1, "muster node list --token-file /dev/null", "there is no API token"},
		{1, "muster node list --ca-file server.log", "holds no PEM certificate"},
		{1, "muster node bootstrap", "no hosts to enrol"},
		{2, "muster node bootstrap --prefix here", "absolute path"},
		{1, "muster token create x --role root", "use viewer, operator or admin"},
		{1, "muster server admin-token admin --data data", "the name admin is taken"},
		{1, "muster-executor join --data n", "there is no join token"},
		{1, "muster-executor join --tokn x", "see `muster-executor join --help`"},
		{1, "muster-executor agent --data n", "enrol this node with `muster-executor join`"},
	} {
		words := strings.Fields(c.command)
		output := s.run(c.code, words[0], words[1:]...)
		wantAll(t, output, c.want)
		wantNone(t, output, "rpc error", s.admin)
	}
}
