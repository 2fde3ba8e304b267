package worker

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

func numberedLines(count int) (lines []string) {
	for i := range count {
		lines = append(lines, fmt.Sprintf("línea %d", i))
	}
	return lines
}

func wantHeadAndTail(t *testing.T, text string, last int) {
	t.Helper()
	if !strings.HasPrefix(text, "línea 0\n") ||
		!strings.HasSuffix(strings.TrimSpace(text), fmt.Sprint("línea ", last)) {
		t.Errorf("it begins %.20q and ends %q", text, text[max(0, len(text)-20):])
	}
	if !strings.Contains(text, "are not kept]") || len(text) > longestOutput+100 {
		t.Errorf("it has %d bytes, or no word of the gap", len(text))
	}
}

func TestALongEventKeepsItsShapeItsHeadAndItsTail(t *testing.T) {
	type result struct {
		Status string   `json:"status"`
		Stdout string   `json:"stdout"`
		Lines  []string `json:"lines"`
	}
	lines := numberedLines(100_000)
	encoded, err := json.Marshal(result{"failed", strings.Join(lines, "\n"), lines})
	if err != nil {
		t.Fatal(err)
	}
	var short result
	shortened := shortenJSON(string(encoded), longestOutput)
	if err := json.Unmarshal([]byte(shortened), &short); err != nil || short.Status != "failed" {
		t.Fatalf("the status is %q (%v)", short.Status, err)
	}
	wantHeadAndTail(t, short.Stdout, 99_999)
	wantHeadAndTail(t, strings.Join(short.Lines, "\n"), 99_999)
}

func TestALongStreamKeepsItsHeadAndItsTail(t *testing.T) {
	var stream streamCap
	var stored strings.Builder
	for _, line := range numberedLines(100_000) {
		if stream.admit(&workerv1.Event{Entry: &apiv1.RolloutLogEntry{Text: line + "\n"}}) {
			stored.WriteString(line + "\n")
		}
	}
	for _, e := range stream.heldBack() {
		stored.WriteString(e.GetEntry().GetText())
	}
	wantHeadAndTail(t, stored.String(), 99_999)
}
