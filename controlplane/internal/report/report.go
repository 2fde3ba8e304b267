// Package report turns events into what people and programs read: terminal
// lines, JSON, JUnit, a log and metrics. It sees only events, which are masked.
package report

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

// Fanout hands each event to several sinks.
type Fanout []event.Sink

// Emit implements [event.Sink].
func (f Fanout) Emit(e event.Event) {
	for _, sink := range f {
		sink.Emit(e)
	}
}

// Printed passes on only what callbacks print, with warnings and errors, for a run whose output a callback writes.
type Printed struct{ Sink event.Sink }

// Emit implements [event.Sink].
func (p Printed) Emit(e event.Event) {
	message, isMessage := e.(event.Message)
	_, printed := e.(event.Printed)
	if printed || isMessage && message.Level >= event.Warning {
		p.Sink.Emit(e)
	}
}

func steersTerminal(r rune) bool {
	return unicode.IsControl(r) && r != '\n' && r != '\t' ||
		r > unicode.MaxLatin1 && unicode.Is(unicode.Bidi_Control, r)
}

// Neutralise spells out the characters with which text from a node could steer
// a terminal. It uses JSON's escapes, so that JSON stays valid.
func Neutralise(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, steersTerminal) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if steersTerminal(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// oneLine keeps text from passing for further lines of the report.
func oneLine(text mask.Text) string { return strings.ReplaceAll(text.String(), "\n", `\n`) }

func message(result *event.Result) string {
	values, _ := result.Values.Get().(*value.Map)
	return values.Text("msg")
}

func plainStrings(texts []mask.Text) []string {
	plain := make([]string, len(texts))
	for i, text := range texts {
		plain[i] = text.String()
	}
	return plain
}
