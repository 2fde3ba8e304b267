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

// output takes all that one process says.
type output struct {
	secrets *mask.Set
	show    func(line string)
	onFlood func()

	mu           sync.Mutex
	windowStart  time.Time
	bytes, lines int
	overflowed   bool
}

// admit counts some output, and reports whether it is within the limits.
func (o *output) admit(bytes, lines int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.windowStart) > floodWindow {
		o.windowStart = time.Now()
		o.bytes = 0
		o.lines = 0
	}
	o.bytes, o.lines = o.bytes+bytes, o.lines+lines
	if o.bytes > floodBytes || o.lines > floodLines {
		o.overflowed = true
		o.onFlood()
	}
	return !o.overflowed
}

func (o *output) flooded() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.overflowed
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
	if !s.output.flooded() {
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
