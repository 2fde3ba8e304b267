package source

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// excerptWidth is how much of a long line an error shows.
const excerptWidth = 160

// Error says where something is wrong, what, and what to do about it.
type Error struct {
	Pos     Pos
	Message string
	Hint    string
	// Cause lets callers classify the error. It is not shown.
	Cause error
}

// Errorf returns an error at pos.
func Errorf(pos Pos, format string, args ...any) *Error {
	return &Error{Pos: pos, Message: fmt.Sprintf(format, args...)}
}

// At places err at pos, unless it already has a place.
func At(pos Pos, err error) *Error {
	placed, ok := errors.AsType[*Error](err)
	if !ok {
		return &Error{Pos: pos, Message: err.Error(), Cause: err}
	}
	if placed.Pos.File == nil {
		return &Error{Pos: pos, Message: placed.Message, Hint: placed.Hint, Cause: placed.Cause}
	}
	return placed
}

// WithHint sets the hint and returns e.
func (e *Error) WithHint(hint string) *Error {
	e.Hint = hint
	return e
}

// Error gives the error on one line.
func (e *Error) Error() string {
	if e.Hint == "" {
		return e.headline()
	}
	return e.headline() + "; " + e.Hint
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Cause }

func (e *Error) headline() string {
	if e.Pos.File == nil {
		return e.Message
	}
	return e.Pos.String() + ": " + e.Message
}

// Distinct drops the repeats that come of using a file twice.
func Distinct(errs []*Error) []*Error {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(errs), func(err *Error) bool {
		repeated := seen[err.Error()]
		seen[err.Error()] = true
		return repeated
	})
}

// Split returns the errors that were joined in err.
func Split(err error) (all []*Error) {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok && err != nil {
		return []*Error{At(Pos{}, err)}
	} else if ok {
		for _, one := range joined.Unwrap() {
			all = append(all, Split(one)...)
		}
	}
	return all
}

// Explain spells out err for a person, with the source line and the hint of
// each [Error] in it. The line passes through hide before it is cut to size,
// so that no part of a secret is left over.
func Explain(err error, hide func(string) string) string {
	var parts []string
	for _, e := range Split(err) {
		text := e.Pos.withoutPasswords(e.headline()) + e.Pos.excerpt(hide)
		if e.Hint != "" {
			text += "\n   " + e.Hint
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, "\n")
}

func (p Pos) excerpt(hide func(string) string) string {
	if p.File == nil || p.File.Confidential {
		return ""
	}
	original := p.File.Line(p.Line)
	if strings.TrimSpace(original) == "" {
		return ""
	}
	// Masking moves what the column points at, and loses it inside a secret.
	written := []rune(original)
	hidden, _ := hidePasswords(original)
	before, _ := hidePasswords(string(written[:min(max(p.Column-1, 0), len(written))]))
	hidden = hide(hidden)
	before = hide(before)
	line := []rune(strings.ReplaceAll(hidden, "\t", " "))
	column := min(utf8.RuneCountInString(before), len(line))
	start := max(0, min(column-excerptWidth/2, len(line)-excerptWidth))
	line = line[start:min(len(line), start+excerptWidth)]
	column -= start

	text := fmt.Sprintf("\n%5d | %s", p.Line, string(line))
	if p.Column == 0 || !strings.HasPrefix(hidden, before) {
		return text
	}
	return text + "\n      | " + strings.Repeat(" ", column) + strings.Repeat("^", wordWidth(line[column:]))
}

func wordWidth(rest []rune) int {
	for i, r := range rest {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_.-/", r) {
			return max(i, 1)
		}
	}
	return max(len(rest), 1)
}
