package execstream

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/musterfleet/muster/proto/mask"
)

// lastWordsTime is how long standard error is read after its process has ended.
// A connection-sharing ssh leaves a master behind that holds it open.
const lastWordsTime = 100 * time.Millisecond

// process is a started command with pipes to it.
type process struct {
	cmd     *exec.Cmd
	in, out *os.File
	lines   *bufio.Reader
	said    *transcript
	// overhear may be nil. It is not called once loggedIn is set.
	overhear func(text []byte, input io.WriteCloser)
	loggedIn atomic.Bool
	// exited closes when it has ended, and all that it wrote to standard error is in said.
	exited chan struct{}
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
	stderr, childErr, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, in.Close(), out.Close())
	}
	defer childErr.Close()

	cmd.Stdin = childIn
	cmd.Stdout = childOut
	cmd.Stderr = childErr
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, in.Close(), out.Close(), stderr.Close())
	}
	p := &process{
		cmd:      cmd,
		in:       in,
		out:      out,
		said:     &transcript{secrets: l.Secrets},
		overhear: l.Overhear,
		exited:   make(chan struct{}),
	}
	p.lines = bufio.NewReader(io.TeeReader(out, listener{p}))
	go p.wait(stderr)
	return p, nil
}

// listener passes what is written to it on to [Launcher.Overhear].
type listener struct{ *process }

func (l listener) Write(text []byte) (int, error) {
	if l.overhear != nil && !l.loggedIn.Load() {
		l.overhear(text, l.in)
	}
	return len(text), nil
}

func (p *process) wait(stderr *os.File) {
	defer close(p.exited)
	defer stderr.Close()
	var reading sync.WaitGroup
	reading.Go(func() { p.readErrors(stderr) })
	_ = p.cmd.Wait()
	_ = stderr.SetReadDeadline(time.Now().Add(lastWordsTime))
	reading.Wait()
}

func (p *process) readErrors(stderr *os.File) {
	buffer := make([]byte, 4<<10)
	for {
		length, err := stderr.Read(buffer)
		p.said.note(buffer[:length])
		_, _ = listener{p}.Write(buffer[:length])
		if errors.Is(err, os.ErrDeadlineExceeded) {
			// On a busy machine the deadline can pass before the last words have been read.
			p.said.note(readWaiting(stderr))
		}
		if err != nil {
			return
		}
	}
}

// readWaiting returns what a pipe holds, without waiting for more.
func readWaiting(pipe *os.File) []byte {
	const pipeSize = 64 << 10
	raw, err := pipe.SyscallConn()
	if err != nil {
		return nil
	}
	buffer := make([]byte, pipeSize)
	length := 0
	_ = raw.Control(func(fd uintptr) { length, _ = syscall.Read(int(fd), buffer) })
	return buffer[:max(length, 0)]
}

// end closes the pipes, gives the process time to leave, and returns its last words.
func (p *process) end(grace time.Duration) string {
	_ = p.in.Close()
	_ = p.out.Close()
	for _, wait := range []time.Duration{grace, exitGrace} { // Killing fails on a process of another user.
		select {
		case <-p.exited:
			return p.said.String()
		case <-time.After(wait):
			_ = p.cmd.Process.Kill()
		}
	}
	return p.said.String()
}

// exitCode is -1 for a process that a signal ended, or that has not ended.
func (p *process) exitCode() int {
	select {
	case <-p.exited:
		return p.cmd.ProcessState.ExitCode()
	default:
		return -1
	}
}

// transcript keeps the end of what a process printed.
type transcript struct {
	secrets *mask.Set

	mu   sync.Mutex
	text []byte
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

func (t *transcript) String() string {
	const shown = 5
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.FieldsFunc(t.secrets.Hide(string(t.text)), func(r rune) bool { return r == '\n' || r == '\r' })
	return strings.TrimSpace(strings.Join(lines[max(0, len(lines)-shown):], "\n"))
}
