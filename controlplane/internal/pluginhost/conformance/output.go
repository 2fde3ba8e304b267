package conformance

import (
	"bytes"
	"cmp"
	"strings"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/pluginhost"
)

const (
	longestLine   = 16 << 10
	longestQuoted = 200
)

// output reads one of a process's two outputs, and keeps little of it.
type output struct {
	meter *pluginhost.Meter
	// handshake gets the fields of the first line that looks like one.
	handshake chan []string

	mu   sync.Mutex
	line []byte
	// last is the headline of a Go crash, or else the last whole line.
	last string
}

func newOutput(meter *pluginhost.Meter) *output {
	return &output{meter: meter, handshake: make(chan []string, 1)}
}

func (o *output) Write(text []byte) (int, error) {
	o.meter.Count(len(text), bytes.Count(text, []byte("\n")))
	o.mu.Lock()
	defer o.mu.Unlock()
	for part := range bytes.Lines(text) {
		o.line = append(o.line, part[:min(len(part), longestLine-len(o.line))]...)
		if bytes.HasSuffix(part, []byte("\n")) {
			o.take(strings.TrimRight(string(o.line), " \t\r\n"))
			o.line = o.line[:0]
		}
	}
	return len(text), nil
}

func (o *output) take(line string) {
	fields, isHandshake := pluginhost.SplitHandshake(line)
	if isHandshake && len(o.handshake) == 0 {
		o.handshake <- fields
	} else if line != "" && !strings.HasPrefix(o.last, "panic: ") {
		o.last = line
	}
}

func (o *output) lastLine() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return shorten(cmp.Or(string(o.line), o.last))
}

func shorten(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), longestQuoted)], "")
}
