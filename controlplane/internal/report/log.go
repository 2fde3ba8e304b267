package report

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/report/event"
)

// NewLog returns a sink that writes what a terminal would, without colour, and with the time on each line.
func NewLog(w io.Writer, like Options) event.Sink {
	stamped := stampedLines{w}
	like.Colour = false
	return &Terminal{Out: stamped, Err: stamped, Options: like}
}

type stampedLines struct{ w io.Writer }

func (s stampedLines) Write(text []byte) (int, error) {
	stamp := fmt.Sprintf("%s p=%d | ", time.Now().Format("2006-01-02 15:04:05,000"), os.Getpid())
	var out strings.Builder
	for line := range strings.Lines(string(text)) {
		if line != "\n" {
			out.WriteString(stamp + line)
		}
	}
	_, err := io.WriteString(s.w, out.String())
	return len(text), err
}
