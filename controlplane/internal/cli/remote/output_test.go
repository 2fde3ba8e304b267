package remote

import (
	"strings"
	"testing"
)

// writeCounter stands for a terminal, where each write is a system call.
type writeCounter struct {
	text   strings.Builder
	writes int
}

func (w *writeCounter) Write(p []byte) (int, error) {
	w.writes++
	return w.text.Write(p)
}

func TestATableIsAlignedAndWrittenAtOnce(t *testing.T) {
	var out writeCounter
	rows := [][]string{{"NAME", "HOLD"}, {"web-long", ""}, {"db", "two\nlines"}}

	if err := WriteTable(&out, rows); err != nil {
		t.Fatal(err)
	}

	want := "NAME      HOLD\nweb-long  -\ndb        \"two\\nlines\"\n"
	if got := out.text.String(); got != want || out.writes != 1 {
		t.Errorf("got %q in %d writes, want %q in one", got, out.writes, want)
	}
}
