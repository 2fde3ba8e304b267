package report

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/musterfleet/muster/controlplane/internal/report/event"
)

type colour string

const (
	plain   colour = ""
	red     colour = "0;31"
	green   colour = "0;32"
	yellow  colour = "0;33"
	cyan    colour = "0;36"
	magenta colour = "1;35"
	grey    colour = "1;30"
)

const bannerWidth = 80

// Terminal writes lines in the form of ansible-playbook's.
type Terminal struct {
	Out, Err io.Writer
	Options

	current *event.Task
	// nameless writes hostMark for the host of a result.
	nameless bool
	// partial holds, by host and channel, output that has no line ending yet.
	partial map[outputKey]string
	warned  map[string]bool
	pending strings.Builder
}

// Options say what a [Terminal] shows.
type Options struct {
	Verbosity int
	Colour    bool
	// Reasons says why each task would change, for a why-run.
	Reasons bool
	// AdHoc leaves out banners and the recap, and shows every result. OneLine keeps each to a line.
	AdHoc, OneLine bool
	// HideSkipped and HideOK leave out those results, and the banner of a task that has no others.
	HideSkipped, HideOK bool
	// YAML writes results as YAML, not as JSON.
	YAML bool
	// Pretty, unless nil, says whether JSON always takes several lines, and whether YAML may tidy text to be read.
	Pretty *bool
	// Indent is that of nested results, or 0 for the usual.
	Indent int
}

type outputKey struct {
	host   string
	stderr bool
}

// Emit implements [event.Sink]. Each event is one write.
func (t *Terminal) Emit(e event.Event) {
	switch e := e.(type) {
	case event.PlayStart:
		t.banner("PLAY [" + oneLine(e.Name) + "]")
		if e.Hosts == 0 {
			t.line(cyan, "skipping: no hosts matched")
		}
	case event.TaskStart:
		if !t.HideSkipped && !t.HideOK {
			t.enter(e.Task)
		}
	case *event.Result:
		t.result(e)
	case event.Retry:
		t.line(grey, fmt.Sprintf("FAILED - RETRYING: [%s]: %s (%d retries left).", oneLine(e.Host),
			oneLine(e.Task.Name), e.Left))
	case event.Included:
		t.included(e, strings.Join(plainStrings(e.Hosts), ", "))
	case event.Output:
		t.output(e)
	case event.Message:
		t.message(e)
	case event.Printed:
		t.pending.WriteString(Neutralise(e.Text.String()))
	case event.Recap:
		t.recap(e)
	}
	t.flush(t.Out)
}

func (t *Terminal) flush(to io.Writer) {
	if t.pending.Len() > 0 {
		_, _ = io.WriteString(to, t.pending.String()) // A lost reader must not stop a run half-way.
		t.pending.Reset()
	}
}

func (t *Terminal) paint(c colour, text string) string {
	text = Neutralise(text)
	if t.Colour && c != plain {
		return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
	}
	return text
}

func (t *Terminal) line(c colour, text string) {
	t.pending.WriteString(t.paint(c, text))
	t.pending.WriteByte('\n')
}

func (t *Terminal) indented(c colour, text string) {
	t.line(c, "    "+strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n      "))
}

func (t *Terminal) banner(title string) {
	if !t.AdHoc {
		t.line(plain, "\n"+title+" "+strings.Repeat("*", max(3, bannerWidth-1-utf8.RuneCountInString(title))))
	}
}

// enter prints a task's banner, again if another task has spoken since.
func (t *Terminal) enter(task *event.Task) {
	if t.current == task {
		return
	}
	t.current = task
	if task.Handler {
		t.banner("RUNNING HANDLER [" + oneLine(task.Name) + "]")
	} else {
		t.banner("TASK [" + oneLine(task.Name) + "]")
	}
	if t.Verbosity >= 2 && !t.AdHoc {
		t.line(grey, "task path: "+oneLine(task.Position))
	}
}

func (t *Terminal) included(e event.Included, hosts string) {
	text := "included: " + oneLine(e.Name) + " for " + hosts
	if !e.Label.Empty() {
		text += " => (item=" + oneLine(e.Label) + ")"
	}
	t.line(cyan, text)
}

func (t *Terminal) output(e event.Output) {
	// A line that never ends is shown in pieces.
	const longestLine = 64 << 10
	if t.partial == nil {
		t.partial = map[outputKey]string{}
	}
	for _, stderr := range []bool{false, true} {
		if !e.Last && stderr != e.Stderr {
			continue
		}
		key := outputKey{oneLine(e.Host), stderr}
		text := t.partial[key] + e.Text.String()
		delete(t.partial, key)
		for line := range strings.Lines(text) {
			if !strings.HasSuffix(line, "\n") && !e.Last && len(line) < longestLine {
				t.partial[key] = line
			} else {
				line = strings.TrimRight(line, "\r\n")
				if stderr {
					t.line(plain, key.host+" ! "+line)
				} else {
					t.line(plain, key.host+" | "+line)
				}
			}
		}
	}
}

func (t *Terminal) message(e event.Message) {
	switch text := e.Text.String(); {
	case e.Level == event.Detail && t.Verbosity > 0:
		t.line(grey, text)
	case e.Level == event.Notice:
		t.line(plain, "\n"+text)
	case e.Level == event.Error:
		t.line(red, text)
		t.flush(t.Err)
	case e.Level == event.Warning && !t.warned[text]:
		if t.warned == nil {
			t.warned = map[string]bool{}
		}
		t.warned[text] = true
		t.line(magenta, "[WARNING]: "+text)
		t.flush(t.Err)
	}
}
