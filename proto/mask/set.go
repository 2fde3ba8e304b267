// Package mask hides secrets in text, values, diffs and gRPC streams.
//
// A [Set] expands each secret into the forms that programs give it (forms.go,
// escape.go). A sampled hash filter (filter.go) finds the few places in a text
// where a form may start, and a trie (trie.go) tells whether one does (scan.go).
// What a shell cuts a secret into is matched in the same way (variant.go).
// The same filter finds pieces of secrets (piece.go, encoded.go), and another the words
// of passphrases (passphrase.go). Text that is coloured, escaped, dumped or in a table
// is decoded and searched again (view.go, rows.go). Some secrets are known by their
// shape alone (shape.go, privatekey.go).
package mask

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"
	"unicode/utf8"
)

// Placeholder stands where a secret was.
const Placeholder = "$REDACTED$"

const (
	// shortestImplicit is the fewest characters in a secret that nobody asked to hide.
	shortestImplicit = 4
	// longestWord is the most characters in a secret that is masked only as a whole word.
	longestWord = 6
	// largestWithLineForms is the most bytes in a secret whose lines get forms of their own.
	largestWithLineForms = 16 << 10
)

// Set holds secrets and masks them. It only grows, and is safe for concurrent use.
type Set struct {
	mu sync.RWMutex
	// entries holds the secrets (true) and their substantial lines and parts (false).
	entries map[string]bool
	// varied holds the entries whose variants are masked.
	varied  map[string]bool
	matcher matcher
	// order lists the secrets as they came.
	order []string

	expected   expectations
	weak       weakPasswords
	replaced   replacedValues
	count      atomic.Int64
	redactions atomic.Uint64

	// base is the set that a tentative one reads, and refused is told of each secret that the base lacks.
	base    *Set
	refused func()
}

// NewSet returns an empty set.
func NewSet() *Set { return &Set{} }

// Tentative returns a set that knows and hides the secrets of s, and takes no others: it calls refused instead.
// It serves work that is done on trial, and must leave no trace.
func (s *Set) Tentative(refused func()) *Set { return &Set{base: s, refused: refused} }

// Add registers a secret of any length. Whitespace around it is not part of it.
// A boolean and the marker of a locked password, such as "*", are ignored.
func (s *Set) Add(secret string) { s.AddNamed("", secret) }

// AddNamed is [Set.Add] for the value of a variable, which [Set.Weak] names if the secret is weak.
func (s *Set) AddNamed(name, secret string) {
	s.weak.note(name, secret)
	s.add(secret)
}

// Adopt is [Set.Add] for a secret that was registered before, here or in another
// process. Nothing says that it is a password, so [Set.Weak] does not count it.
func (s *Set) Adopt(secret string) { s.add(secret) }

// AddVariable is [Set.AddNamed] if the name says that the value is a password, and otherwise [Set.AddImplicit].
func (s *Set) AddVariable(name, secret string) {
	if isPassword(name, strings.TrimSpace(secret)) {
		s.AddNamed(name, secret)
	} else {
		s.AddImplicit(secret)
	}
}

// AddImplicit is [Set.Add] for a value that is secret by where it came from. It
// ignores one under four characters, which would hide too much ordinary text.
func (s *Set) AddImplicit(secret string) {
	if longerThan(strings.TrimSpace(secret), shortestImplicit-1) {
		s.add(secret)
	}
}

// AddNumber is [Set.AddImplicit] for a number that is printed otherwise than it was written, as YAML's 0123 is 83.
// The written spelling decides whether it is long enough. A single digit says nothing.
func (s *Set) AddNumber(written, printed string) {
	s.AddImplicit(written)
	if len(written) >= shortestImplicit && len(printed) > 1 {
		s.add(printed)
	}
}

func (s *Set) add(secret string) {
	secret = strings.TrimSpace(secret)
	if whole, _ := s.lookup(secret); whole || secret == "" {
		return
	}
	if s.base != nil {
		if !isMarker(secret) {
			s.refused()
		}
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.insert(secret, 0)
}

// AddAll is [Set.Add] for many secrets. It returns at once, and whoever uses the
// set next waits for it, so that a long list is prepared beside other work.
func (s *Set) AddAll(secrets []string) {
	s.mu.Lock()
	s.count.Add(1) // An empty set would be read without the lock.
	go func() {
		defer s.mu.Unlock()
		defer s.count.Add(-1)
		for i, secret := range secrets {
			s.weak.note("", secret)
			s.insert(strings.TrimSpace(secret), len(secrets)-1-i)
		}
	}()
}

// insert adds a secret, after which so many others are known to follow.
func (s *Set) insert(secret string, following int) {
	if isMarker(secret) || secret == Placeholder || s.entries[secret] {
		return
	}
	secret = strings.Clone(secret) // It may be a small part of a large text.
	if s.entries == nil {
		s.entries = map[string]bool{}
	}
	s.entries[secret], s.order = true, append(s.order, secret)
	s.matcher.add(secret, formsOf(secret))
	s.matcher.addPieces(secret, false)
	s.matcher.addPassphrase(secret)
	parts := partsOf(secret)
	if len(s.order)+following <= mostVaried {
		s.addVariants(secret, parts)
	}
	for _, part := range parts {
		if _, known := s.entries[part]; !known {
			s.entries[part] = false
			s.matcher.add(part, formsOf(part))
			s.matcher.addPieces(part, strings.Contains(part, " "))
			s.matcher.addPassphrase(part)
		}
	}
	for _, line := range linesOf(secret) {
		if _, known := s.entries[line]; known || !substantial(line) || isOrdinaryLine(line) {
			continue
		}
		s.entries[line] = false
		if len(secret) <= largestWithLineForms {
			s.matcher.add(line, formsOf(line))
			s.matcher.addPieces(line, true)
		} else {
			s.matcher.add(line, []form{{text: line}})
		}
	}
	s.count.Add(1)
}

// linesOf returns the trimmed lines of a secret that has several, under any line ending.
func linesOf(secret string) []string {
	if !strings.ContainsAny(secret, "\r\n") {
		return nil
	}
	lines := strings.FieldsFunc(secret, func(r rune) bool { return r == '\r' || r == '\n' })
	for i, line := range lines {
		lines[i] = strings.TrimSpace(line)
	}
	return lines
}

// substantial tells a line that gives something away from one such as "}," or "data:".
func substantial(line string) bool {
	if !longerThan(line, longestWord) {
		return false
	}
	telling := 0
	for _, r := range line {
		if isWordRune(r) || r == utf8.RuneError {
			telling++
			if telling == shortestImplicit {
				return true
			}
		}
	}
	return false
}

func isWordRune(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

func longerThan(text string, characters int) bool {
	return len(text) > characters*utf8.UTFMax || utf8.RuneCountInString(text) > characters
}

// Len returns the number of secrets.
func (s *Set) Len() int { return int(cmp.Or(s.base, s).count.Load()) }

// Since returns the secrets that were registered after the first count of them.
func (s *Set) Since(count int) []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clone(s.order[count:])
}

// Has reports whether text, trimmed, is a secret or one substantial line or part of one.
func (s *Set) Has(text string) bool {
	_, known := s.lookup(strings.TrimSpace(text))
	return known
}

func (s *Set) lookup(text string) (whole, known bool) {
	s = cmp.Or(s.base, s)
	if s.Len() == 0 {
		return false, false
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	whole, known = s.entries[text]
	return whole, known
}

// Redactions returns the number of placeholders written so far.
func (s *Set) Redactions() uint64 { return s.redactions.Load() }

// Hide returns text with [Placeholder] for each run of secrets.
func (s *Set) Hide(text string) string { return s.Replace(text, Placeholder) }

// Replace returns text with placeholder for each run of secrets.
func (s *Set) Replace(text, placeholder string) string {
	return s.cover(text, s.find(text), placeholder)
}

// find returns the parts of text to hide, in order and apart from each other.
func (s *Set) find(text string) []span { return s.findBeside(text, "") }

// findBeside is find, but for the weak secrets that occur in written.
func (s *Set) findBeside(text, written string) []span {
	s = cmp.Or(s.base, s)
	if text != written { // What the project writes in the clear need not wait for its vaults.
		s.expected.wait()
	}
	found := scan{text: text, written: written}
	s.run(&found)
	return found.hiddenSpans()
}

func (s *Set) run(sc *scan) {
	s = cmp.Or(s.base, s)
	sc.hold, sc.keep = len(sc.text), len(sc.text)
	if s.Len() == 0 {
		sc.run(&matcher{})
		return
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	sc.run(&s.matcher)
}

func (s *Set) cover(text string, spans []span, placeholder string) string {
	if len(spans) == 0 {
		return text
	}
	s.redactions.Add(uint64(len(spans)))
	size := len(text)
	for _, hidden := range spans {
		size += len(placeholder) - (hidden.end - hidden.start)
	}
	var out strings.Builder
	out.Grow(size)
	done := 0
	for _, hidden := range spans {
		out.WriteString(text[done:hidden.start])
		out.WriteString(placeholder)
		done = hidden.end
	}
	out.WriteString(text[done:])
	return out.String()
}

// Text is text that has been masked. Only a [Set] can make one that is not empty.
type Text struct{ masked string }

// Text masks text.
func (s *Set) Text(text string) Text { return Text{s.Hide(text)} }

// Textf formats as [fmt.Sprintf] does, and masks the result.
func (s *Set) Textf(format string, args ...any) Text { return s.Text(fmt.Sprintf(format, args...)) }

// String returns the masked text.
func (t Text) String() string { return t.masked }

// Empty reports whether there is no text.
func (t Text) Empty() bool { return t.masked == "" }
