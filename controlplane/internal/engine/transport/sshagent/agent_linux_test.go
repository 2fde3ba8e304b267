package sshagent

import (
	"bufio"
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

func keysAt(socket string) int {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return -1
	}
	defer conn.Close()
	keys, _ := agent.NewClient(conn).List()
	return len(keys)
}

// The agent runs in a child, to which this process is no descendant.
func TestOnlyItsOwnProcessesAreOfferedTheKeys(t *testing.T) {
	if os.Getenv("SERVE_AGENT") != "" {
		block, _ := ssh.MarshalPrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), "")
		socket, stop, err := Serve(string(pem.EncodeToMemory(block)))
		if err != nil {
			t.Fatal(err)
		}
		defer stop()
		fmt.Println(socket, keysAt(socket))
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	child := exec.Command(os.Args[0], "-test.run", t.Name())
	child.Env = append(os.Environ(), "SERVE_AGENT=1")
	input, _ := child.StdinPipe()
	output, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = input.Close()
		_ = child.Wait()
	}()
	var socket string
	var own int
	if _, err := fmt.Fscanln(bufio.NewReader(output), &socket, &own); err != nil || own != 1 || keysAt(socket) != 0 {
		t.Errorf("it was offered %d keys itself, and this process %d: %v", own, keysAt(socket), err)
	}
}
