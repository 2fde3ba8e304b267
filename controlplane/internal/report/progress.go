package report

import (
	"fmt"
	"io"
	"strings"
	"time"
)

const (
	redrawEvery = 100 * time.Millisecond
	eraseLine   = "\r\x1b[K"
)

// progress is the state of the line at the bottom of a [Fleet].
type progress struct {
	// shown is what the line holds; empty when it is not on the screen.
	shown  string
	paused int
	stop   chan struct{}
}

func (f *Fleet) start() {
	f.stop = make(chan struct{})
	go func() {
		ticks := time.NewTicker(redrawEvery)
		defer ticks.Stop()
		for {
			select {
			case <-ticks.C:
				f.mu.Lock()
				f.draw()
				f.mu.Unlock()
			case <-f.stop:
				return
			}
		}
	}()
}

// Close shows what is still held back, and takes the line away.
func (f *Fleet) Close() error {
	close(f.stop)
	f.Pause()
	return nil
}

// Pause clears the screen's last line for a question, until resume is called.
func (f *Fleet) Pause() (resume func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.paused++
	f.erase()
	if f.free || len(f.open) > 0 && len(f.open[0].groups) > 0 {
		f.settleAll()
	}
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.paused--
	}
}

func (f *Fleet) erase() {
	if f.shown != "" {
		f.shown = ""
		_, _ = io.WriteString(f.terminal.Out, eraseLine) // As in flush.
	}
}

func (f *Fleet) draw() {
	if f.paused > 0 || len(f.open) == 0 {
		return
	}
	// The task that hosts have been waiting for longest.
	t := f.open[len(f.open)-1]
	for _, earlier := range f.open {
		if earlier.done < earlier.expected {
			t = earlier
			break
		}
	}
	parts := []string{fmt.Sprintf("%d/%d hosts", t.done, max(t.done, t.expected))}
	for _, count := range []struct {
		n    int
		word string
	}{{t.changed, "changed"}, {t.failed, "failed"}, {len(t.retrying), "retrying"}} {
		if count.n > 0 {
			parts = append(parts, fmt.Sprint(count.n, " ", count.word))
		}
	}
	line := strings.Join(append(parts, time.Since(t.began).Round(time.Second).String()), ", ") + ": " +
		Neutralise(oneLine(t.task.Name))
	line = fit(line, f.width()-1)
	if line != f.shown {
		f.shown = line
		_, _ = io.WriteString(f.terminal.Out, eraseLine+f.terminal.paint(cyan, line))
	}
}

// fit keeps a line from wrapping, after which it could not be erased. It allows two columns for what is not ASCII.
func fit(line string, columns int) string {
	line = strings.ReplaceAll(line, "\t", " ")
	for i, r := range line {
		columns--
		if r > '~' {
			columns--
		}
		if columns < 0 {
			return line[:i]
		}
	}
	return line
}
