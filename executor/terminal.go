package executor

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/creack/pty"
)

// passwordTerminal is a controlling terminal for a program that, like doas, reads its password from nothing else.
type passwordTerminal struct {
	ours, theirs *os.File
	prompts      atomic.Int32
}

// attachTerminal gives cmd, which must start a session, a terminal at which the password is typed once.
func attachTerminal(cmd *exec.Cmd, password []byte) (*passwordTerminal, error) {
	ours, theirs, err := pty.Open()
	if err != nil {
		return nil, err
	}
	t := &passwordTerminal{ours: ours, theirs: theirs}
	cmd.ExtraFiles = []*os.File{theirs}
	cmd.SysProcAttr.Setctty = true
	cmd.SysProcAttr.Ctty = 3
	go func() {
		for said := bufio.NewReader(ours); ; {
			phrase, err := said.ReadString(':')
			if err != nil {
				return
			}
			if strings.Contains(strings.ToLower(phrase), "password") && t.prompts.Add(1) == 1 {
				_, _ = ours.Write(slices.Concat(password, []byte("\n"))) // The login fails without it.
			}
		}
	}()
	return t, nil
}

// Close hangs up on whatever still has the terminal.
func (t *passwordTerminal) Close() error { return errors.Join(t.theirs.Close(), t.ours.Close()) }
