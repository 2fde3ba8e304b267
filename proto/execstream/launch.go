package execstream

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/musterfleet/muster/proto/mask"
)

const (
	// maxChatter bounds what a login may print before the executor speaks.
	maxChatter = 1 << 20
	// exitGrace is how long a process has to leave after its input has closed.
	exitGrace = 3 * time.Second
)

// Launcher starts a process that leads to an executor.
type Launcher struct {
	Secrets *mask.Set
	// Binary finds the executor to upload, for a command that runs [Bootstrap].
	Binary func(Platform) (Binary, error)
	// Patience bounds each wait for the node to speak.
	Patience time.Duration
	// Excused, if set, returns when the process last had a reason to be silent. Patience counts from then.
	Excused func() time.Time
	// Deferred is the script to send, to a command that runs [Receiver].
	Deferred *Bootstrap
	// Overhear, if set, is given all that the process prints until the node first speaks, and its standard input.
	Overhear func(text []byte, input io.WriteCloser)
	// Started, if set, is given the id of the process.
	Started func(pid int)
	// LoggedIn, if set, is called when the node first speaks.
	LoggedIn func()
}

// LoginError says that the process ended or fell silent before any of muster ran.
type LoginError struct {
	// Said is the end of what it printed.
	Said string
	// Silent is set when it was still running.
	Silent bool
	// ExitCode is how it ended otherwise. It is -1 after a signal.
	ExitCode int
}

func (e *LoginError) Error() string {
	if e.Silent {
		return withLastWords("the login gave no shell in time; a shell profile may be waiting for input", e.Said)
	}
	if e.Said == "" {
		return "the login ended without starting a shell; the account may have none"
	}
	return e.Said
}

// Launch starts cmd, which must serve as an executor or run [Bootstrap], and connects to it.
func (l Launcher) Launch(ctx context.Context, cmd *exec.Cmd) (*Client, error) {
	p, err := l.start(cmd)
	if err != nil {
		return nil, err
	}
	if l.Started != nil {
		l.Started(cmd.Process.Pid)
	}
	stop := context.AfterFunc(ctx, func() { p.end(0) })
	err = l.handshake(p)
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		p.end(0)
		return nil, err
	}
	_ = p.out.SetReadDeadline(time.Time{})
	return Connect(ctx, newPipeConn(p.lines, p.out, p.in), l.Secrets, func() string { return p.end(exitGrace) })
}

func (l Launcher) handshake(p *process) error {
	var binary Binary
	var platform Platform
	for spoke := false; ; spoke = true {
		word, rest, err := l.listen(p)
		if err != nil {
			return p.explain(err, spoke)
		}
		if !spoke {
			p.loggedIn.Store(true)
			if l.LoggedIn != nil {
				l.LoggedIn()
			}
		}
		// A write to a dead peer shows in the next read.
		switch {
		case word == saidReady:
			return nil
		case word == saidShell && !spoke && l.Deferred != nil:
			_, _ = io.WriteString(p.in, l.Deferred.line())
		case word == saidPlatform && binary.Path == "" && l.Binary != nil:
			platform = parsePlatform(rest)
			binary, err = l.Binary(platform)
			if err != nil {
				return err
			}
			_, _ = fmt.Fprintf(p.in, "%x %d\n", binary.SHA256, binary.Size)
		case word == saidUpload && binary.Path != "":
			if err := p.upload(binary); err != nil {
				return err
			}
		case word == saidNowhere:
			return fmt.Errorf("there is no directory to run the executor from: each of %s is noexec, read-only or "+
				"another user's; set ansible_remote_tmp to one that is not", strings.Join(strings.Fields(rest), ", "))
		case word == saidRejected:
			return explainRejection(rest, p.end(exitGrace), platform)
		default:
			return fmt.Errorf("the node said %q out of turn", word)
		}
	}
}

// explainRejection takes the script's report: the exit status of the upload or of its check, and the directory.
func explainRejection(report, said string, platform Platform) error {
	const cannotExecute = "126"
	status, directory, _ := strings.Cut(report, " ")
	failure := withLastWords("the executor did not run after its upload to "+directory, said)
	if status == cannotExecute && !strings.Contains(said, "format error") {
		return fmt.Errorf("%s; a policy such as fapolicyd's or SELinux's forbids it there, "+
			"so set ansible_remote_tmp to a directory that the policy allows", failure)
	}
	return fmt.Errorf("%s; check that the disk has room, and that the executor is static: %s",
		failure, BuildCommand(platform))
}

// BuildCommand is the command that builds the executor for a platform.
func BuildCommand(p Platform) string {
	return fmt.Sprintf(
		"CGO_ENABLED=0 GOOS=%s GOARCH=%s go build -tags grpcnotrace -ldflags=-s -o muster-executor-%s ./executor/cmd/muster-executor",
		p.OS, p.Arch, p)
}

var errChatter = fmt.Errorf("the login printed more than %d KiB before starting a shell; quieten the shell profile",
	maxChatter>>10)

// listen returns the next line that the script or the executor printed.
func (l Launcher) listen(p *process) (word, rest string, err error) {
	_ = p.out.SetReadDeadline(time.Now().Add(l.Patience))
	for chatter := 0; chatter < maxChatter; {
		line, err := p.lines.ReadSlice('\n')
		if said, ours := strings.CutPrefix(string(line), marker); ours && err == nil {
			word, rest, _ = strings.Cut(strings.TrimSpace(said), " ")
			return word, rest, nil
		}
		p.said.note(line)
		chatter += len(line)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded) && l.Excused != nil:
			deadline := l.Excused().Add(l.Patience)
			if time.Now().After(deadline) {
				return "", "", err
			}
			_ = p.out.SetReadDeadline(deadline)
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return "", "", err
		}
	}
	return "", "", errChatter
}

func (p *process) explain(err error, spoke bool) error {
	silent := errors.Is(err, os.ErrDeadlineExceeded)
	switch {
	case errors.Is(err, errChatter):
		return err
	case spoke:
		return errors.New(withLastWords("the executor did not start", p.end(exitGrace)))
	case silent:
		return &LoginError{Said: p.end(0), Silent: true}
	}
	said := p.end(exitGrace)
	return &LoginError{Said: said, ExitCode: p.exitCode()}
}

func (p *process) upload(binary Binary) error {
	file, err := os.Open(binary.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, _ = io.CopyN(p.in, file, binary.Size) // The node checks the digest, and says what went wrong.
	return nil
}
