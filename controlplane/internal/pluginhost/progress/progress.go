// Package progress tells a person what a slow command is doing.
package progress

import (
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	redrawEvery = 100 * time.Millisecond
	// remindEvery is how often a log is told that a step goes on.
	remindEvery = 15 * time.Second
	eraseLine   = "\r\x1b[K"
)

// Display shows one step at a time. A nil Display shows nothing.
type Display struct {
	Out io.Writer
	// Width is that of the terminal, on which one line is redrawn and then erased. With zero, lines are only added.
	Width int
	// Clean makes text fit to be shown.
	Clean func(string) string
}

// Step is one thing that takes time.
type Step struct {
	display *Display
	title   string
	began   time.Time
	stop    chan struct{}
	drawing sync.WaitGroup

	mu     sync.Mutex
	detail string
}

// Begin shows a step until it ends.
func (d *Display) Begin(format string, args ...any) *Step {
	step := &Step{display: d, title: fmt.Sprintf(format, args...), began: time.Now(), stop: make(chan struct{})}
	if d == nil {
		return step
	}
	interval := remindEvery
	if d.Width > 0 {
		interval = redrawEvery
	}
	d.show(step.title)
	step.drawing.Go(func() { step.drawEvery(interval) })
	return step
}

func (d *Display) show(line string) {
	line = d.Clean(line)
	if d.Width == 0 {
		fmt.Fprintln(d.Out, line)
		return
	}
	// A line that wraps could not be erased.
	letters := []rune(line)
	fmt.Fprint(d.Out, eraseLine+string(letters[:min(len(letters), d.Width-1)]))
}

// Detail says how far the step has come.
func (s *Step) Detail(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.detail = ": " + fmt.Sprintf(format, args...)
}

// End leaves the terminal's line empty for what is printed next.
func (s *Step) End() {
	close(s.stop)
	s.drawing.Wait()
	if s.display != nil && s.display.Width > 0 {
		fmt.Fprint(s.display.Out, eraseLine)
	}
}

func (s *Step) drawEvery(interval time.Duration) {
	ticks := time.NewTicker(interval)
	defer ticks.Stop()
	for {
		select {
		case <-s.stop:
			return
		case <-ticks.C:
			s.display.show(s.line())
		}
	}
}

func (s *Step) line() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Sprintf("%s (%s)%s", s.title, time.Since(s.began).Truncate(time.Second), s.detail)
}
