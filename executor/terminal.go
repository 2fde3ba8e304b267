package executor

import (
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/creack/pty"
)

const (
	// mostShown bounds what is kept of a terminal's output.
	mostShown = 4 << 10
	// hangUpTime is how long a terminal that something still holds is read before it is closed.
	hangUpTime = 200 * time.Millisecond
)

// terminal is a controlling terminal for a become method that reads its password from nothing else, or that insists
// on one. The stream does not pass through it.
type terminal struct {
	ours, theirs *os.File
	// shown receives the start of its output, when that has ended.
	shown chan string
}

// attachTerminal gives cmd, which must start a session, a terminal whose prompts are answered.
func attachTerminal(cmd *exec.Cmd, prompts *passwordPrompts) (*terminal, error) {
	ours, theirs, err := pty.Open()
	if err != nil {
		return nil, err
	}
	t := &terminal{ours: ours, theirs: theirs, shown: make(chan string, 1)}
	cmd.ExtraFiles = []*os.File{theirs}
	cmd.SysProcAttr.Setctty = true
	cmd.SysProcAttr.Ctty = 3
	go t.read(prompts)
	return t, nil
}

func (t *terminal) read(prompts *passwordPrompts) {
	var shown strings.Builder
	buffer := make([]byte, 1<<10)
	for {
		length, err := t.ours.Read(buffer)
		if err != nil {
			t.shown <- shown.String()
			return
		}
		if shown.Len() < mostShown {
			shown.Write(buffer[:length])
		}
		prompts.hear(buffer[:length], keyboard{t.ours})
	}
}

// keyboard types at a terminal.
type keyboard struct{ *os.File }

// Close types Ctrl-C, which unlike an empty answer does not count as a wrong password.
func (k keyboard) Close() error {
	_, err := k.WriteString("\x03")
	return err
}

// close hangs up on whatever still has the terminal, and returns what it has shown. Nil does nothing.
func (t *terminal) close() string {
	if t == nil {
		return ""
	}
	defer t.ours.Close()
	_ = t.theirs.Close()
	select {
	case shown := <-t.shown:
		return strings.ReplaceAll(shown, "\r", "")
	case <-time.After(hangUpTime):
		return ""
	}
}
