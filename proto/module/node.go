package module

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"strings"

	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// Services is what a process lends to the calls that it runs. Any field may be nil.
type Services struct {
	Secrets interface{ Exposed(text string) bool }
	Locks   *Locks
	// Fetch reads one range of content that did not ride in the call.
	Fetch func(ctx context.Context, sha256 []byte, offset int64, length int) ([]byte, error)
	// Output takes what commands print, while they run.
	Output func(channel executorv1.Channel, text []byte)
	// Start, unless nil, starts each command in place of [exec.Cmd.Start].
	Start Starter
}

// Starter starts a command that leads a session of its own, and keeps track of it until ended is called.
// Pipe is one that only this command inherits, by which it can be found before its number is known.
type Starter func(cmd *exec.Cmd, pipe *os.File) (ended func(), err error)

func (s Services) start(cmd *exec.Cmd, pipe *os.File) (ended func(), err error) {
	if s.Start == nil {
		return func() {}, cmd.Start()
	}
	return s.Start(cmd, pipe)
}

// Node is a module's view of the machine, for the length of one call.
type Node struct {
	call     *executorv1.Call
	services Services
	result   *executorv1.Result
	held     []*hold
}

// Environ returns the environment of the task: the executor's own, then the
// task's `environment`. Of two equal names, the later counts.
func (n *Node) Environ() []string { return append(os.Environ(), TaskEnviron(n)...) }

// TaskEnviron returns the task's `environment` alone. It is not a method, because it is no part of the SDK.
func TaskEnviron(n *Node) (env []string) {
	for _, pair := range n.call.GetEnvironment() {
		env = append(env, string(pair))
	}
	return env
}

// LookupEnv reads one variable of [Node.Environ].
func (n *Node) LookupEnv(name string) (string, bool) {
	pairs := n.call.GetEnvironment()
	for i := len(pairs) - 1; i >= 0; i-- {
		if text, ok := strings.CutPrefix(string(pairs[i]), name+"="); ok {
			return text, true
		}
	}
	return os.LookupEnv(name)
}

// ExpandPath expands $NAME, ${NAME} and a leading ~ or ~user. What is unknown stays as written.
func (n *Node) ExpandPath(path string) string {
	path = n.expandVariables(path)
	if !strings.HasPrefix(path, "~") {
		return path
	}
	name, _, _ := strings.Cut(path[1:], "/")
	home, ok := n.home(name)
	if !ok {
		return path
	}
	if expanded := strings.TrimRight(home, "/") + path[1+len(name):]; expanded != "" {
		return expanded
	}
	return "/"
}

func (n *Node) home(name string) (string, bool) {
	if home, set := n.LookupEnv("HOME"); name == "" && set {
		return home, true
	}
	account, err := user.Lookup(name)
	if name == "" {
		account, err = user.Current()
	}
	if err == nil {
		return account.HomeDir, true
	}
	// Without cgo, only getent sees the accounts of LDAP and SSSD.
	found, err := n.Run(context.Background(), Command{Argv: []string{"getent", "passwd", "--", name}})
	if fields := strings.Split(string(found.Stdout), ":"); err == nil && len(fields) == 7 {
		return fields[5], true
	}
	return "", false
}

// expandVariables differs from os.Expand in leaving unknown names exactly as written.
func (n *Node) expandVariables(text string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "$")
		if !found {
			return out.String() + text
		}
		rest := strings.TrimLeftFunc(after, isNameCharacter)
		name := after[:len(after)-len(rest)]
		if inner, tail, closed := strings.Cut(after, "}"); closed && strings.HasPrefix(inner, "{") {
			name, rest = inner[1:], tail
		}
		replacement, known := n.LookupEnv(name)
		if !known {
			replacement = text[len(before) : len(text)-len(rest)]
		}
		out.WriteString(before + replacement)
		text = rest
	}
}

func isNameCharacter(r rune) bool {
	return r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// Warn shows a warning with the task's result.
func (n *Node) Warn(format string, args ...any) {
	n.result.Warnings = append(n.result.Warnings, fmt.Sprintf(format, args...))
}

// Lock waits for other calls that edit path, and keeps them waiting until this
// call ends. Take it before observing the path, and take only one.
func (n *Node) Lock(ctx context.Context, path string) error {
	if n.services.Locks == nil {
		return nil
	}
	held, err := n.services.Locks.acquire(ctx, path)
	if err == nil {
		n.held = append(n.held, held)
	}
	return err
}

// CheckExposure must precede writing text to a file that will have this mode.
// If anybody could then read a secret, it warns, or under --strict-secrets
// returns the error to fail with.
func (n *Node) CheckExposure(path string, mode fs.FileMode, text []byte) error {
	if mode&0o004 == 0 || !n.holdsSecret(string(text)) {
		return nil
	}
	return n.exposed(fmt.Sprintf(`%s holds a secret and is world-readable (mode %04o); set mode: "0600" or "0640"`,
		path, mode.Perm()))
}

func (n *Node) holdsSecret(text string) bool {
	return n.services.Secrets != nil && n.services.Secrets.Exposed(text)
}

func (n *Node) exposed(message string) error {
	if n.call.GetStrictSecrets() {
		n.result.Refused = true
		return errors.New("refused by --strict-secrets: " + message)
	}
	n.Warn("%s", message)
	return nil
}
