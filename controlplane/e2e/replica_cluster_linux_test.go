package e2e

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // The test reads the leases itself, since no replica is sure to answer.
	"golang.org/x/sync/errgroup"

	"github.com/musterfleet/muster/controlplane/internal/server/store/storetest"
	"github.com/musterfleet/muster/executor"
	"github.com/musterfleet/muster/executor/agent"
	"github.com/musterfleet/muster/executor/modules"
	"github.com/musterfleet/muster/proto/mask"
)

// Each network is a bridge in the test's namespace, where it has the address .1, with a link to each replica's.
const (
	nodeNetwork     = "10.0.1"
	databaseNetwork = "10.0.2"
	replicaNetwork  = "10.0.3"
)

var networks = []string{nodeNetwork, databaseNetwork, replicaNetwork}

const insideVariable = "MUSTER_TEST_IN_NAMESPACES"

// insideNamespaces runs the test again with a network, mounts and processes of its own, which all end with it.
// It reports whether this is that second run.
func insideNamespaces(t *testing.T, flags ...string) bool {
	t.Helper()
	if os.Getenv(insideVariable) != "" {
		return true
	}
	needRoot(t)
	needProgram(t, "ip")
	storetest.Need(t)
	unshare := []string{
		needProgram(t, "unshare"),
		"--net",
		"--mount",
		"--pid",
		"--fork",
		"--kill-child",
		"--mount-proc",
	}
	if output, err := exec.Command(unshare[0], append(unshare[1:], "true")...).CombinedOutput(); err != nil {
		unavailable(t, "namespaces cannot be made: "+string(output))
	}
	// The shell stays as the first process, to reap the workers of replicas that are killed.
	cmd := exec.Command(
		unshare[0],
		append(unshare[1:], "sh", "-c", `"$@"; exit $?`, "sh", os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")...)
	cmd.Args = append(cmd.Args, flags...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Env = append(os.Environ(), insideVariable+"=1", builtVariable+"="+binDir,
		"PATH="+os.Getenv("PATH")+":/usr/sbin")
	cmd.Stdout = t.Output()
	cmd.Stderr = t.Output()
	if err := cmd.Run(); err != nil {
		t.Error(err)
	}
	return false
}

// cluster is three replicas, each in namespaces of its own. The database and the nodes are in the test's.
type cluster struct {
	*workspace
	shared   string
	nodes    int
	postgres *storetest.Postgres
	url      string
	database *sql.DB
	replicas []*clusterReplica
}

type clusterReplica struct {
	index   int
	name    string
	process *exec.Cmd
}

func (r *clusterReplica) host(network string) string { return fmt.Sprint(network, ".", 10+r.index) }
func (r *clusterReplica) link(network string) string { return r.name + "-" + network }

func clusterNode(i int) string { return fmt.Sprintf("web%04d", i) }

func newCluster(t *testing.T, nodes int, files map[string]string) *cluster {
	t.Helper()
	c := &cluster{workspace: newWorkspace(t, files), shared: sharedDirectory(t), nodes: nodes}
	for i := range 3 {
		c.replicas = append(c.replicas, &clusterReplica{index: i, name: fmt.Sprint("r", i)})
	}
	t.Cleanup(func() {
		for _, r := range c.replicas {
			killAndWait(r.process)
			if t.Failed() {
				log := c.log(r)
				t.Logf("the log of %s ends:\n%s", r.name, log[max(0, len(log)-6000):])
			}
		}
	})
	c.wire()
	c.run(0, "sh", "-c", `echo "host all all all trust" > "$0/hba"; mkdir -m 755 "$0/work"`, c.shared)
	c.postgres = storetest.Start(t, "listen_addresses=127.0.0.1,"+databaseNetwork+".1", "hba_file="+c.shared+"/hba")
	c.url = strings.Replace(c.postgres.URL, "127.0.0.1", databaseNetwork+".1", 1)
	var err error
	c.database, err = sql.Open("pgx", c.postgres.URL)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.database.Close() })
	for _, r := range c.replicas {
		if r.index > 0 {
			c.run(0, "sh", "-c", `mkdir "$1" && cp -a "$0/keys" "$1"`, c.data(c.replicas[0]), c.data(r))
		}
		c.startReplica(r)
	}
	c.env = append(c.env, regexp.MustCompile(`MUSTER_TOKEN=\S+`).FindString(c.log(c.replicas[0])))
	c.startNodes()
	return c
}

func (c *cluster) wire() {
	script := "mount -t tmpfs tmpfs /run; ip link set lo up\n"
	for _, network := range networks {
		script += fmt.Sprintf("ip link add name br%s up type bridge; ip address add %[1]s.1/24 dev br%[1]s\n", network)
	}
	for _, r := range c.replicas {
		script += fmt.Sprintf("ip netns add %s; ip -n %[1]s link set lo up\n", r.name)
		for _, network := range networks {
			script += fmt.Sprintf("ip link add name %[1]s up master br%[2]s type veth peer name to%[2]s netns %[3]s\n"+
				"ip -n %[3]s address add %[4]s/24 dev to%[2]s; ip -n %[3]s link set to%[2]s up\n", r.link(network), network, r.name, r.host(network))
		}
	}
	c.run(0, "sh", "-ec", script)
}

// setLinks sets a replica's links up or down. Neither end of a connection is told.
func (c *cluster) setLinks(r *clusterReplica, state string, networks ...string) {
	for _, network := range networks {
		c.run(0, "ip", "link", "set", r.link(network), state)
	}
}

func (c *cluster) data(r *clusterReplica) string { return c.shared + "/" + r.name }

func (c *cluster) log(r *clusterReplica) string {
	text, _ := os.ReadFile(c.data(r) + ".log")
	return string(text)
}

// startReplica gives it an empty work directory of its own, at the path that all of them have.
func (c *cluster) startReplica(r *clusterReplica) {
	c.t.Helper()
	starts := strings.Count(c.log(r), "msg=listening")
	work := c.shared + "/work"
	r.process = c.command("ip", "netns", "exec", r.name, "sh", "-ec",
		`mount -t tmpfs -o mode=755 tmpfs "$0"; log=$1; shift; exec "$@" >>"$log" 2>&1`, work, c.data(r)+".log",
		filepath.Join(binDir, "muster"), "server", "--data", c.data(r), "--work-dir", work, "--database", c.url,
		"--listen", ":7420", "--advertise", r.host(replicaNetwork), "--metrics-listen", ":7421")
	r.process.Dir = c.shared
	if err := r.process.Start(); err != nil {
		c.t.Fatal(err)
	}
	eventually(c.t, r.name+" listens", func() bool { return strings.Count(c.log(r), "msg=listening") > starts })
}

func (c *cluster) muster(r *clusterReplica, args ...string) string {
	c.t.Helper()
	return c.run(0, "muster", append(args, "--server", r.host(nodeNetwork))...)
}

// startNodes runs them all in this process. Each has its own key, stream and executor.
func (c *cluster) startNodes() {
	token := strings.TrimSpace(
		c.muster(c.replicas[0], "node", "token", "--group", "web", "--uses", strconv.Itoa(c.nodes)))
	all := modules.All()
	identities := "/run/identities" // In memory, since each file of an identity is synced.
	var servers []string
	for _, r := range c.replicas {
		servers = append(servers, r.host(nodeNetwork)+":7420")
	}
	var joining, running errgroup.Group
	joining.SetLimit(8)
	c.t.Cleanup(
		func() { _ = running.Wait() }) // They end with the test's context, and fail only if they have not joined.
	for i := range c.nodes {
		joining.Go(func() error {
			node := agent.Agent{Dir: filepath.Join(identities, clusterNode(i)), Servers: servers}
			err := node.Join(c.t.Context(), clusterNode(i), token)
			running.Go(func() error { return node.Run(c.t.Context(), executor.New(all, mask.NewSet())) })
			return err
		})
	}
	if err := joining.Wait(); err != nil {
		c.t.Fatal(err)
	}
}

// until waits out the slowest thing that can rightly happen: a node finding that its replica is silent.
func (c *cluster) until(what string, holds func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// awaitWhole waits until the replicas know each other, and hold all the nodes between them.
func (c *cluster) awaitWhole() {
	c.t.Helper()
	c.until("the cluster is whole", func() bool {
		time.Sleep(200 * time.Millisecond)
		connected := 0
		for _, r := range c.replicas {
			metrics := c.scrape(r)
			count := 0
			if !strings.Contains(metrics, fmt.Sprintln("\nmuster_replicas", len(c.replicas))) {
				return false
			}
			_, rest, _ := strings.Cut(metrics, "\nmuster_nodes_connected ")
			_, _ = fmt.Sscan(rest, &count)
			connected += count
		}
		return connected == c.nodes
	})
}

func (c *cluster) scrape(r *clusterReplica) string {
	response, err := (&http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}).Get(
		"http://" + r.host(nodeNetwork) + ":7421/metrics")
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return string(text)
}

// ask leaves the answer as it is while the database is away.
func (c *cluster) ask(answer any, column, rollout string) {
	ctx, cancel := context.WithTimeout(c.t.Context(), 5*time.Second)
	defer cancel()
	_ = c.database.QueryRowContext(ctx, `SELECT `+column+` FROM rollouts WHERE id = $1`, rollout).Scan(answer)
}

func (c *cluster) leaseHolder(rollout string) *clusterReplica {
	var owner string
	c.ask(&owner, `owner`, rollout)
	for _, r := range c.replicas {
		if strings.Contains(owner, "@"+r.host(replicaNetwork)+":") {
			return r
		}
	}
	return nil
}

func (c *cluster) ended(rollout string) (ended bool) {
	c.ask(&ended, `finished_at IS NOT NULL`, rollout)
	return ended
}
