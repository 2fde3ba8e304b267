package pythonhost

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

// worker is one Python process. It ends when its socket is closed.
type worker struct {
	conn  *net.UnixConn
	lines *bufio.Scanner
	// pid is known once the process has greeted.
	pid int
}

// newWorker returns a worker, and the end of its socket that is for its process.
func newWorker() (*worker, *os.File, error) {
	syscall.ForkLock.RLock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(ends[0])
		syscall.CloseOnExec(ends[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	ours := os.NewFile(uintptr(ends[0]), "python")
	theirs := os.NewFile(uintptr(ends[1]), "python")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	w := &worker{conn: conn.(*net.UnixConn), lines: bufio.NewScanner(conn)}
	w.lines.Buffer(nil, action.MaxFrameSize)
	return w, theirs, nil
}

// fork asks a process that only forks for a copy of itself, and does not wait for it.
func (w *worker) fork() (*worker, error) {
	child, theirs, err := newWorker()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	if _, _, err := w.conn.WriteMsgUnix([]byte{0}, syscall.UnixRights(int(theirs.Fd())), nil); err != nil {
		child.close()
		return nil, errDied
	}
	return child, nil
}

// expectDone reads an answer that needs no conversation.
func (w *worker) expectDone() (value.Value, error) {
	for {
		verb, body, err := w.receive()
		switch {
		case err != nil:
			return nil, err
		case verb == "done":
			return body, nil
		case verb == "failed":
			return nil, errors.New(value.String(body))
		case verb == "ask":
			refusal := value.Texts([]string{"refused", "a plugin cannot reach variables or vaults while it is imported"})
			_ = w.send(refusal) // Reading tells why it failed.
		default:
			fmt.Fprintln(os.Stderr, value.String(body))
		}
	}
}

func (w *worker) awaitGreeting() error {
	greeting, err := w.expectDone()
	pid, _ := greeting.(value.Int)
	w.pid = int(pid)
	return err
}

func (w *worker) send(message value.Value) error {
	line := value.JSONFormat{ASCII: true}.Append(nil, message)
	_, err := w.conn.Write(append(line, '\n'))
	return err
}

func (w *worker) receive() (verb string, body value.Value, err error) {
	if !w.lines.Scan() {
		if errors.Is(w.lines.Err(), bufio.ErrTooLong) {
			return "", nil, fmt.Errorf("it sent more than the limit of %d MiB at once", action.MaxFrameSize>>20)
		}
		return "", nil, errDied
	}
	parsed, err := value.ParseJSON(w.lines.Bytes())
	if err != nil {
		return "", nil, err
	}
	message, _ := parsed.(value.List)
	if len(message) != 2 {
		return "", nil, errors.New("its Python process sent a malformed message")
	}
	return value.String(message[0]), message[1], nil
}

// interrupt raises KeyboardInterrupt in the plugin, so that it can clean up.
func (w *worker) interrupt() {
	_ = w.conn.SetReadDeadline(time.Now().Add(windDownTime)) // A closed socket needs none.
	w.signal(syscall.SIGINT)
}

func (w *worker) signal(signal syscall.Signal) {
	if w.pid > 0 {
		_ = syscall.Kill(w.pid, signal) // It may have ended.
	}
}

func (w *worker) kill() {
	w.signal(syscall.SIGKILL)
	w.close()
}

func (w *worker) close() { _ = w.conn.Close() }
