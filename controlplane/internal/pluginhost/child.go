package pluginhost

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
)

// child is the operating system's side of a process. It stands in for
// go-plugin's own runner, which hands over standard input and lets a plugin
// outlive its host.
type child struct {
	process   *process
	cmd       *exec.Cmd
	socketDir string
	// handshake gets the one line of output that is meant for go-plugin.
	handshake    *io.PipeReader
	handshakeEnd *io.PipeWriter

	// exited closes once what follows is final.
	exited          chan struct{}
	protocolVersion string
	lastWords       string
}

func newChild(p *process, environ []string, socketDir string) *child {
	c := &child{process: p, socketDir: socketDir, exited: make(chan struct{})}
	c.cmd = exec.CommandContext(p.life, p.program.argv[0], p.program.argv[1:]...)
	c.cmd.Env = environ
	// A process that left the group may hold the outputs open.
	c.cmd.WaitDelay = ExitTime / 2
	c.handshake, c.handshakeEnd = io.Pipe()
	return c
}

func (c *child) Start(context.Context) error {
	group, err := StartGroup()
	if err != nil {
		return err
	}
	stdout := c.process.output.stream(nil)
	stderr := c.process.output.stream(c.remember)
	front := &handshakeFinder{child: c, rest: stdout}
	c.cmd.Stdout, c.cmd.Stderr = front, stderr
	group.Add(c.cmd)
	if err := c.cmd.Start(); err != nil {
		group.End()
		return err
	}
	go func() {
		_ = c.cmd.Wait() // ProcessState tells.
		c.process.kill()
		group.End()
		_, _ = stdout.Write(front.line)
		stdout.close()
		stderr.close()
		close(c.exited)
		_ = c.handshakeEnd.Close()
	}()
	return nil
}

// remember keeps the headline of a Go crash, or else the last line.
func (c *child) remember(line string) {
	const longest = 300
	crashed := strings.HasPrefix(c.lastWords, "panic: ") || strings.HasPrefix(c.lastWords, "fatal error: ")
	line = strings.TrimSpace(line)
	if line != "" && !crashed {
		c.lastWords = strings.ToValidUTF8(line[:min(len(line), longest)], "")
	}
}

func (c *child) describeExit() string {
	if c.lastWords == "" {
		return fmt.Sprintf("(%s)", c.cmd.ProcessState)
	}
	return fmt.Sprintf("(%s): %s", c.cmd.ProcessState, c.lastWords)
}

func (c *child) Wait(context.Context) error {
	<-c.exited
	return nil
}

func (c *child) Kill(context.Context) error {
	c.process.kill()
	return nil
}

func (c *child) ID() string {
	if c.cmd.Process == nil {
		return ""
	}
	return strconv.Itoa(c.cmd.Process.Pid)
}

func (c *child) Name() string                    { return c.process.program.plugin }
func (c *child) Diagnose(context.Context) string { return "" }
func (c *child) Stdout() io.ReadCloser           { return c.handshake }
func (c *child) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }

func (c *child) PluginToHost(network, address string) (string, string, error) {
	if network != "unix" {
		return "", "", errors.New("a plugin must listen on a unix socket")
	}
	return network, address, nil
}

func (c *child) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}

// handshakeFinder takes the handshake out of standard output. What a plugin
// prints before it is output like any other.
type handshakeFinder struct {
	child *child
	rest  io.Writer
	line  []byte
}

func (f *handshakeFinder) Write(text []byte) (int, error) {
	const longestHandshake = 16 << 10
	size := len(text)
	for f.child.protocolVersion == "" && len(text) > 0 {
		_, after, complete := bytes.Cut(text, []byte("\n"))
		f.line = append(f.line, text[:len(text)-len(after)]...)
		text = after
		if !complete && len(f.line) < longestHandshake {
			continue
		}
		to := f.rest
		parts, isHandshake := SplitHandshake(string(f.line))
		if complete && isHandshake {
			f.child.protocolVersion, to = parts[1], f.child.handshakeEnd
		}
		if _, err := to.Write(f.line); err != nil {
			return 0, err
		}
		f.line = nil
	}
	_, err := f.rest.Write(text)
	return size, err
}

// SplitHandshake returns the fields of a line of output, and whether muster takes it for the handshake.
func SplitHandshake(line string) ([]string, bool) {
	parts := strings.Split(line, "|")
	return parts, len(parts) >= 4 && isNumber(parts[0]) && isNumber(parts[1])
}

func isNumber(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}
