package warm

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/socketpair"
)

// killPatience is how long a killed child may take to end, before its call returns anyway.
const killPatience = time.Second

var (
	// errStale says that the module has not run, and that the interpreter is out of date or gone.
	errStale = errors.New("the warm interpreter is stale")
	errLost  = errors.New("outcome unknown: the Python interpreter that had started it died during the task")
)

func (s *server) run(ctx context.Context, node *module.Node, call Call, env []string) (module.Exit, error) {
	var pid int
	exit, err := module.Capture(ctx, node, func(ctx context.Context, stdout, stderr *os.File) (int, error) {
		stdin, input, err := os.Pipe()
		if err != nil {
			return 0, err
		}
		defer input.Close()
		status, err := s.send(call.Payload, stdin, stdout, stderr)
		stdin.Close()
		if err != nil {
			return 0, errStale
		}
		defer status.Close()
		// The child does nothing before it has its input, so up to here the call can still be run in another way.
		pid, err = expect(ctx, status, "started")
		if err != nil {
			return 0, errStale
		}
		go func() {
			defer input.Close()
			_, _ = input.Write(append(firstLine(call.Args, env), call.Stdin...)) // The child need not read it all.
		}()
		return await(ctx, status, pid)
	})
	if err != nil && pid > 0 {
		_ = module.SignalSession(pid, syscall.SIGKILL) // The leader may have gone before its group did.
	}
	return exit, err
}

// send asks for a child with these standard streams, and returns the socket on which its fate is told.
func (s *server) send(payload string, streams ...*os.File) (*net.UnixConn, error) {
	status, theirs, err := socketpair.New(syscall.SOCK_SEQPACKET)
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	descriptors := []int{int(theirs.Fd())}
	for _, stream := range streams {
		descriptors = append(descriptors, int(stream.Fd())) // Fd also makes it block, as the child expects.
	}
	_, _, err = s.control.WriteMsgUnix([]byte(payload), syscall.UnixRights(descriptors...), nil)
	if err != nil {
		status.Close()
		return nil, err
	}
	return status, nil
}

// await returns the child's exit status. If ctx ends first, it kills the child's session.
func await(ctx context.Context, status *net.UnixConn, pid int) (int, error) {
	stop := context.AfterFunc(ctx, func() {
		_ = syscall.Kill(pid, syscall.SIGKILL)                   // It may have ended, or not lead its session yet.
		_ = module.SignalSession(pid, syscall.SIGKILL)           // Likewise.
		_ = status.SetReadDeadline(time.Now().Add(killPatience)) // It may be closed by now.
	})
	defer stop()
	code, err := expect(context.WithoutCancel(ctx), status, "exited")
	if err != nil {
		return 0, errLost
	}
	return code, nil
}

// firstLine is what a child reads before the module gets its input.
func firstLine(args, env []string) []byte {
	line, _ := json.Marshal(map[string][]string{"argv": bytewise(args), "env": bytewise(env)}) // Text always encodes.
	return append(line, '\n')
}

// bytewise turns each byte into a character, so that JSON can carry what is not UTF-8.
func bytewise(texts []string) []string {
	out := make([]string, len(texts))
	for i, text := range texts {
		characters := make([]rune, len(text))
		for at, b := range []byte(text) {
			characters[at] = rune(b)
		}
		out[i] = string(characters)
	}
	return out
}
