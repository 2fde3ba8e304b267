package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/value"
)

// recapLine is the counts of a host, or of several that fared alike.
type recapLine struct {
	who string
	event.Counts
}

func (t *Terminal) recap(e event.Recap) {
	lines := make([]recapLine, len(e.Hosts))
	for i, host := range e.Hosts {
		lines[i] = recapLine{oneLine(host.Host), host.Counts}
	}
	t.recapWith(e, lines)
}

func (t *Terminal) recapWith(e event.Recap, lines []recapLine) {
	if t.AdHoc {
		return
	}
	t.banner("PLAY RECAP")
	for _, line := range lines {
		t.recapLine(line)
	}
	if stats := e.Stats.Get(); stats != nil {
		t.banner("CUSTOM STATS:")
		t.line(plain, string(value.JSONFormat{SortKeys: true}.Append(nil, stats)))
	}
	t.line(plain, "")
	for _, host := range e.Hosts {
		if len(host.Owed) > 0 && !e.Predicted {
			t.line(magenta, fmt.Sprintf("%s: handlers that were notified and never ran: %s", oneLine(host.Host),
				strings.Join(plainStrings(host.Owed), ", ")))
		}
	}
	if e.Interrupted {
		t.line(red, "interrupted")
	}
	if e.Predicted {
		t.line(cyan, "This was a prediction, so the count is of what would be updated.")
	}
	t.line(plain, fmt.Sprintf("%d/%d resources updated in %s", e.Updated, e.Resources, rounded(e.Elapsed)))
}

func rounded(d time.Duration) time.Duration {
	if d >= time.Second {
		return d.Round(10 * time.Millisecond)
	}
	return max(time.Millisecond, d.Round(time.Millisecond))
}

func (t *Terminal) recapLine(host recapLine) {
	tone := green
	if host.Failed+host.Unreachable > 0 {
		tone = red
	} else if host.Changed > 0 {
		tone = yellow
	}
	t.pending.WriteString(t.paint(tone, fmt.Sprintf("%-26s", host.who)) + " :")
	for _, column := range []struct {
		name  string
		count int
		tone  colour
	}{
		{"ok", host.OK, green}, {"changed", host.Changed, yellow}, {"unreachable", host.Unreachable, red},
		{"failed", host.Failed, red},
		{"skipped", host.Skipped, cyan}, {"rescued", host.Rescued, green}, {"ignored", host.Ignored, magenta},
	} {
		if column.count == 0 {
			column.tone = plain
		}
		t.pending.WriteString(" " + t.paint(column.tone, fmt.Sprintf("%s=%-4d", column.name, column.count)))
	}
	t.pending.WriteByte('\n')
}
