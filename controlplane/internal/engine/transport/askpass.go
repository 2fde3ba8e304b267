package transport

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// askpassSocket names the variable that tells a muster started by ssh where to take its question.
const askpassSocket = "MUSTER_ASKPASS_SOCKET"

// question is what ssh, or the ssh of a jump host, wants to know.
type question struct {
	Prompt string
	// Confirm is set where ssh wants a yes or a no, and does not say so in the prompt.
	Confirm bool
	// Asker is the process that asks.
	Asker int
}

// askpass answers the prompts of one run of ssh over a private socket, so that no secret is in an argument, an
// environment or a file. Nil leaves them to ssh.
type askpass struct {
	login    *sshLogin
	dir      string
	listener net.Listener

	mu sync.Mutex
	// client is the process of the target's own ssh, or 0 if that is not known.
	client int
	answers
	// seen holds the questions so far. A jump host's ssh may ask the same as the target's, for the same key.
	seen map[question]bool
	// waiting counts the questions that are open, and answered is when the last one ended.
	waiting  int
	answered time.Time
	stopped  bool
}

// answers is how the prompts of an attempt went.
type answers struct {
	sentPassword bool
	// hint explains one that was left without an answer.
	hint string
}

func (l *sshLogin) hasSecret() bool { return l.target.SSH.Password+l.target.SSH.Passphrase != "" }

// answerPrompts returns nil if muster has no answers, and nobody to ask or the user has a helper for that.
func (l *sshLogin) answerPrompts(ctx context.Context) (*askpass, error) {
	ownHelper := os.Getenv("SSH_ASKPASS_REQUIRE") != ""
	if !l.hasSecret() && (l.pool.Ask == nil || ownHelper) {
		return nil, nil
	}
	// TMPDIR may be longer than a socket's address can be.
	dir, err := os.MkdirTemp("/tmp", "muster-")
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("unix", filepath.Join(dir, "askpass"))
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	a := &askpass{login: l, dir: dir, listener: listener, seen: map[question]bool{}}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			a.serve(ctx, conn)
		}
	}()
	return a, nil
}

// attach makes the ssh that cmd starts bring its prompts here.
func (a *askpass) attach(cmd *exec.Cmd) {
	if a == nil {
		return
	}
	pool := a.login.pool
	cmd.Env = append(cmd.Environ(),
		"SSH_ASKPASS="+pool.Executors.Self, "SSH_ASKPASS_REQUIRE=force", askpassSocket+"="+a.listener.Addr().String())
	// Before 8.4, ssh asks a helper only if it has no terminal and there is a display. Otherwise it keeps the terminal
	// where it can, for a ProxyCommand that uses it.
	if a.login.hasSecret() || pool.routes.prefersTerminal(a.login.client[0]) {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		if os.Getenv("DISPLAY") == "" {
			cmd.Env = append(cmd.Env, "DISPLAY=-")
		}
	}
}

// setClient tells the target's ssh from that of a jump host. A wrapper's process would not.
func (a *askpass) setClient(pid int) {
	if a == nil || !isPlainSSH(a.login.client[0]) {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.client = pid
}

// serve hangs up on a question that has no answer.
func (a *askpass) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	var q question
	if json.NewDecoder(conn).Decode(&q) != nil {
		return
	}
	a.mu.Lock()
	a.waiting++
	a.mu.Unlock()

	answer, known := a.answer(ctx, q)

	a.mu.Lock()
	a.waiting--
	a.answered = time.Now()
	a.mu.Unlock()
	if known {
		_, _ = fmt.Fprintln(conn, answer) // If ssh has left, its login fails anyway.
	}
}

// lastBusy returns when ssh last had to wait for an answer.
func (a *askpass) lastBusy() time.Time {
	if a == nil {
		return time.Time{}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.waiting > 0 {
		return time.Now()
	}
	return a.answered
}

func (a *askpass) isStopped() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.stopped
}

func (a *askpass) stop() answers {
	if a == nil {
		return answers{}
	}
	_ = a.listener.Close()
	_ = os.RemoveAll(a.dir)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stopped = true
	return a.answers
}

// Askpass answers ssh's prompt if that is why this process was started, and reports whether it was.
func Askpass(args []string) (handled bool, err error) {
	socket := os.Getenv(askpassSocket)
	if socket == "" || len(args) != 1 {
		return false, nil
	}
	style := os.Getenv("SSH_ASKPASS_PROMPT")
	if style == "none" { // It is a notice, such as to touch a security key.
		return true, nil
	}
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return true, err
	}
	defer conn.Close()
	q := question{Prompt: args[0], Confirm: style == "confirm", Asker: os.Getppid()}
	if err := json.NewEncoder(conn).Encode(q); err != nil {
		return true, err
	}
	length, err := os.Stdout.ReadFrom(conn)
	if err == nil && length == 0 {
		err = errors.New("ssh's question has no answer")
	}
	return true, err
}
