package warm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/socketpair"
)

// startPatience is how long an interpreter may take to load the common module_utils.
const startPatience = 30 * time.Second

// server is a running interpreter. python/muster_warm/server.py describes what the two say to each other.
type server struct {
	process *exec.Cmd
	control *net.UnixConn
	// ended closes when it has been stopped, and has gone.
	ended chan struct{}
}

func startServer(ctx context.Context, how launch, program, payload string) (*server, error) {
	control, theirs, err := socketpair.New(syscall.SOCK_SEQPACKET)
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{
		Path:        how.program,
		Args:        slices.Concat(how.argv, []string{program, how.program, payload}),
		Env:         how.environment(),
		ExtraFiles:  []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = cmd.Start()
	theirs.Close()
	if err != nil {
		control.Close()
		return nil, err
	}
	s := &server{process: cmd, control: control, ended: make(chan struct{})}
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	pid, err := expect(ctx, control, "ready")
	if err == nil && pid != cmd.Process.Pid {
		// It may hold a lock, limit the time, or give Python another user or other process numbers.
		err = errors.New("the interpreter runs beneath a wrapper")
	}
	if err != nil {
		_ = module.SignalSession(cmd.Process.Pid, syscall.SIGKILL) // It may have ended already.
		s.stop()
		return nil, err
	}
	return s, nil
}

// stop ends an interpreter that has no calls.
func (s *server) stop() {
	s.control.Close()
	_ = s.process.Process.Kill() // It may have ended already.
	go func() {
		_ = s.process.Wait() // A wrapper of another user cannot be killed, and ends in its own time.
		close(s.ended)
	}()
}

// expect reads one packet, which must be the word and a number.
func expect(ctx context.Context, conn *net.UnixConn, word string) (int, error) {
	stop := context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })
	defer stop()
	packet := make([]byte, 64)
	length, err := conn.Read(packet)
	if err != nil {
		return 0, err
	}
	number, expected := strings.CutPrefix(string(packet[:length]), word+" ")
	if !expected {
		return 0, fmt.Errorf("the interpreter said %q", packet[:length])
	}
	return strconv.Atoi(number)
}
