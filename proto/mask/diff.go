package mask

import (
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
)

const (
	contextLines = 3
	// refinements bounds how often the search for equal lines starts over on what it left.
	refinements = 40
)

// diffLine is one line of a side, with what is to be hidden in it.
type diffLine struct {
	text, ending string
	hidden       []span
	// continues says that a secret goes on in the next line.
	continues bool
	// replaced holds what is hidden only because a secret takes its place.
	replaced []span
}

// Diff returns a unified diff, or nothing when the sides are equal. The real
// lines are compared, so a change inside a secret shows as a change. What a password
// or a strong secret replaces is hidden like the secret, in later diffs of the file too.
func (s *Set) Diff(beforeHeader, afterHeader, before, after string) Text {
	if before == after {
		return Text{}
	}
	old, fresh, changes := s.compare(beforeHeader, before, after)

	var out strings.Builder
	out.WriteString(s.diffHeader("--- before", beforeHeader))
	out.WriteString(s.diffHeader("+++ after", afterHeader))
	for len(changes) > 0 {
		n := 1
		for n < len(changes) && changes[n].Start-changes[n-1].End <= 2*contextLines {
			n++
		}
		s.writeHunk(&out, old, fresh, changes[:n])
		changes = changes[n:]
	}
	return Text{out.String()}
}

// NoteReplaced learns what [Set.Diff] would, of a diff that is not shown.
func (s *Set) NoteReplaced(beforeHeader, before, after string) {
	s.compare(beforeHeader, before, after)
}

// compare returns the lines of both sides, with all that is to be hidden in them, and how they differ.
func (s *Set) compare(beforeHeader, before, after string) (old, fresh []diffLine, changes []lcs.Diff) {
	oldRaw, old := s.diffLines(before)
	freshRaw, fresh := s.diffLines(after)
	changes = compareLines(oldRaw, freshRaw, refinements)
	passwords := s.onlyPasswords(fresh)
	hideReplaced(old, passwords, changes)
	hideNamesakes(old, passwords, changes)
	s.hideOnceReplaced(beforeHeader, old, fresh, changes)
	return old, fresh, changes
}

func (s *Set) diffHeader(side, name string) string {
	if name == "" {
		return side + "\n"
	}
	return side + ": " + s.Hide(name) + "\n"
}

func (s *Set) diffLines(text string) (raw []string, lines []diffLine) {
	spans := s.find(text)
	start := 0
	for whole := range strings.Lines(text) {
		content := strings.TrimRight(whole, "\r\n")
		raw = append(raw, whole)
		lines = append(lines, diffLine{
			text:      content,
			ending:    whole[len(content):],
			hidden:    clip(spans, span{start, start + len(content)}),
			continues: covers(spans, start+len(content)),
		})
		start += len(whole)
	}
	return raw, lines
}

// compareLines returns the runs of lines that differ. The library stops after
// some fifty changes from each end and calls the rest one change, so that is compared again.
func compareLines(a, b []string, tries int) []lcs.Diff {
	const manyLines = 50
	var changes []lcs.Diff
	for _, c := range lcs.DiffLines(a, b) {
		removed := c.End - c.Start
		added := c.ReplEnd - c.ReplStart
		if tries == 0 || removed == 0 || added == 0 || removed+added < manyLines || removed+added == len(a)+len(b) {
			changes = append(changes, c)
			continue
		}
		if removed+added > (len(a)+len(b))/2 {
			tries--
		}
		for _, inner := range compareLines(a[c.Start:c.End], b[c.ReplStart:c.ReplEnd], tries) {
			changes = append(changes, lcs.Diff{
				Start: c.Start + inner.Start, End: c.Start + inner.End,
				ReplStart: c.ReplStart + inner.ReplStart, ReplEnd: c.ReplStart + inner.ReplEnd,
			})
		}
	}
	return changes
}

func (s *Set) writeHunk(out *strings.Builder, old, fresh []diffLine, changes []lcs.Diff) {
	first := changes[0]
	last := changes[len(changes)-1]
	lead := min(contextLines, first.Start)
	trail := min(contextLines, len(old)-last.End)
	i := first.Start - lead
	j := first.ReplStart - lead
	fmt.Fprintf(out, "@@ -%s +%s @@\n", hunkRange(i, last.End+trail), hunkRange(j, last.ReplEnd+trail))
	context := func(upTo int) {
		for ; i < upTo; i, j = i+1, j+1 {
			line := old[i]
			line.hidden = merge(append(line.hidden, fresh[j].hidden...))
			s.writeLine(out, ' ', line)
		}
	}
	for _, c := range changes {
		context(c.Start)
		for ; i < c.End; i++ {
			s.writeLine(out, '-', old[i])
		}
		for ; j < c.ReplEnd; j++ {
			s.writeLine(out, '+', fresh[j])
		}
	}
	context(last.End + trail)
}

func hunkRange(start, end int) string {
	switch end - start {
	case 0:
		return fmt.Sprintf("%d,0", start)
	case 1:
		return fmt.Sprint(start + 1)
	}
	return fmt.Sprintf("%d,%d", start+1, end-start)
}

func (s *Set) writeLine(out *strings.Builder, mark byte, line diffLine) {
	out.WriteByte(mark)
	out.WriteString(s.cover(line.text, line.hidden, Placeholder))
	out.WriteString(line.ending)
	if !strings.HasSuffix(line.ending, "\n") {
		out.WriteString("\n\\ No newline at end of file\n")
	}
}
