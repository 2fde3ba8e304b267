package transport

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/musterfleet/muster/proto/shellwords"
)

const (
	// deepestJump ends the search where jump hosts name each other.
	deepestJump = 4
	// queriesAtOnce and queryPatience bound the runs of `ssh -G`, which connects to nothing.
	queriesAtOnce = 4
	queryPatience = 10 * time.Second
)

// route is the way that a login takes, as ssh's options and configuration have it.
type route struct {
	// servers are the target and its jump hosts, as HOST:PORT.
	servers []string
	// names are what ssh may call the target in a prompt.
	names []string
	// proxied is set if another program makes the connection.
	proxied bool
}

// routes asks ssh for its configuration.
type routes struct {
	queries *semaphore.Weighted
	// jumps holds a func() sshConfig for the arguments of each jump host, and versions a func() bool for each ssh.
	jumps, versions *sync.Map
}

// sshConfig is the output of `ssh -G`, by keyword. It is empty if that failed.
type sshConfig map[string]string

func newRoutes() routes {
	return routes{queries: semaphore.NewWeighted(queriesAtOnce), jumps: &sync.Map{}, versions: &sync.Map{}}
}

// isPlainSSH tells OpenSSH's client from a wrapper, which may not know what to do with -G or -V.
func isPlainSSH(program string) bool { return filepath.Base(program) == "ssh" }

// find falls back on the target's own address, and leaves it to the login to say what is wrong.
func (r routes) find(ctx context.Context, client []string, target Target) route {
	query := slices.Concat(client, []string{"--", target.Address})
	if !isPlainSSH(query[0]) {
		query[0] = "ssh"
	}
	config := r.query(ctx, query)
	host := cmp.Or(config["hostname"], target.Address)
	server := net.JoinHostPort(host, cmp.Or(config["port"], target.SSH.Port, "22"))
	return route{
		servers: append(r.jumpHosts(ctx, query, config, deepestJump), server),
		names:   []string{host, target.Address, config["hostkeyalias"]},
		proxied: config["proxyjump"] != "" || config["proxycommand"] != "",
	}
}

// jumpHosts returns the servers that the ssh of a query would pass.
func (r routes) jumpHosts(ctx context.Context, query []string, config sshConfig, depth int) (servers []string) {
	if depth == 0 {
		return nil
	}
	for _, jump := range jumpQueries(query, config) {
		// Other logins will need the answer, even if this one is cancelled.
		ask := sync.OnceValue(func() sshConfig { return r.query(context.WithoutCancel(ctx), jump) })
		shared, _ := r.jumps.LoadOrStore(wordsOf(jump...), ask)
		config := shared.(func() sshConfig)()
		if config["hostname"] != "" {
			servers = append(servers, net.JoinHostPort(config["hostname"], config["port"]))
			servers = append(servers, r.jumpHosts(ctx, jump, config, depth-1)...)
		}
	}
	return servers
}

// jumpQueries returns ssh with its arguments for each jump host that a configuration names.
func jumpQueries(query []string, config sshConfig) (queries [][]string) {
	// The target's name is left out, so that all who go one way share the answer.
	command := strings.NewReplacer("%h", "target", "%n", "target", "%p", "22", "%r", "user").
		Replace(config["proxycommand"])
	proxy, _ := shellwords.Split(command) // What cannot be split names no jump host.
	if at := slices.IndexFunc(proxy, isPlainSSH); at >= 0 {
		return [][]string{slices.Concat(query[:1], proxy[at+1:])}
	}
	for jump := range strings.FieldsFuncSeq(config["proxyjump"], func(r rune) bool { return r == ',' }) {
		// Of its own options, ssh hands only the file on to a jump host.
		next := slices.Concat(query[:1], configFile(query))
		jump = strings.TrimPrefix(jump, "ssh://")
		jump = jump[strings.LastIndexByte(jump, '@')+1:]
		host, port, err := net.SplitHostPort(jump)
		if err == nil {
			next = append(next, "-p", port)
		} else {
			host = strings.Trim(jump, "[]")
		}
		queries = append(queries, append(next, "--", host))
	}
	return queries
}

// configFile returns the last option -F among ssh's arguments.
func configFile(arguments []string) (option []string) {
	for i, argument := range arguments {
		if argument == "-F" && i+1 < len(arguments) {
			option = arguments[i : i+2]
		} else if strings.HasPrefix(argument, "-F") {
			option = arguments[i : i+1]
		}
	}
	return option
}

func (r routes) query(ctx context.Context, query []string) sshConfig {
	if r.queries.Acquire(ctx, 1) != nil {
		return nil
	}
	defer r.queries.Release(1)
	ctx, cancel := context.WithTimeout(ctx, queryPatience)
	defer cancel()
	cmd := exec.CommandContext(ctx, query[0], append([]string{"-G"}, query[1:]...)...)
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if err != nil {
		return nil
	}
	config := sshConfig{}
	for line := range strings.Lines(string(output)) {
		keyword, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		if text != "none" {
			config[keyword] = text
		}
	}
	return config
}

// prefersTerminal reports whether a program is an OpenSSH before 8.4, which asks at its terminal if it has one.
func (r routes) prefersTerminal(program string) bool {
	if !isPlainSSH(program) {
		return false
	}
	ask := sync.OnceValue(func() bool {
		version, _ := exec.Command(program, "-V").CombinedOutput() // One that fails names no old release.
		return isBeforeAskpassRequire(string(version))
	})
	shared, _ := r.versions.LoadOrStore(program, ask)
	return shared.(func() bool)()
}

func isBeforeAskpassRequire(version string) bool {
	var major, minor int
	_, err := fmt.Sscanf(version, "OpenSSH_%d.%d", &major, &minor)
	return err == nil && (major < 8 || major == 8 && minor < 4)
}
