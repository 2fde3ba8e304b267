package transport

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

// given are a host's variables.
type given struct {
	values  *value.Map
	secrets *mask.Set
}

func (g given) Variable(name string) value.Value {
	v, _ := g.values.Get(name)
	return v
}

func (given) RemoteUser() string      { return "" }
func (given) Port() string            { return "" }
func (g given) Conceal(secret string) { g.secrets.Add(secret) }

func targetOf(t *testing.T, connection, variables string) (Target, error) {
	t.Helper()
	parsed, err := value.ParseJSON([]byte(variables))
	if err != nil {
		t.Fatal(err)
	}
	return Host{
		Name:       "web",
		Connection: connection,
		Variables:  given{parsed.(*value.Map), mask.NewSet()},
		Login:      &Login{ConnectTimeout: 10 * time.Second},
		Settings:   &config.Behaviour{},
	}.Target()
}

func TestSSHOptionsComeInAnsiblesOrder(t *testing.T) {
	target, err := targetOf(t, "smart", `{"ansible_user": "deploy", "ansible_port": 2201,
		"ansible_host_key_checking": false, "ansible_ssh_args": "-C",
		"ansible_ssh_common_args": "-o User=other", "ansible_ssh_extra_args": "-4"}`)
	if err != nil {
		t.Fatal(err)
	}
	arguments, err := SSHArguments(target)
	const want = "-C -o StrictHostKeyChecking=no -p 2201 -l deploy -o PasswordAuthentication=no " +
		"-o KbdInteractiveAuthentication=no -o ConnectTimeout=10 -o User=other -4 -o RemoteCommand=none -T"
	if got := strings.Join(arguments, " "); err != nil || got != want {
		t.Errorf("got %s (%v)", got, err)
	}
}

func TestAContainersSecretsStayOutOfItsArguments(t *testing.T) {
	target, err := targetOf(t, "community.docker.docker", `{"ansible_user": "a", "ansible_docker_user": "b",
		"ansible_docker_extra_args": "-H 'unix:///a b'", "ansible_docker_working_dir": "/srv",
		"ansible_docker_privileged": "yes", "ansible_docker_extra_env": {"PLAIN": "1 2", "TOKEN": "tok-88213-x"}}`)
	if err != nil {
		t.Fatal(err)
	}
	pool := NewPool(Config{Secrets: mask.NewSet()})
	pool.Secrets.Add("tok-88213-x")
	arguments, environment := pool.containerExec(target)
	const want = "-H|unix:///a b|exec|-i|--user=b|--workdir=/srv|--privileged|--env=PLAIN=1 2|--env=TOKEN"
	if got := strings.Join(arguments, "|"); got != want || !slices.Equal(environment, []string{"TOKEN=tok-88213-x"}) {
		t.Errorf("got %s with %v", got, environment)
	}
}

func TestBadConnectionVariablesAreNamed(t *testing.T) {
	for _, c := range []struct{ connection, variables, want string }{
		{"ssh", `{"ansible_port": "high"}`, "ansible_port must be"},
		{"docker", `{"ansible_host": "--help"}`, "correct ansible_host"},
		{"docker", `{"ansible_docker_extra_env": [1]}`, "ansible_docker_extra_env must be a map"},
		{"docker", `{"ansible_docker_extra_args": "'open"}`, "ansible_docker_extra_args cannot be split"},
		{"podman", `{"ansible_podman_extra_env": {"A=B": "c"}}`, `the entry "A=B"`},
		{"podman", `{"ansible_podman_privilege_escalation": "sudo"}`, "use become"},
		{"kubectl", `{"ansible_kubectl_pod": "-x"}`, "correct ansible_kubectl_pod"},
		{"kubectl", `{"ansible_kubectl_verify_ssl": "perhaps"}`, "ansible_kubectl_validate_certs must be"},
		{"chroot", `{"ansible_host": ""}`, "correct ansible_host"},
	} {
		if _, err := targetOf(t, c.connection, c.variables); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", c.variables, err, c.want)
		}
	}
}

func TestShedLoginsAreToldFromRefusedOnes(t *testing.T) {
	const viaJump = "\nConnection closed by UNKNOWN port 65535"
	for said, want := range map[string]bool{
		"": true,
		"kex_exchange_identification: read: Connection reset by peer":     true,
		"Connection closed by 127.0.0.1 port 22" + viaJump:                true,
		"channel 0: open failed: connect failed: No route" + viaJump:      false,
		"me@bastion: Permission denied (publickey)." + viaJump:            false,
		"Connection timed out during banner exchange" + viaJump:           false,
		"ssh: connect to host web port 22: Connection refused":            false,
		"Received disconnect: Too many authentication failures" + viaJump: false,
	} {
		if got := wasShed(&execstream.LoginError{Said: said, ExitCode: sshFailed}); got != want {
			t.Errorf("%q: got %v", said, got)
		}
	}
	if wasShed(&execstream.LoginError{ExitCode: 1}) {
		t.Error("an account whose shell is /bin/false passed for a busy server")
	}
}

func TestJumpHostsAreFoundInTheConfiguration(t *testing.T) {
	for _, c := range [][3]string{
		{"proxyjump", "me@a:2200,[::1]:22,b", "ssh -F f -p 2200 -- a|ssh -F f -p 22 -- ::1|ssh -F f -- b"},
		{"proxycommand", "exec /usr/bin/ssh -q -W %h:%p me@outer", "ssh -q -W target:22 me@outer"},
		{"proxycommand", "nc -X 5 -x proxy %h %p", ""},
	} {
		var got []string
		for _, query := range jumpQueries([]string{"ssh", "-C", "-F", "f", "--", "web"}, sshConfig{c[0]: c[1]}) {
			got = append(got, strings.Join(query, " "))
		}
		if strings.Join(got, "|") != c[2] {
			t.Errorf("%s: got %q", c[1], got)
		}
	}
}

func TestBehindAWrapperThePromptSaysWhoAsks(t *testing.T) {
	way := route{names: []string{"10.0.0.7", "web"}, proxied: true}
	for prompt, want := range map[string]bool{
		"me@10.0.0.7's password: ":      false,
		"(me@corp.test@web) Password: ": false,
		"Password: ":                    false,
		"me@bastion's password: ":       true,
		"(me@bastion) Password: ":       true,
	} {
		if got := way.isJumpHostAsking(question{Prompt: prompt}, 0); got != want {
			t.Errorf("%q: got %v", prompt, got)
		}
	}
}

func TestOldClientsAreRecognised(t *testing.T) {
	for version, want := range map[string]bool{
		"OpenSSH_7.4p1, OpenSSL": true, "OpenSSH_8.0p1": true,
		"OpenSSH_8.4p1": false, "OpenSSH_10.0p2": false, "": false,
	} {
		if got := isBeforeAskpassRequire(version); got != want {
			t.Errorf("%q: got %v", version, got)
		}
	}
}

func TestLimitsFitTheOpenFiles(t *testing.T) {
	for _, files := range []int{96, 256, 1024, 4096, 20000, 1 << 20} {
		limits := limitsWithin(files, 1000)
		used := reservedFiles + limits.Forks*filesPerFork + limits.Streams*filesPerStream
		if used > files || limits.Streams < limits.Forks || files >= 20000 && limits.Forks != 1000 {
			t.Errorf("%d files: got %+v", files, limits)
		}
	}
}

func TestAFullPoolGivesUpThePlaceThatHasBeenIdleLongest(t *testing.T) {
	pool := NewPool(Config{MostStreams: 2})
	occupy := func(address string) (taken, displaced *place, freed <-chan struct{}) {
		return pool.tryOccupy(Target{Address: address})
	}
	first, _, _ := occupy("first")
	second, _, _ := occupy("second")
	taken, _, freed := occupy("third")
	if taken != nil {
		t.Fatal("a place in use was given up")
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := pool.Open(cancelled, Target{Address: "third"}); err == nil {
		t.Error("a cancelled wait gave a stream")
	}
	pool.vacate(second, true)
	<-freed
	pool.vacate(first, true)
	if _, displaced, _ := occupy("third"); displaced != second {
		t.Errorf("it gave up %+v", displaced)
	}
	if again, displaced, _ := occupy("first"); again != first || displaced != nil {
		t.Error("it did not keep the first")
	}
}
