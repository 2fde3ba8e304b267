package bridge

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/value"
)

//go:embed helper.py
var helperSource string

// helper is the one Python process that applies filters and tests, one at a time.
// It starts on first use, and again after it has died. The zero value is ready.
type helper struct {
	mu      sync.Mutex
	cmd     *exec.Cmd
	input   io.WriteCloser
	answers *bufio.Scanner
	said    lastWords
}

// lastWords keeps the end of what the helper has printed.
type lastWords struct{ text []byte }

func (w *lastWords) Write(text []byte) (int, error) {
	const most = 64 << 10
	w.text = append(w.text[max(0, len(w.text)-most):], text...)
	return len(text), nil
}

func (h *helper) start(python string, collections []string) (err error) {
	if python == "" {
		return errors.New("it is written in Python, and this machine has none; " + installHint)
	}
	cmd := exec.Command(python, "-B", "-c", helperSource)
	cmd.Env = append(os.Environ(), "ANSIBLE_COLLECTIONS_PATH="+strings.Join(collections, ":"), "PYTHONUTF8=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Stderr = &h.said
	cmd.WaitDelay = time.Second
	h.input, err = cmd.StdinPipe()
	if err != nil {
		return err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	h.answers = bufio.NewScanner(output)
	h.said = lastWords{}
	h.answers.Buffer(nil, execstream.MaxFrameSize)
	if err = cmd.Start(); err == nil {
		h.cmd = cmd
	}
	return err
}

func (h *helper) ask(ctx context.Context, python string, collections []string, request *value.Map) (*value.Map, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if h.cmd == nil {
		if err := h.start(python, collections); err != nil {
			return nil, err
		}
	}
	pid := h.cmd.Process.Pid
	spared := context.AfterFunc(ctx, func() { _ = syscall.Kill(-pid, syscall.SIGKILL) })
	_, err := h.input.Write(append(value.JSONFormat{ASCII: true}.Append(nil, request), '\n'))
	answered := err == nil && h.answers.Scan()
	if !spared() {
		_ = h.stop()
		return nil, context.Cause(ctx)
	} else if !answered {
		err := errors.Join(h.answers.Err(), h.stop())
		said := strings.TrimSpace(string(h.said.text))
		//nolint:errorlint // It may be nil.
		return nil, fmt.Errorf("the Python helper ended (%v): %s", err,
			said[strings.LastIndexByte(said, '\n')+1:])
	}
	parsed, err := value.ParseJSON(h.answers.Bytes())
	answer, _ := parsed.(*value.Map)
	if err == nil && answer.Has("error") {
		err = errors.New(answer.Text("error"))
	}
	return answer, err
}

// stop needs the lock.
func (h *helper) stop() error {
	cmd := h.cmd
	h.cmd = nil
	_ = h.input.Close()
	// The end of its input lets it clean up after itself.
	defer time.AfterFunc(time.Second, func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }).Stop()
	return cmd.Wait()
}

func (h *helper) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.cmd != nil {
		_ = h.stop() // The run's result stands, however it ends.
	}
}
