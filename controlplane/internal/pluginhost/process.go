package pluginhost

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"

	"github.com/musterfleet/muster/proto/action"
)

const (
	// StartTime is how long a process gets to print its handshake.
	StartTime = 30 * time.Second
	// ExitTime is how long a process gets to exit by itself.
	ExitTime = time.Second
	// longestSocketParent leaves room for go-plugin's two names in the 104 bytes of a socket's path.
	longestSocketParent = 60
)

// program says how to start a plugin.
type program struct {
	plugin string
	argv   []string
	// environment holds the names, or patterns of names, of the variables that it gets.
	environment []string
	// settings are further variables, as NAME=value.
	settings []string
	// verify, unless nil, comes before each start.
	verify func() error
}

// Environ returns the variables of this process whose names match one of patterns.
func Environ(patterns []string) []string {
	return slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !slices.ContainsFunc(patterns, func(pattern string) bool {
			matches, _ := path.Match(pattern, name) // The manifest allows only sound patterns.
			return matches
		})
	})
}

// process is one run of a plugin, under go-plugin.
type process struct {
	program  program
	config   Config
	output   *output
	identity Identity
	// life ends when the process has exited or is being killed.
	life context.Context
	kill context.CancelFunc
	// wanted ends when it has no more work.
	wanted  context.Context
	dismiss context.CancelFunc
	// retired is guarded by the lock of processes.
	retired bool

	// ready closes once what follows is set.
	ready    chan struct{}
	startErr error
	child    *child
	client   *action.Client
}

func newProcess(program program, config Config) *process {
	p := &process{program: program, config: config, ready: make(chan struct{})}
	p.life, p.kill = context.WithCancel(context.Background())
	p.wanted, p.dismiss = context.WithCancel(p.life)
	p.output = &output{secrets: config.Secrets, onFlood: p.kill, show: func(line string) {
		if config.Log != nil {
			config.Log(program.plugin, line)
		}
	}}
	return p
}

// run starts the process, and returns when it has gone.
func (p *process) run(restart bool) {
	defer p.kill()
	context.AfterFunc(p.wanted, func() { time.AfterFunc(ExitTime, p.kill) })
	identity, err := NewIdentity()
	if err != nil {
		p.startErr = err
		close(p.ready)
		return
	}
	p.identity = identity
	// go-plugin relays the outputs of a plugin that leaves them to it.
	relayedOut := p.output.stream(nil)
	relayedErr := p.output.stream(nil)
	log := p.output.stream(nil)
	client := goplugin.NewClient(&goplugin.ClientConfig{
		HandshakeConfig: goplugin.HandshakeConfig{
			ProtocolVersion:  action.ProtocolVersion,
			MagicCookieKey:   action.CookieName,
			MagicCookieValue: action.CookieValue,
		},
		Plugins:          goplugin.PluginSet{},
		AllowedProtocols: []goplugin.Protocol{goplugin.ProtocolGRPC},
		TLSConfig:        identity.TLS,
		SkipHostEnv:      true,
		StartTimeout:     StartTime,
		RunnerFunc:       p.newChild,
		UnixSocketConfig: &goplugin.UnixSocketConfig{TempDir: SocketParent()},
		GRPCDialOptions:  action.DialOptions(p.config.Secrets),
		SyncStdout:       relayedOut,
		SyncStderr:       relayedErr,
		Logger:           hclog.New(&hclog.LoggerOptions{Level: hclog.Warn, Output: log, DisableTime: true}),
	})
	p.startErr = p.connect(client)
	if p.startErr == nil && p.config.Started != nil {
		p.config.Started(p.program.plugin, restart)
	}
	close(p.ready)
	<-p.wanted.Done()
	client.Kill()
	for _, stream := range []*stream{relayedOut, relayedErr, log} {
		stream.close()
	}
}

// SocketParent is where the directory for a plugin's socket is made.
func SocketParent() string {
	dir := os.TempDir()
	info, err := os.Stat(dir)
	if err != nil || !info.IsDir() || len(dir) > longestSocketParent || strings.Contains(dir, "|") {
		return "/tmp"
	}
	return dir
}

func (p *process) newChild(_ hclog.Logger, spec *exec.Cmd, socketDir string) (runner.Runner, error) {
	environ := slices.Concat(Environ(p.program.environment), p.program.settings, spec.Env, []string{p.identity.Variable})
	p.child = newChild(p, environ, socketDir)
	return p.child, nil
}

func (p *process) connect(client *goplugin.Client) error {
	if p.program.verify != nil {
		if err := p.program.verify(); err != nil {
			return err
		}
	}
	protocol, err := client.Client()
	if err == nil {
		err = protocol.Ping()
	}
	if p.child != nil {
		// Nothing dials twice, and a muster that is killed could not remove it later.
		_ = os.RemoveAll(p.child.socketDir)
	}
	if err != nil {
		return &action.Fault{What: p.whyNoStart(err)}
	}
	p.client = action.NewClient(protocol.(*goplugin.GRPCClient).Conn)
	return nil
}

func (p *process) whyNoStart(err error) string {
	if p.child == nil || p.child.ID() == "" {
		return "could not be started: " + err.Error()
	}
	p.kill()
	<-p.child.exited
	switch version := p.child.protocolVersion; {
	case version != "" && version != fmt.Sprint(action.ProtocolVersion):
		return fmt.Sprintf(
			"speaks version %s of the plugin protocol, and this muster speaks version %d; rebuild it with this muster's SDK",
			version, action.ProtocolVersion)
	case version != "":
		return "did not complete the handshake: " + strings.Join(strings.Fields(err.Error()), " ")
	case strings.Contains(err.Error(), "timeout"):
		return fmt.Sprintf("did not begin the handshake within %s", StartTime)
	}
	return "ended before the handshake " + p.child.describeExit()
}

// explain replaces what gRPC says of a broken stream with what became of the process.
func (p *process) explain(fault *action.Fault) {
	select {
	case <-p.child.exited:
		fault.What = "exited " + p.child.describeExit()
	case <-time.After(ExitTime):
	}
	if p.output.Flooded() {
		fault.What = floodMessage
	}
}
