package pluginhost

import (
	"bytes"
	"strings"
	"sync"
	"time"

	"github.com/musterfleet/muster/proto/mask"
)

// The limits on what one process prints and logs.
const (
	floodWindow  = 10 * time.Second
	floodBytes   = 16 << 20
	floodLines   = 100_000
	floodMessage = "flooded its output, past the limit of 16 MiB or 100,000 lines in 10 seconds, and was stopped"
	// longestLine is where a line is broken, after masking.
	longestLine = 64 << 10
)

// Meter holds one process's output to the limits.
type Meter struct {
	mu           sync.Mutex
	windowStart  time.Time
	bytes, lines int
	overflowed   bool
}

// Count adds some output, and reports whether all so far is within the limits.
func (m *Meter) Count(bytes, lines int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.windowStart) > floodWindow {
		m.windowStart = time.Now()
		m.bytes = 0
		m.lines = 0
	}
	m.bytes, m.lines = m.bytes+bytes, m.lines+lines
	if m.bytes > floodBytes || m.lines > floodLines {
		m.overflowed = true
	}
	return !m.overflowed
}

// Flooded reports whether the limits were ever passed.
func (m *Meter) Flooded() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.overflowed
}

// output takes all that one process says.
type output struct {
	Meter
	secrets *mask.Set
	show    func(line string)
	onFlood func()
}

// admit counts some output, and reports whether it is within the limits.
func (o *output) admit(bytes, lines int) bool {
	within := o.Count(bytes, lines)
	if !within {
		o.onFlood()
	}
	return within
}

// stream masks one channel of output, and only then splits it into lines.
type stream struct {
	output *output

	mu     sync.Mutex
	masker *mask.Writer
	lines  lineSplitter
	closed bool
}

// stream returns a new channel. Watch, unless nil, also sees its lines.
func (o *output) stream(watch func(line string)) *stream {
	s := &stream{output: o}
	s.lines.emit = func(line string) {
		o.show(line)
		if watch != nil {
			watch(line)
		}
	}
	s.masker = o.secrets.NewWriter(&s.lines)
	return s
}

func (s *stream) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || !s.output.admit(len(text), bytes.Count(text, []byte("\n"))) {
		return len(text), nil
	}
	return s.masker.Write(text)
}

func (s *stream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	// What is held back from a stream that was cut short may be half a secret.
	s.closed = true
	if !s.output.Flooded() {
		_ = s.masker.Close() // The splitter never fails.
		s.lines.flush()
	}
}

type lineSplitter struct {
	emit func(line string)
	line []byte
}

func (l *lineSplitter) Write(text []byte) (int, error) {
	for part := range bytes.Lines(text) {
		l.line = append(l.line, part...)
		if part[len(part)-1] == '\n' || len(l.line) >= longestLine {
			l.flush()
		}
	}
	return len(text), nil
}

func (l *lineSplitter) flush() {
	if len(l.line) > 0 {
		l.emit(strings.TrimRight(string(l.line), "\r\n"))
		l.line = l.line[:0]
	}
}
