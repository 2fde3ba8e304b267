package execstream

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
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
	// Password is typed when Prompt appears on the process's standard error.
	Prompt   string
	Password []byte
	// LoggedIn, if set, is called when the node first speaks.
	LoggedIn func()
}

// LoginError says that the process ended or fell silent before any of muster ran.
type LoginError struct {
	// Said is the end of what it printed.
	Said string
	// Silent is set when it was still running.
	Silent bool
	// Prompts counts how often it asked for the password.
	Prompts int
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

// process is a started command with pipes to it.
type process struct {
	cmd     *exec.Cmd
	in, out *os.File
	lines   *bufio.Reader
	stderr  *transcript
	exited  chan struct{}
}

// Launch starts cmd, which must serve as an executor or run [Bootstrap], and connects to it.
func (l Launcher) Launch(ctx context.Context, cmd *exec.Cmd) (*Client, error) {
	p, err := l.start(cmd)
	if err != nil {
		return nil, err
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

func (l Launcher) start(cmd *exec.Cmd) (*process, error) {
	childIn, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childIn.Close()
	out, childOut, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, in.Close())
	}
	defer childOut.Close()
	p := &process{cmd: cmd, in: in, out: out, lines: bufio.NewReader(out), exited: make(chan struct{})}
	p.stderr = &transcript{secrets: l.Secrets, prompt: l.Prompt, answer: func(count int) {
		if count > 1 { // The password was wrong, and asking again could lock the account.
			_ = in.Close()
			return
		}
		_, _ = fmt.Fprintf(in, "%s\n", l.Password)
	}}
	cmd.Stdin = childIn
	cmd.Stdout = childOut
	cmd.Stderr = p.stderr
	// A connection-sharing ssh leaves a master behind that holds standard error.
	cmd.WaitDelay = 100 * time.Millisecond
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, in.Close(), out.Close())
	}
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

// end closes the pipes, gives the process time to leave, and returns its last words.
func (p *process) end(grace time.Duration) string {
	_ = p.in.Close()
	_ = p.out.Close()
	for _, wait := range []time.Duration{grace, exitGrace} { // Killing fails on a process of another user.
		select {
		case <-p.exited:
			return p.stderr.String()
		case <-time.After(wait):
			_ = p.cmd.Process.Kill()
		}
	}
	return p.stderr.String()
}

func (l Launcher) handshake(p *process) error {
	var binary Binary
	var platform Platform
	for spoke := false; ; spoke = true {
		word, rest, err := p.listen(l.Patience)
		if err != nil {
			return p.explain(err, spoke)
		}
		if !spoke && l.LoggedIn != nil {
			l.LoggedIn()
		}
		switch {
		case word == saidReady:
			return nil
		case word == saidPlatform && !spoke && l.Binary != nil:
			platform = parsePlatform(rest)
			binary, err = l.Binary(platform)
			if err != nil {
				return err
			}
			_, _ = fmt.Fprintf(p.in, "%x %d\n", binary.SHA256, binary.Size) // A dead peer shows in the next read.
		case word == saidUpload && binary.Path != "":
			if err := p.upload(binary); err != nil {
				return err
			}
		case word == saidNowhere:
			return fmt.Errorf(
				"there is no directory to run the executor from: each of %s is noexec, read-only or another user's; set ansible_remote_tmp to one that is not",
				strings.Join(strings.Fields(rest), ", "))
		case word == saidRejected:
			return fmt.Errorf("%s; check that the disk has room, and that the executor is static: %s",
				withLastWords("the executor did not run after its upload to "+rest, p.end(exitGrace)),
				BuildCommand(platform))
		default:
			return fmt.Errorf("the node said %q out of turn", word)
		}
	}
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
func (p *process) listen(patience time.Duration) (word, rest string, err error) {
	_ = p.out.SetReadDeadline(time.Now().Add(patience))
	for chatter := 0; chatter < maxChatter; {
		line, err := p.lines.ReadSlice('\n')
		if said, ours := strings.CutPrefix(string(line), marker); ours && err == nil {
			word, rest, _ = strings.Cut(strings.TrimSpace(said), " ")
			return word, rest, nil
		}
		p.stderr.note(line)
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", "", err
		}
		chatter += len(line)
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
	return &LoginError{Said: p.end(exitGrace), Prompts: p.stderr.promptCount()}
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

// transcript keeps the end of what a process printed, and answers its password prompts.
type transcript struct {
	secrets *mask.Set
	prompt  string
	answer  func(count int)

	mu      sync.Mutex
	text    []byte
	prompts int
}

func (t *transcript) Write(data []byte) (int, error) {
	t.note(data)
	t.mu.Lock()
	defer t.mu.Unlock()
	if before, after, found := bytes.Cut(t.text, []byte(t.prompt)); found && t.prompt != "" {
		t.text = slices.Concat(before, after)
		t.prompts++
		t.answer(t.prompts)
	}
	return len(data), nil
}

func (t *transcript) note(data []byte) {
	const kept = 2 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, data...)
	if len(t.text) > 32*kept {
		// Masked before it is cut, so that no half of a secret remains.
		t.text = []byte(t.secrets.Hide(string(t.text)))
		t.text = t.text[max(0, len(t.text)-kept):]
	}
}

func (t *transcript) promptCount() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.prompts
}

func (t *transcript) String() string {
	const shown = 5
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.FieldsFunc(t.secrets.Hide(string(t.text)), func(r rune) bool { return r == '\n' || r == '\r' })
	return strings.TrimSpace(strings.Join(lines[max(0, len(lines)-shown):], "\n"))
}
