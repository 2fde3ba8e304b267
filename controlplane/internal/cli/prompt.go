package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/musterfleet/muster/controlplane/internal/report"
)

// ask puts a question to whoever is at the terminal. Answered is false when standard input is none.
func (a *app) ask(ctx context.Context, question string, private bool) (answer string, answered bool, err error) {
	if !a.answersPiped && !term.IsTerminal(int(a.stdin.Fd())) {
		return "", false, nil
	}
	if a.fleet != nil {
		defer a.fleet.Pause()()
	}
	answer, err = a.readAnswer(ctx, a.stdin, question, private)
	return answer, true, err
}

// askPassword reads from the controlling terminal, or failing that one line of standard input.
func (a *app) askPassword(ctx context.Context, question string) (string, error) {
	input := a.stdin
	if tty, err := os.Open("/dev/tty"); err == nil {
		defer tty.Close()
		input = tty
	}
	password, err := a.readAnswer(ctx, input, question, true)
	a.secrets.Add(password)
	return password, err
}

func (a *app) readAnswer(ctx context.Context, input *os.File, question string, private bool) (string, error) {
	fd := int(input.Fd())
	read := func() (string, error) { return readLine(input) }
	if state, err := term.GetState(fd); err == nil && private {
		// An interrupt leaves the read below unfinished, and with it the echo off.
		defer func() { _ = term.Restore(fd, state) }()
		read = func() (string, error) {
			answer, err := term.ReadPassword(fd)
			return string(answer), err
		}
	}
	if private {
		defer fmt.Fprintln(a.stderr)
	}
	type reply struct {
		answer string
		err    error
	}
	replies := make(chan reply, 1)
	go func() {
		answer, err := read()
		replies <- reply{answer, err}
	}()
	fmt.Fprint(a.stderr, report.Neutralise(question))
	select {
	case r := <-replies:
		if r.err != nil {
			return "", fmt.Errorf("no answer to %q: %w", strings.TrimSpace(question), r.err)
		}
		return r.answer, nil
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// readLine takes one byte at a time, to leave the rest for the next reader.
func readLine(r io.Reader) (string, error) {
	var line []byte
	for next := make([]byte, 1); ; line = append(line, next[0]) {
		if _, err := io.ReadFull(r, next); err != nil && len(line) == 0 {
			return "", err
		} else if err != nil || next[0] == '\n' {
			return strings.TrimSuffix(string(line), "\r"), nil
		}
	}
}
