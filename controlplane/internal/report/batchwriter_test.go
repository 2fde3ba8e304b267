package report

import (
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

type writeLog struct {
	mu     sync.Mutex
	writes []string
}

func (w *writeLog) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writes = append(w.writes, string(data))
	return len(data), nil
}

func TestABurstIsJoinedAndKeepsItsOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var file writeLog
		out := &BatchWriter{Out: &file}
		say := func(to io.Writer, texts ...string) {
			for _, text := range texts {
				_, _ = io.WriteString(to, text)
			}
		}
		expect := func(when string, writes ...string) {
			t.Helper()
			synctest.Wait()
			file.mu.Lock()
			defer file.mu.Unlock()
			if !slices.Equal(file.writes, writes) {
				t.Errorf("%s: wrote %.20q, want %.20q", when, file.writes, writes)
			}
			file.writes = nil
		}
		say(out, "a", "b", "c")
		expect("at first", "a")
		time.Sleep(burstWindow)
		expect("after the window", "bc")

		say(out, "d")
		say(out.Before(&file), "warning")
		expect("beside standard error", "d", "warning")

		large := strings.Repeat("x", burstSize)
		say(out, "e", large, "f")
		out.Flush()
		expect("past the size", "e", large, "f")

		time.Sleep(2 * burstWindow)
		say(out, "g")
		expect("after a pause", "g")
	})
}
