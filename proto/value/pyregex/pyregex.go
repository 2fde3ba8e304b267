// Package pyregex runs regular expressions written for Python's re module,
// with look-around and back-references, under a time limit. Bytes that are not
// UTF-8 count as one character each, and pass through unchanged.
package pyregex

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
	"github.com/dlclark/regexp2/v2/syntax"
)

const (
	// TimeLimit is how long the search for one match may take.
	TimeLimit = 2 * time.Second
	cacheSize = 256
)

// Flags change how a pattern matches.
type Flags uint8

// The flags, as Python's re.I, re.M and re.S.
const (
	IgnoreCase Flags = 1 << iota
	Multiline
	DotAll
)

// Regexp is a compiled pattern, safe for concurrent use.
type Regexp struct {
	pattern string
	// names holds each group's name, or "", by group number.
	names []string
	// advancing refuses an empty match at the place where it starts.
	anywhere, atStart, whole, advancing program
}

type program func() (*regexp2.Regexp, error)

type cacheKey struct {
	pattern string
	flags   Flags
}

// cache only saves time: loops and templates use one pattern over and over.
var cache struct {
	sync.Mutex
	compiled map[cacheKey]*Regexp
}

// Compile parses a pattern. Recent patterns are remembered.
func Compile(pattern string, flags Flags) (*Regexp, error) {
	key := cacheKey{pattern, flags}
	cache.Lock()
	re := cache.compiled[key]
	cache.Unlock()
	if re != nil {
		return re, nil
	}
	re, err := compile(pattern, flags)
	if err != nil {
		if bad, ok := errors.AsType[*syntax.Error](err); ok {
			// The library's text quotes the translated pattern, which nobody wrote.
			err = fmt.Errorf(string(bad.Code), bad.Args...)
		}
		return nil, fmt.Errorf("'%s' is not a valid regular expression: %w", pattern, err)
	}
	cache.Lock()
	defer cache.Unlock()
	if cache.compiled == nil || len(cache.compiled) >= cacheSize {
		cache.compiled = map[cacheKey]*Regexp{}
	}
	cache.compiled[key] = re
	return re, nil
}

func compile(pattern string, flags Flags) (*Regexp, error) {
	body, names, err := translate(pattern)
	if err != nil {
		return nil, err
	}
	options := regexp2.None
	for i, option := range []regexp2.RegexOptions{regexp2.IgnoreCase, regexp2.Multiline, regexp2.Singleline} {
		if flags&(1<<i) != 0 {
			options |= option
		}
	}
	between := func(before, after string) program {
		return sync.OnceValues(func() (*regexp2.Regexp, error) {
			compiled, err := regexp2.Compile(before+body+after, options)
			if err == nil {
				compiled.MatchTimeout = TimeLimit
			}
			return compiled, err
		})
	}
	re := &Regexp{
		pattern: pattern, names: names,
		anywhere: between("", ""), atStart: between(`\A(?:`, ")"),
		whole: between(`\A(?:`, `)\z`), advancing: between("(?:", `)(?!\G)`),
	}
	_, err = re.anywhere()
	return re, err
}

// String returns the pattern as written.
func (re *Regexp) String() string { return re.pattern }

// Groups returns the number of capturing groups.
func (re *Regexp) Groups() int { return len(re.names) - 1 }

// Search returns the first match anywhere in s, or nil.
func (re *Regexp) Search(s string) (*Match, error) { return re.find(re.anywhere, newSubject(s), 0) }

// Match returns the match at the start of s, or nil.
func (re *Regexp) Match(s string) (*Match, error) { return re.find(re.atStart, newSubject(s), 0) }

// FullMatch returns the match that covers all of s, or nil.
func (re *Regexp) FullMatch(s string) (*Match, error) { return re.find(re.whole, newSubject(s), 0) }

// FindAll returns every match, as Python's finditer does.
func (re *Regexp) FindAll(s string) ([]*Match, error) {
	var all []*Match
	err := re.each(s, 0, func(m *Match) { all = append(all, m) })
	return all, err
}

// Replace puts the expanded template in place of the first count matches, or
// of all when count is 0, and says how many there were.
func (re *Regexp) Replace(s, template string, count int) (string, int, error) {
	pieces, err := re.parseTemplate(template)
	if err != nil {
		return "", 0, err
	}
	var out strings.Builder
	done, replaced := 0, 0
	err = re.each(s, count, func(m *Match) {
		start, end := m.Span(0)
		out.WriteString(s[done:start])
		m.expand(&out, pieces)
		done = end
		replaced++
	})
	out.WriteString(s[done:])
	return out.String(), replaced, err
}

// Split cuts s at the first count matches, or at all when count is 0. As in
// Python, the text of each group comes between the parts.
func (re *Regexp) Split(s string, count int) ([]string, error) {
	var parts []string
	done := 0
	err := re.each(s, count, func(m *Match) {
		start, end := m.Span(0)
		parts = append(parts, s[done:start])
		for i := range re.Groups() {
			parts = append(parts, m.Group(i+1))
		}
		done = end
	})
	return append(parts, s[done:]), err
}

func (re *Regexp) each(s string, count int, visit func(*Match)) error {
	text := newSubject(s)
	next := re.anywhere
	from := 0
	for found := 0; count == 0 || found < count; found++ {
		m, err := re.find(next, text, from)
		if m == nil {
			return err
		}
		visit(m)
		next, from = re.anywhere, m.spans[1]
		if m.spans[0] == from {
			next = re.advancing
		}
	}
	return nil
}

func (re *Regexp) find(p program, text *subject, from int) (*Match, error) {
	compiled, err := p()
	if err != nil {
		return nil, err
	}
	var m *Match
	err = compiled.FindRunesMatches(text.runes, from, func(view regexp2.MatchView) bool {
		m = &Match{re: re, text: text, spans: make([]int, 0, 2*len(re.names))}
		for i := range re.names {
			if start, length, ok := view.GroupRange(i); ok {
				m.spans = append(m.spans, start, start+length)
			} else {
				m.spans = append(m.spans, -1, -1)
			}
		}
		return false
	})
	if errors.Is(err, regexp2.ErrMatchTimeout) {
		return nil, fmt.Errorf(
			"the regular expression '%s' ran past the limit of %s; look for a repeat inside a repeat", re.pattern,
			TimeLimit)
	} else if err != nil {
		return nil, fmt.Errorf("the regular expression '%s' backtracks past the limit on memory", re.pattern)
	}
	return m, nil
}

// subject is text split into characters.
type subject struct {
	bytes string
	runes []rune
	// offsets maps characters to bytes. It is nil when they are the same.
	offsets []int
}

func newSubject(s string) *subject {
	text := &subject{bytes: s, runes: make([]rune, 0, utf8.RuneCountInString(s))}
	wide := cap(text.runes) != len(s)
	for i, r := range s {
		if r == utf8.RuneError && !strings.HasPrefix(s[i:], "\uFFFD") {
			r = 0xDC00 + rune(s[i])
		}
		text.runes = append(text.runes, r)
		if wide {
			text.offsets = append(text.offsets, i)
		}
	}
	if wide {
		text.offsets = append(text.offsets, len(s))
	}
	return text
}

// Escape returns a pattern that matches s literally, spelled as Python spells it.
func Escape(s string) string {
	var out strings.Builder
	for i := range len(s) {
		if strings.IndexByte("()[]{}?*+-|^$\\.&~# \t\n\r\v\f", s[i]) >= 0 {
			out.WriteByte('\\')
		}
		out.WriteByte(s[i])
	}
	return out.String()
}
