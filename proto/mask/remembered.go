package mask

import (
	"slices"
	"strings"
	"sync"

	"github.com/aymanbagabas/go-udiff/lcs"
)

// Replaced is a value that a diff has hidden because a secret takes its place. In check mode it stays in its file,
// where the diffs of later tasks come upon it.
type Replaced struct {
	File, Line string
	// Start and End are where it stands in the line.
	Start, End int
}

type fileLine struct{ file, text string }

// replacedValues is a set's memory of them.
type replacedValues struct {
	mu     sync.Mutex
	byLine map[fileLine][]span
	// untaken holds those that [Set.TakeReplaced] has yet to return.
	untaken []Replaced
}

// TakeReplaced returns the values that diffs have found since the last call, for a run that may go on in another process.
func (s *Set) TakeReplaced() []Replaced {
	s.replaced.mu.Lock()
	defer s.replaced.mu.Unlock()
	taken := s.replaced.untaken
	s.replaced.untaken = nil
	return taken
}

// AdoptReplaced takes in what [Set.TakeReplaced] has returned in another process.
func (s *Set) AdoptReplaced(value Replaced) {
	s.replaced.mu.Lock()
	defer s.replaced.mu.Unlock()
	s.replaced.add(value)
}

// add reports whether the value is new. It needs the lock.
func (r *replacedValues) add(value Replaced) bool {
	line := fileLine{value.File, value.Line}
	place := span{value.Start, value.End}
	if slices.Contains(r.byLine[line], place) {
		return false
	}
	if r.byLine == nil {
		r.byLine = map[fileLine][]span{}
	}
	r.byLine[line] = append(r.byLine[line], place)
	return true
}

// recall hides in the old lines of a file what its earlier diffs have found there, and returns those values.
func (r *replacedValues) recall(file string, old []diffLine) (values []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range old {
		line := &old[i]
		for _, place := range r.byLine[fileLine{file, line.text}] {
			values = append(values, line.text[place.start:place.end])
			line.hidden = merge(append(line.hidden, place))
		}
	}
	return values
}

func (r *replacedValues) remember(file string, old []diffLine) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, line := range old {
		if !strings.ContainsFunc(line.text, isWordRune) {
			continue
		}
		for _, place := range line.replaced {
			// The line is a small part of a large text.
			value := Replaced{File: file, Line: strings.Clone(line.text), Start: place.start, End: place.end}
			if r.add(value) {
				r.untaken = append(r.untaken, value)
			}
		}
	}
}

// hideOnceReplaced hides what the earlier diffs of a file have found to be replaced, and remembers what this one has.
func (s *Set) hideOnceReplaced(header string, old, fresh []diffLine, changes []lcs.Diff) {
	file, _, _ := strings.Cut(header, " (") // As in "/etc/app.conf (content)".
	values := s.replaced.recall(file, old)
	s.replaced.remember(file, old)

	// A task that edits, moves or repeats such a line takes the value along.
	values = possiblePasswords(values)
	for _, c := range changes {
		for j := c.ReplStart; j < c.ReplEnd; j++ {
			for _, value := range values {
				fresh[j].hideWord(value)
			}
		}
	}
}

// possiblePasswords returns the values that are more than a mark or two. It adds their telling fields, since a diff may
// have hidden a password together with its neighbours.
func possiblePasswords(values []string) []string {
	var all []string
	for _, value := range values {
		if strings.ContainsFunc(value, isWordRune) || longerThan(value, shortestImplicit-1) {
			all = append(all, value)
		}
		for field := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
			if longerThan(field, shortestImplicit-1) && !isCommonplace(field) {
				all = append(all, field)
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// hideWord hides word wherever it is no part of a longer one.
func (l *diffLine) hideWord(word string) {
	for from := 0; ; {
		at := strings.Index(l.text[from:], word)
		if at < 0 {
			return
		}
		start := from + at
		end := start + len(word)
		if startsWord(l.text, start) && endsWord(l.text, end) {
			l.hidden = merge(append(l.hidden, span{start, end}))
		}
		from = start + 1
	}
}
