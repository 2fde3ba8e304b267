package worker

import (
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	// longestListing bounds the JSON of an event that lists hosts, so that a page of the log fits in a reply.
	longestListing = 512 << 10
	// hostsPerPart keeps each part of a divided event within longestListing, even with the longest names.
	hostsPerPart = 1000
	// linesPerEntry lets a search of the log find a host's line of the recap without all the others.
	linesPerEntry = 50
)

// entriesOf makes an event fit the log. What a task prints is shortened. An event that grows with the fleet is divided
// instead, since any of its hosts may be the one that failed.
func entriesOf(e event.Event, text, encoded string) []*apiv1.RolloutLogEntry {
	switch e := e.(type) {
	case event.Recap:
		return pair(divideText(text, longestListing), divideJSON(e, encoded, divideRecap))
	case event.Included:
		return pair(divideText(text, longestListing), divideJSON(e, encoded, divideIncluded))
	case event.Printed: // A callback prints the results of many hosts at once.
		return pair(divideText(text, longestOutput), nil)
	}
	return []*apiv1.RolloutLogEntry{{Text: shorten(text, longestOutput), Json: shortenJSON(encoded, longestOutput)}}
}

// divideJSON keeps an event whole if it fits, and otherwise encodes its parts.
func divideJSON[E event.Event](e E, encoded string, divide func(E) []event.Event) (objects []string) {
	if len(encoded) <= longestListing {
		return []string{encoded}
	}
	for _, part := range divide(e) {
		var line strings.Builder
		report.JSON{Out: &line}.Emit(part)
		objects = append(objects, shortenJSON(strings.TrimSuffix(line.String(), "\n"), longestListing))
	}
	return objects
}

// divideRecap gives the hosts first, and the totals last.
func divideRecap(recap event.Recap) (parts []event.Event) {
	for hosts := range slices.Chunk(recap.Hosts, hostsPerPart) {
		parts = append(parts, event.Recap{Hosts: hosts, More: true})
	}
	recap.Hosts = nil
	return append(parts, recap)
}

func divideIncluded(included event.Included) (parts []event.Event) {
	for hosts := range slices.Chunk(included.Hosts, hostsPerPart) {
		part := included
		part.Hosts = hosts
		parts = append(parts, part)
	}
	return parts
}

// divideText keeps every line, and shortens only one that is too long by itself.
func divideText(text string, longest int) (pieces []string) {
	var piece strings.Builder
	lines := 0
	for line := range strings.Lines(text) {
		line = shorten(line, longest)
		if lines == linesPerEntry || lines > 0 && piece.Len()+len(line) > longest {
			pieces = append(pieces, piece.String())
			piece.Reset()
			lines = 0
		}
		piece.WriteString(line)
		lines++
	}
	if lines > 0 {
		pieces = append(pieces, piece.String())
	}
	return pieces
}

// pair shares out the texts and the JSON objects of one event, of which there need not be as many.
func pair(texts, objects []string) []*apiv1.RolloutLogEntry {
	entries := make([]*apiv1.RolloutLogEntry, max(len(texts), len(objects)))
	for i := range entries {
		entries[i] = &apiv1.RolloutLogEntry{}
		if i < len(texts) {
			entries[i].Text = texts[i]
		}
		if i < len(objects) {
			entries[i].Json = objects[i]
		}
	}
	return entries
}
