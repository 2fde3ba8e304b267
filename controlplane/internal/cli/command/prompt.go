package command

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/musterfleet/muster/controlplane/internal/report"
)

const controllingTerminal = "/dev/tty"

// Ask puts a question to whoever is at the terminal. Answered is false when standard input is none.
func (app *App) Ask(ctx context.Context, question string, private bool) (answer string, answered bool, err error) {
	if !app.AnswersPiped && !term.IsTerminal(int(app.Stdin.Fd())) {
		return "", false, nil
	}
	if app.Fleet != nil {
		defer app.Fleet.Pause()()
	}
	answer, err = readAnswer(ctx, app.Stdin, app.Stderr, question, private)
	return answer, true, err
}

// AskPassword reads from the controlling terminal, or failing that one line of standard input.
func (app *App) AskPassword(ctx context.Context, question string) (string, error) {
	input := app.Stdin
	if tty, err := os.Open(controllingTerminal); err == nil {
		defer tty.Close()
		input = tty
	}
	password, err := readAnswer(ctx, input, app.Stderr, question, true)
	app.Secrets.Add(password)
	return password, err
}

// HasTerminal reports whether the process has a controlling terminal.
func HasTerminal() bool {
	tty, err := os.Open(controllingTerminal)
	return err == nil && tty.Close() == nil
}

// AskAtTerminal asks at the controlling terminal, as ssh does, wherever the standard streams lead.
func (app *App) AskAtTerminal(ctx context.Context, question string, private bool) (string, error) {
	tty, err := os.OpenFile(controllingTerminal, os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	defer tty.Close()
	if app.Fleet != nil {
		defer app.Fleet.Pause()()
	}
	return readAnswer(ctx, tty, tty, question, private)
}

func readAnswer(ctx context.Context, input *os.File, output io.Writer, question string, private bool) (string, error) {
	fd := int(input.Fd())
	read := func() (string, error) { return ReadLine(input) }
	if state, err := term.GetState(fd); err == nil && private {
		// An interrupt leaves the read below unfinished, and with it the echo off.
		defer func() { _ = term.Restore(fd, state) }()
		read = func() (string, error) {
			answer, err := term.ReadPassword(fd)
			return string(answer), err
		}
	}
	if private {
		defer fmt.Fprintln(output)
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
	fmt.Fprint(output, report.Neutralise(question))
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

// ReadLine takes one byte at a time, to leave the rest for the next reader.
func ReadLine(r io.Reader) (string, error) {
	var line []byte
	for next := make([]byte, 1); ; line = append(line, next[0]) {
		if _, err := io.ReadFull(r, next); err != nil && len(line) == 0 {
			return "", err
		} else if err != nil || next[0] == '\n' {
			return strings.TrimSuffix(string(line), "\r"), nil
		}
	}
}
