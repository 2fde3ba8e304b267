package transport

import (
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// askpassSocket names the variable that tells a muster started by ssh where to get the password.
const askpassSocket = "MUSTER_ASKPASS_SOCKET"

// offerPassword makes the ssh in cmd ask this process for the password, over a
// private socket, so that it is in no argument, environment or file.
func offerPassword(cmd *exec.Cmd, self, password string) (stop func(), err error) {
	// TMPDIR may be longer than a socket's address can be.
	dir, err := os.MkdirTemp("/tmp", "muster-")
	if err != nil {
		return nil, err
	}
	socket := filepath.Join(dir, "askpass")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = io.WriteString(conn, password+"\n")
			_ = conn.Close()
		}
	}()
	cmd.Env = append(os.Environ(), "SSH_ASKPASS="+self, "SSH_ASKPASS_REQUIRE=force", askpassSocket+"="+socket)
	return func() {
		_ = listener.Close()
		_ = os.RemoveAll(dir)
	}, nil
}

// Askpass answers ssh's prompt if that is why this process was started, and reports whether it was.
func Askpass(args []string) (handled bool, err error) {
	socket := os.Getenv(askpassSocket)
	if socket == "" || len(args) != 1 {
		return false, nil
	}
	// ssh asks about unknown host keys the same way.
	if prompt := strings.ToLower(args[0]); !strings.Contains(prompt, "password") || strings.Contains(prompt, "yes/no") {
		return true, errors.New("ssh asked for something other than the password")
	}
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return true, err
	}
	defer conn.Close()
	_, err = io.Copy(os.Stdout, conn)
	return true, err
}
